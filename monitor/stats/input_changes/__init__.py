"""Sudden changes of input: histograms of blocks, the shares that compare them, and the rule."""
