"""Reads a request's fields and audio as they arrive, within the limits."""
