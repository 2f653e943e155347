"""From summaries to one immutable, typed result."""
