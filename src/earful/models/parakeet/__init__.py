"""Reads NVIDIA's Parakeet TDT models."""
