"""The protocols. Each is a thin adapter over the pipeline, in one file or folder."""
