"""MiniServer: typed functions as tools, resources and prompts, served one call at a time."""
