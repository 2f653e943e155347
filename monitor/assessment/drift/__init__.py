"""How far a version's features have moved from the reference."""
