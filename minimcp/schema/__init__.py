"""Annotations to JSON Schema and converters, and a validator for other schemas."""
