"""Model files that the tests build, and the oracle for Parakeet."""
