"""The time for which a server is served, from its first user to its last."""

from __future__ import annotations

import atexit
import contextvars
import functools
import os
import sys
import threading
from typing import TYPE_CHECKING, Any, Callable, Literal

from ...mini.process import flush_files
from .scheduler import Limits, Scheduler

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

_open_lifespans: set[Lifespan] = set()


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
                    self._call(self._exit)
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
        self.scheduler.pump.post(lambda: fill_future(done, function))
        done.result()

    def _enter_manager(
        self, loop: AbstractEventLoop | None, variables: contextvars.Context
    ) -> None:
        if self._manager is None:
            return
        before = variables.copy()
        manager = self._manager()
        if hasattr(manager, "__aenter__"):
            from .loop import HeldOnLoop

            held = HeldOnLoop(manager, loop or self.scheduler.own_loop())
            self.state = held.value
            variables = held.variables
            # A handler that is still running may be blocking the loop for good.
            self._exit = lambda: held.leave(2 if self.scheduler.jobs else None)
        elif hasattr(manager, "__enter__"):
            self.state = manager.__enter__()
            self._exit = lambda: variables.run(manager.__exit__, None, None, None)
        else:
            raise TypeError("lifespan must return a context manager: use contextlib's decorators")
        self._changed_variables = _changes(before, variables)
