"""Decides which window runs next, and on which worker."""
