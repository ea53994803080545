"""Renders transcripts as JSON and subtitles."""
