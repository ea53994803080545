"""Whisper with our own decoding loop: folded padding and continuous batching."""
