"""Alerts about calibration, about a version's feeds, and about the whole pipeline."""
