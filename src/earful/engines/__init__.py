"""Engines turn windows into text, a short step at a time."""
