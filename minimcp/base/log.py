"""The one way to report a fault that no caller can be told of."""

from __future__ import annotations

import sys


def log_fault(message: str, error: BaseException | None = None) -> None:
    """Log to "minimcp", which reaches stderr unless the program has set logging up."""
    try:
        import logging
    except (OSError, MemoryError):  # The fault may be that nothing is left to load it with.
        print(message, repr(error), file=sys.stderr)
        return
    level = logging.WARNING if error is None else logging.ERROR
    logging.getLogger("minimcp").log(level, message, exc_info=error)
