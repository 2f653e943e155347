"""A version's Calibration Decay Index, and its forecast."""
