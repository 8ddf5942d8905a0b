"""Calls functions later, all on one thread, so they must not block."""

from __future__ import annotations

import contextlib
import math
import threading
import time
from typing import Callable

from ...base.log import log_fault
from ...base.pool import Pool


class Timers:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._due: dict[object, tuple[float, Callable[[], object]]] = {}
        self._next = math.inf  # when the thread wakes; infinite while there is no thread
        self._lock = threading.Lock()
        self._changed = threading.Condition(self._lock)

    def set(self, key: object, delay: float, function: Callable[[], object]) -> None:
        """Replaces the timer that has this key."""
        when = time.monotonic() + delay
        with self._lock:
            self._due[key] = when, function
            if when < self._next:
                # If there is no thread to be had, the next timer tries again, for this one too.
                with contextlib.suppress(RuntimeError):
                    if self._next == math.inf:
                        self._pool.spawn(self._run)
                    self._next = when
                    self._changed.notify()

    def cancel(self, key: object) -> None:
        with self._lock:
            self._due.pop(key, None)

    def close(self) -> None:
        with self._lock:
            self._due.clear()
            self._changed.notify()

    def _run(self) -> None:
        while functions := self._wait():
            while functions:
                try:
                    functions.pop(0)()
                except Exception as error:
                    log_fault("A timer failed", error)

    def _wait(self) -> list[Callable[[], object]]:
        """The next functions to be due, or none when no timer is left."""
        with self._lock:
            while self._due:
                self._next = min(when for when, _ in self._due.values())
                # Timers that are close together share one search.
                self._changed.wait(min(max(self._next - time.monotonic(), 0.002), 86400))
                now = time.monotonic()
                keys = [key for key, (when, _) in self._due.items() if when <= now]
                if keys:
                    return [self._due.pop(key)[1] for key in keys]
            self._next = math.inf
            return []
