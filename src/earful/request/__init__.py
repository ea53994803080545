"""What can be asked for: options and settings, each declared once."""
