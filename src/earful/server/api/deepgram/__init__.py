"""Deepgram's API: /v1/listen for files and live audio, and /v2/listen for turns."""
