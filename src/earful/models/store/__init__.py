"""Where models are kept: finding, downloading, caching and listing them."""
