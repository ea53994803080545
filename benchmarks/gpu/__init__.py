"""Checks and times every family on PyTorch. `__main__` is the command."""
