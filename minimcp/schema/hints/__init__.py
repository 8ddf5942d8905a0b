"""Reading Python: annotations, callables, classes and docstrings. Nothing here knows JSON."""
