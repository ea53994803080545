"""Parakeet TDT: a conformer encoder, and a transducer that gives each token a duration."""
