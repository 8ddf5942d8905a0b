"""A server at a URL: addresses, connections, and the links that speak MCP over them."""
