"""The binding of the C library in ../c: building it, loading it, and calling it safely."""
