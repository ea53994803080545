"""The rules of written text, each in one place. It knows no model and no audio."""
