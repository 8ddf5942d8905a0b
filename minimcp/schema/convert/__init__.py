"""Shapes: for each type, a JSON Schema and the function that checks and converts its values."""
