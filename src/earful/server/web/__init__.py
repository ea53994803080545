"""The web page, and the route that serves its files."""
