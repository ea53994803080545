"""Voxtral, and the other models that transcribe-cpp reads."""
