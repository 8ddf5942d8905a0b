"""The time for which a server is served, from its first user to its last."""

from __future__ import annotations

import atexit
import contextvars
import functools
import os
import sys
import threading
import time
from typing import TYPE_CHECKING, Any, Callable, Literal

from ...mini.process import flush_files
from .scheduler import Limits, Scheduler

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

_open_lifespans: set[Lifespan] = set()
_inside_lifespan: contextvars.ContextVar[Lifespan] = contextvars.ContextVar("minimcp.lifespan")


@functools.cache
def _watch_process() -> None:
    """On first use only, because importing must change nothing global."""

    def leave_all() -> None:
        for lifespan in list(_open_lifespans):
            lifespan.let_go()
        flush_files()

    def forget_all() -> None:
        while _open_lifespans:
            _open_lifespans.pop().reset()

    atexit.register(leave_all)
    if sys.platform != "win32":
        os.register_at_fork(after_in_child=forget_all)  # No thread survives a fork.


def _changes(
    before: contextvars.Context, after: contextvars.Context
) -> dict[contextvars.ContextVar[object], object]:
    return {name: value for name, value in after.items() if before.get(name, before) is not value}


class Lifespan:
    """Counts the transports that use a server. The first enters the user's context manager, and
    gets a fresh scheduler. The last leaves the one and closes the other."""

    state: Any = None  # what the context manager gave

    def __init__(self, manager: Callable[[], Any] | None, limits: Limits) -> None:
        self._manager = manager
        self._limits = limits
        self._changed_variables: dict[contextvars.ContextVar[object], object] = {}
        self.reset()

    def reset(self) -> None:
        self.users = 0
        self.held = False
        self.scheduler = Scheduler(self._limits)
        self._exit: Callable[[], object] | None = None
        self._lock = threading.Lock()

    def variables(self, program: contextvars.Context | None = None) -> contextvars.Context:
        """What a request starts from: the program's, the lifespan's, then this thread's."""
        here = contextvars.copy_context()
        changes = self._changed_variables
        if program is not None:
            changes = changes | _changes(program, here)
            here = program.copy()
        for name, value in changes.items():
            here.run(name.set, value)
        return here

    def enter(
        self,
        loop: AbstractEventLoop | None = None,
        *,
        thread: Literal["pumps", "calls", "leaves"] = "leaves",
        hold: bool = False,
    ) -> None:
        """Count one user.

        For a serial server it matters what this thread goes on to do: it pumps the handlers,
        calls them itself, or leaves them to a stand-in. `hold` is for users that never say when
        they are done. They count once between them, until `let_go`.
        """
        if self._lock.locked() and _inside_lifespan.get(None) is self:
            raise RuntimeError("a lifespan cannot call its own server")
        with self._lock:
            if hold and self.held:
                return
            if self.users == 0:
                _watch_process()
                self.scheduler = Scheduler(self._limits)
                self._on_stand_in = self._limits.serial and thread == "leaves"
                try:
                    variables = contextvars.copy_context()
                    self._call(lambda: variables.run(self._enter_manager, loop, variables))
                except BaseException:
                    self.scheduler.close()
                    raise
                _open_lifespans.add(self)
            if self._limits.serial and thread == "pumps":
                self.scheduler.pump.claim()
            self.users += 1
            self.held |= hold

    def let_go(self) -> None:
        if self.held:
            self.held = False
            self.leave()

    def leave(self) -> None:
        with self._lock:
            self.users = max(self.users - 1, 0)
            if self.users or self not in _open_lifespans:
                return
            _open_lifespans.remove(self)
            try:
                if self._exit:
                    self._exit()
            finally:
                self._exit = None
                self.scheduler.close()

    def _call(self, function: Callable[[], object]) -> None:
        """A serial server's lifespan shares its handlers' thread, as sqlite3 and COM need."""
        if not (self._on_stand_in and self._manager):
            function()
            return
        from ...base.futures import fill_future, new_future

        done = new_future()

        def run() -> None:
            if done.set_running_or_notify_cancel():
                fill_future(done, function)

        self.scheduler.pump.post(run)
        if self.scheduler.jobs:  # One of them may hold that thread for good.
            time.sleep(0.25)
            if done.cancel():
                function()
                return
        done.result()

    def _enter_manager(
        self, loop: AbstractEventLoop | None, variables: contextvars.Context
    ) -> None:
        if self._manager is None:
            return
        _inside_lifespan.set(self)
        before = variables.copy()
        manager = self._manager()
        if hasattr(manager, "__aenter__"):
            from .loop import HeldOnLoop

            held = HeldOnLoop(manager, loop or self.scheduler.own_loop())
            self.state = held.value
            variables = held.variables
            self._exit = lambda: held.leave(self._time_to_leave())
        elif hasattr(manager, "__enter__"):
            self.state = manager.__enter__()
            leave = functools.partial(variables.run, manager.__exit__, None, None, None)
            self._exit = lambda: self._call(leave)
        else:
            raise TypeError("lifespan must return a context manager: use contextlib's decorators")
        self._changed_variables = _changes(before, variables)

    def _time_to_leave(self) -> float | None:
        """An async handler that is still running may be blocking the loop for good."""
        return 2 if any(job.is_async for job in list(self.scheduler.jobs)) else None
