"""The HTTP doors: each protocol is a thin adapter over the pipeline."""
