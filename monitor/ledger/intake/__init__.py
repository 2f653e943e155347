"""Storing events as they arrive, with their ids hashed and their text hidden."""
