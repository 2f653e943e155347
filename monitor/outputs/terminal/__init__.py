"""An assessment and a recalibration, for reading in a terminal."""
