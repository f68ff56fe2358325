"""The web tools: search, pages, Wikipedia, the Wayback Machine and scholarly papers."""
