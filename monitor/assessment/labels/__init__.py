"""Whether the labels are complete enough to be believed."""
