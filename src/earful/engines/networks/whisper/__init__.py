"""Whisper's encoder and its input. Voxtral 3B has the same one."""
