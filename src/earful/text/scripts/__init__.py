"""Times a text that the user already has, by the words that were recognised."""
