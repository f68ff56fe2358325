"""A real browser for each agent: `browse` opens a page, and `browser_action` operates it."""
