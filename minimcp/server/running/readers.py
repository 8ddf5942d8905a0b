"""The threads that read transports.

Handing a call to another thread costs more than the rest of the protocol, so a reader runs quick
jobs itself. If one turns out to be slow, a standby thread takes over the reading. A transport must
therefore touch none of its state after a job, and keep what it has read but not yet served where
the next reader finds it.
"""

from __future__ import annotations

import contextlib
import threading
import time
from typing import Any, Callable

from ...base.log import log_fault
from ...base.pool import Pool
from ...mini.stdio import Turn
from .work import Step

STANDBY_TICK = 0.003  # A job that holds a reader for one whole tick loses it.


class Reader(Turn):
    """One thread's turn at reading a transport."""

    def __init__(self, read: Callable[[Turn], None]) -> None:
        self.read = read  # returns when the transport or the turn has ended
        self.steps: list[Step[Any]] = []  # those that it is running, the innermost last
        self.jobs_begun = 0
        self.watched = False


class Readers(dict[int, Reader]):
    """By thread. The scheduler's lock guards each reader's fields."""

    def __init__(self, pool: Pool, lock: threading.Lock) -> None:
        self._pool = pool
        self._lock = lock

    def start(self, read: Callable[[Turn], None]) -> None:
        self._pool.spawn(lambda: self._read(Reader(read)))

    def _read(self, reader: Reader) -> None:
        self[threading.get_ident()] = reader
        while not reader.over:
            try:
                reader.read(reader)
                reader.over = True
            except Exception as error:  # One message's trouble must not end the reading.
                log_fault("A message could not be served", error)
        del self[threading.get_ident()]

    def watch(self, reader: Reader) -> None:
        with contextlib.suppress(RuntimeError):  # With no thread to be had, the job goes unwatched.
            self._pool.spawn(lambda: self._stand_by(reader))
            reader.watched = True

    def _stand_by(self, reader: Reader) -> None:
        while True:
            jobs = reader.jobs_begun
            time.sleep(STANDBY_TICK)
            with self._lock:
                if reader.jobs_begun != jobs:
                    continue
                reader.watched = False
                if not reader.steps:
                    return
                reader.steps[-1].slow = True
                reader.over = True
            return self._read(Reader(reader.read))
