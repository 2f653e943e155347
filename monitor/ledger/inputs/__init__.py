"""Samples of inputs by day and by slot, and the detector of sudden changes that outlives them."""
