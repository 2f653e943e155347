"""How calibration error grows with a model's age."""
