"""Small, mergeable summaries of many rows."""
