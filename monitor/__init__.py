"""Watch deployed risk models for calibration decay."""
