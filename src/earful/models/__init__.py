"""Finds, downloads, reads and converts model files."""
