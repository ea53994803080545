"""Whisper's network on a GPU, through PyTorch."""
