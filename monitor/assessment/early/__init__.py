"""What the events so far say of predictions that have not matured."""
