"""Ways to present an assessment. They compute nothing."""
