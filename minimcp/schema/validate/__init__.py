"""A JSON Schema validator, for schemas that were written by hand or by a peer."""
