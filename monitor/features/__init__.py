"""Features as sampled JSON rows: their names and values, and which of them are watched."""
