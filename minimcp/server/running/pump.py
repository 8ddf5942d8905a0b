"""The one thread on which a serial server runs its `def` handlers."""

from __future__ import annotations

import collections
import threading
import time
from typing import Callable

from ...base.pool import Pool


class Pump:
    """A thread of the host program may claim the work. If none has, one of ours stands in."""

    def __init__(self, pool: Pool) -> None:
        self.claimed_by: int | None = None
        self.running_on: int | None = None  # the thread that is inside a handler
        self._pool = pool
        self._has_stand_in = False
        self._closed = False
        self._inbox: collections.deque[Callable[[], object] | None] = collections.deque()
        self._posted = threading.Semaphore(0)
        self._starting = threading.Lock()
        self._serial = threading.RLock()

    def claim(self) -> None:
        with self._starting:
            if not (self.claimed_by or self._has_stand_in):
                self.claimed_by = threading.get_ident()

    def run_alone(self, function: Callable[[], object]) -> None:
        """Run it on this thread, while no other runs a handler."""
        with self._serial:
            outer = self.running_on
            self.running_on = threading.get_ident()
            try:
                function()
            finally:
                self.running_on = outer

    def post(self, function: Callable[[], object]) -> None:
        with self._starting:
            if not (self.claimed_by or self._has_stand_in):
                self._pool.spawn(self._stand_in)
                self._has_stand_in = True
            self._inbox.append(function)
        self._posted.release()

    def _take(self, timeout: float | None) -> Callable[[], object] | None:
        return self._inbox.popleft() if self._posted.acquire(timeout=timeout) else None

    def _stand_in(self) -> None:
        while True:
            with self._starting:
                if self._closed and not self._inbox:
                    self._has_stand_in = False
                    return
            if function := self._take(None):
                self.run_alone(function)
                del function  # It may hold a large message.

    def pump(self, timeout: float | None) -> int:
        """Wait for something to be posted, then run a few. Returns how many."""
        if self._has_stand_in:
            time.sleep(timeout or 0)
            return 0
        ran = 0
        while ran < 32 and (function := self._take(0 if ran else timeout)):
            self.run_alone(function)
            ran += 1
        return ran

    def wake(self) -> None:
        """Make `pump` return."""
        self._inbox.append(None)
        self._posted.release()

    def close(self) -> None:
        """The stand-in ends once it has nothing left to do."""
        self._closed = True
        self.wake()
