"""Turning the rows of mature ticks into summaries."""
