"""Writes spoken numbers, letters and addresses as a reader wants them. See `written`."""
