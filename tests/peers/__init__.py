"""Requests as the clients of other servers build them."""

KEY = "the-key"
