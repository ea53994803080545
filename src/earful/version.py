"""The release's number, where any layer can import it."""

VERSION = "0.1.0"
