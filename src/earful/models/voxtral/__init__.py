"""Reads Voxtral models of any source into one form: transcribe-cpp's GGUF dialect."""
