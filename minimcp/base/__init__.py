"""What the client and the server both stand on: our error codes, the log, and threads."""
