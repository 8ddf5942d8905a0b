"""A transport from its start to its orderly end. docs/server.md, "Stopping", has the order."""

from __future__ import annotations

import math
import sys
import threading
import time
from typing import TYPE_CHECKING, Callable, TypeVar

from ..base.codes import SERVER_BUSY
from ..core.jsonrpc import MCPError
from ..mini.process import handling_sigterm, interrupt_main_thread, on_main_thread, quick_switching
from ..mini.stdio import Turn
from .call import Call, outer_first
from .engine import Engine

if TYPE_CHECKING:
    SomeService = TypeVar("SomeService", bound="Service")

GRACE = 0.25  # seconds for cancelled handlers to end in


class Service:
    """What `MCPServer.start` returns. A transport fills in the methods at the end."""

    sigterm_patience = math.inf
    foreground = False
    stuck = False  # Some handler would not end.

    def __init__(self, engine: Engine, shutdown_timeout: float) -> None:
        self.engine = engine
        self.shutdown_timeout = shutdown_timeout
        self._pumps_on_main_thread = False
        self._deadline = math.inf
        self._begun = False
        self._asked_to_stop = False
        self._stopping = threading.Lock()  # Each of these two is taken once, by whoever does it.
        self._leaving = threading.Lock()
        self._drained = threading.Event()

    def begin(self, pumps: bool) -> None:
        try:
            self.engine.lifespan.enter(thread="pumps" if pumps else "leaves")
        except BaseException:
            self.release()
            raise
        self.scheduler = self.engine.lifespan.scheduler
        self.prepare()
        self._begun = True  # first, since the reader may have answered before `start` returns
        self.scheduler.readers.start(self.read)
        if self._asked_to_stop:
            self.ask_to_stop()

    def __enter__(self: SomeService) -> SomeService:
        return self

    def __exit__(self, *error: object) -> None:
        self.stop()

    def stop(self) -> None:
        """Take no more requests, finish those under way, and leave the lifespan."""
        self.ask_to_stop()
        if self.scheduler.current.get(None) in self.scheduler.jobs:
            apart(self.wait)  # A handler is calling, and would wait for itself.
        else:
            self.wait()

    def ask_to_stop(self) -> None:
        """It returns at once, and takes no lock that others hold, so a signal may call it."""
        self._asked_to_stop = True
        if self._begun and not self._stopping.locked():
            apart(self.drain)

    def wait(self) -> None:
        """Block until the transport has ended, running serial handlers if they are ours."""
        pump = self.scheduler.pump
        was_busy = True
        while not self._drained.is_set():
            # Python overlooks a signal that comes just as a wait begins, so the wait after any
            # work is short. On Windows, Ctrl-C never interrupts one that has no time-out.
            timeout = 0.25 if was_busy or sys.platform == "win32" else None
            if pump.claimed_by == threading.get_ident():
                was_busy = pump.pump(timeout) > 0
            else:
                was_busy = self._drained.wait(timeout)
        if self._leaving.acquire(blocking=False):
            try:
                self.engine.lifespan.leave()
            finally:
                self.release()

    def run(self, pumps: bool) -> None:
        """Serve in the foreground, until the input ends or a signal says so."""
        self.foreground = True
        with handling_sigterm(self._on_sigterm), quick_switching():
            try:
                self.begin(pumps)
                claimed = self.scheduler.pump.claimed_by == threading.get_ident()
                self._pumps_on_main_thread = claimed and on_main_thread()
                self.wait()
            except KeyboardInterrupt:
                self.shutdown_timeout = 0
                if self._begun:
                    self.stop()

    def _on_sigterm(self, *details: object) -> None:
        if self.stuck and self._pumps_on_main_thread:
            raise KeyboardInterrupt
        self._deadline = min(self._deadline, time.monotonic() + self.sigterm_patience)
        self.ask_to_stop()

    def drain(self) -> None:
        if not self._stopping.acquire(blocking=False):
            return
        try:
            self.quiesce()
            # Sending can block for good, so each round of it has a thread of its own.
            if self._unfinished():
                apart(self._end_waits)
                self.linger(self._unfinished, self._patience)
            if self._unfinished():
                apart(self._cancel_calls)
                self.linger(self._unfinished, lambda: GRACE)
            self.stuck = bool(self.scheduler.jobs)
            self.after_drain()
            pump = self.scheduler.pump
            if self._pumps_on_main_thread and pump.running_on == pump.claimed_by:
                interrupt_main_thread(self._on_sigterm)  # A handler holds the thread of run().
        finally:
            self._drained.set()
            if self.scheduler.pump.claimed_by:
                self.scheduler.pump.wake()

    def _alone(self) -> bool:
        """If not, jobs and questions may be another transport's."""
        return self.engine.lifespan.users == 1

    def _unfinished(self) -> int:
        if self._alone():
            return self.unanswered() + len(self.scheduler.jobs)
        return self.unanswered()

    def _patience(self) -> float:
        return self.shutdown_timeout if time.monotonic() < self._deadline else 0

    def linger(self, count: Callable[[], int], patience: Callable[[], float]) -> None:
        """Wait for a count to reach zero, for as long as it keeps falling."""
        least = count()
        since = time.monotonic()
        while (left := count()) and time.monotonic() < since + patience():
            if left < least:
                least = left
                since = time.monotonic()
            time.sleep(0.002)

    def _end_waits(self) -> None:
        calls = self.calls()
        for call in calls:
            if call.method == "subscriptions/listen":
                self.engine.subscriptions.end(call)
        for dialogue in list(self.engine.dialogues.values()):
            if self._alone() or dialogue.call in calls:
                dialogue.abort(MCPError(SERVER_BUSY, "The server is shutting down"))

    def _cancel_calls(self) -> None:
        self._end_waits()  # in case the thread that was to do it has not run yet
        for call in outer_first(self.calls()):
            call.cancel(MCPError(SERVER_BUSY, "The server shut down before the call ended"))
        if self._alone():
            for job in list(self.scheduler.jobs):
                self.scheduler.cancel(job.work)

    def prepare(self) -> None:
        """The lifespan is entered, but nothing is read yet."""
        raise NotImplementedError

    def read(self, turn: Turn) -> None:
        """Read and serve, until the transport or the turn ends. See running/readers.py."""
        raise NotImplementedError

    def quiesce(self) -> None:
        """Take no more requests."""
        raise NotImplementedError

    def calls(self) -> list[Call]:
        raise NotImplementedError

    def unanswered(self) -> int:
        """How many requests have a reply that is not yet written."""
        raise NotImplementedError

    def after_drain(self) -> None:
        """No reply is owed any more."""

    def release(self) -> None:
        """Give back the descriptors."""
        raise NotImplementedError


def apart(function: Callable[[], object]) -> None:
    """Call it on a new thread, or here if there is none to be had."""
    try:
        threading.Thread(target=function, name="minimcp", daemon=True).start()
    except RuntimeError:
        function()
