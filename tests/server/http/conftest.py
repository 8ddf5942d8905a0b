from rawhttp import service  # noqa: F401
