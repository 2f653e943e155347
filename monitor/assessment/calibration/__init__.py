"""How well a version is calibrated, in each stratum and now."""
