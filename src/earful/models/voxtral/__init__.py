"""Turns Voxtral models of any source into the GGUF dialect that transcribe-cpp reads."""
