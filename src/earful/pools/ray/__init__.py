"""A pool whose workers are Ray Serve replicas."""
