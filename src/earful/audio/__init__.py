"""Turns recordings into windows: decoding, speech detection, cutting."""
