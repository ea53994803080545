"""The Python API. The package's root exports its public names."""
