"""What the tests and the benchmarks share: a real server, real speech, and scoring."""
