"""The operations in which every network is written, and the three things that supply them."""
