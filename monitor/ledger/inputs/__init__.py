"""Samples of inputs by day and half hour, and the detector of sudden changes that outlives them."""
