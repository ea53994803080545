"""Chooses a window's tokens and judges the result. Nothing here knows a device."""
