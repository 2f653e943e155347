"""The running monitor, with its feeds and its HTTP interface."""
