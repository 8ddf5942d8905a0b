"""Daemon threads, so that code which hangs on one cannot keep the process alive."""

from __future__ import annotations

import contextlib
import queue
import threading
from typing import Callable

MAX_IDLE_THREADS = 64


class Pool:
    """Runs each function at once on a thread of its own, and keeps idle threads for the next."""

    def __init__(self) -> None:
        # The inbox of each idle thread.
        self._idle: list[queue.SimpleQueue[Callable[[], object] | None]] = []
        self._closed = False

    def spawn(self, function: Callable[[], object]) -> None:
        """Raises RuntimeError if the system has no thread to give."""
        try:
            inbox = self._idle.pop()
        except IndexError:
            inbox = queue.SimpleQueue()
            thread = threading.Thread(target=self._work, args=[inbox], name="minimcp", daemon=True)
            thread.start()
        inbox.put(function)

    def _work(self, inbox: queue.SimpleQueue[Callable[[], object] | None]) -> None:
        while function := inbox.get():
            function()
            del function  # It may hold a large message.
            if len(self._idle) >= MAX_IDLE_THREADS:
                return
            self._idle.append(inbox)
            if self._closed:
                self.close()

    def close(self) -> None:
        """End the idle threads now, and the others when they are done."""
        self._closed = True
        with contextlib.suppress(IndexError):
            while True:
                self._idle.pop().put(None)
