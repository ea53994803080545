"""Transcribes speech while it is spoken, whatever protocol carries it."""
