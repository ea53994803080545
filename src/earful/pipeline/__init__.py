"""The one path from audio to ordered segments."""
