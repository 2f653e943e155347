"""What `monitor` offers to Python programs."""
