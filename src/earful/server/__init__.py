"""The server: its life, and the routes of every protocol, put together."""
