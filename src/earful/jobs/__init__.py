"""Transcriptions that outlive their request, and the server itself."""
