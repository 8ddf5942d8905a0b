"""Formats that both the client and the server read and write. No I/O, no threads."""
