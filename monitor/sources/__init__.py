"""Bytes to event columns."""
