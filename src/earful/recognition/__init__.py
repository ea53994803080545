"""Turns a window into trusted words: which model, which language, and what is missing."""
