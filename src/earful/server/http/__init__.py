"""What serving takes whatever the protocol: the gate, access, shared state and metrics."""
