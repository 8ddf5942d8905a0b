"""Serving over HTTP: one endpoint, behind the built-in server, ASGI or WSGI."""
