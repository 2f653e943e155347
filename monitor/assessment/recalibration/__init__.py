"""Which map to apply, and how often it would have paid to refit one."""
