"""Logging in to a server with OAuth 2.1 (basic/authorization)."""
