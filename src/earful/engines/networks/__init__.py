"""Networks that more than one family is made of."""
