"""The version of minimcp."""

__version__ = "0.1.0"
