"""Sudden changes of the score and of each feature, which need no outcomes."""
