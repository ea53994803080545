"""Reads and writes Whisper models."""
