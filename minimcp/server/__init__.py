"""The server: handlers, the threads that run them, and the transports."""
