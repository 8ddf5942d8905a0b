"""Daemon threads, so that code which hangs on one cannot keep the process alive."""

from __future__ import annotations

import contextlib
import threading
from typing import Callable

MAX_IDLE_THREADS = 64


class _Worker:
    def __init__(self, function: Callable[[], object]) -> None:
        self.function: Callable[[], object] | None = function  # If it wakes to None, it ends.
        self.asleep = threading.Lock()  # Releasing it wakes the worker.
        self.asleep.acquire()


class Pool:
    """Runs each function at once on a thread of its own, and keeps idle threads for the next."""

    def __init__(self) -> None:
        self._idle: list[_Worker] = []
        self._closed = False

    def spawn(self, function: Callable[[], object]) -> None:
        """Raises RuntimeError if the system has no thread to give."""
        try:
            worker = self._idle.pop()
        except IndexError:
            worker = _Worker(function)
            threading.Thread(target=self._work, args=[worker], name="minimcp", daemon=True).start()
        else:
            worker.function = function
            worker.asleep.release()

    def _work(self, worker: _Worker) -> None:
        while worker.function:
            worker.function()
            worker.function = None
            if len(self._idle) >= MAX_IDLE_THREADS:
                return
            self._idle.append(worker)
            if self._closed:
                self.close()
            worker.asleep.acquire()

    def close(self) -> None:
        """End the idle threads now, and the others when they are done."""
        self._closed = True
        with contextlib.suppress(IndexError):
            while True:
                self._idle.pop().asleep.release()
