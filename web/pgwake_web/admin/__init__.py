"""The dashboard: its page, and the routes that the page calls."""
