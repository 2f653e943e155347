"""The embedded store, the clocks and the join."""
