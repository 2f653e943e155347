"""How a sample of features differs from a reference."""
