"""Packages that make things quicker where they are installed."""

from __future__ import annotations

import functools
import types


@functools.cache
def optional_module(name: str) -> types.ModuleType | None:
    try:
        return __import__(name)
    except ImportError:
        return None
