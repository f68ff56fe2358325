"""The web tools: search, pages, Wikipedia, the Wayback Machine and a browser."""
