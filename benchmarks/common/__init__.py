"""What the benchmarks share: timing, the machine's peak, the peers and the chart."""
