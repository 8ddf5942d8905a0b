"""Questions that a handler puts to the client."""
