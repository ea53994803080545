"""Tells speakers apart by voice: finds the turns, embeds, clusters, and gives words to them."""
