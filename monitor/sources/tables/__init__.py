"""Events that arrive as tables, in files or in memory."""
