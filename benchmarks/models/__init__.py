"""Benchmarks of particular models, and a comparison of them."""
