"""What every protocol shares: connections, the gate, access, limits, state and metrics."""
