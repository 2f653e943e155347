"""Statistics on summaries, in numpy and scipy alone."""
