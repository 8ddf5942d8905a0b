"""Where handlers run, and the lifespan that surrounds them."""

from __future__ import annotations

import _queue
import _thread
import contextlib
import contextvars
import gc
import io
import os
import sys

from .threads import Bell, Lane, Timers, Workers
from .variables import changes_since

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

    from .loop import HandlerLoop

MAX_TASKS = 1024

_open_runtimes: set[Runtime] = set()
_process_hooks: list[bool] = []


def running_loop() -> Any:
    """The event loop of this thread, or None. There is none unless asyncio is loaded."""
    asyncio = sys.modules.get("asyncio")
    return asyncio._get_running_loop() if hasattr(asyncio, "_get_running_loop") else None  # type: ignore[union-attr]


def _flush_files() -> None:
    """Python closes forgotten files as it ends, but not those that a daemon thread can reach."""
    for item in gc.get_objects():
        if issubclass(type(item), (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom)):
            with contextlib.suppress(OSError, ValueError):
                if item.seekable():  # A pipe could block for good.
                    item.flush()


def _watch_process() -> None:
    """On first use only, because importing must change nothing global."""
    import atexit

    def close_all() -> None:
        for runtime in list(_open_runtimes):
            runtime.let_go()
        _flush_files()

    def reset_all() -> None:
        while _open_runtimes:
            _open_runtimes.pop().reset()

    _process_hooks.append(True)
    atexit.register(close_all)
    if sys.platform != "win32":
        os.register_at_fork(after_in_child=reset_all)  # No thread survives a fork.


class Runtime:
    def __init__(
        self, lifespan: Callable[[], Any] | None, serial: bool, max_threads: int, max_queued: int
    ) -> None:
        self.lifespan = lifespan
        self.serial = serial
        self.max_threads = max_threads
        self.max_queued = max_queued
        self.state: Any = None  # what the lifespan yielded
        self.pumped = True  # The thread that starts a serial server runs its handlers.
        self._lifespan_variables: dict[Any, Any] = {}
        self.pid = 0  # of the process that serves
        self.reset()

    def reset(self) -> None:
        self.held = False
        self.users = 0
        self._exit_lifespan: Callable[[], object] | None = None
        self._lock = _thread.allocate_lock()
        self._loop_lock = _thread.allocate_lock()
        self._renew_threads()

    def _renew_threads(self) -> None:
        self._loop: HandlerLoop | None = None
        self.pumper: int | None = None  # the host's thread that runs serial handlers
        self._stand_in = self._entered_apart = False
        self._inbox: Any = _queue.SimpleQueue()
        self._posted = Bell()
        self.workers = Workers()
        self.timers = Timers(self.workers)
        if self.serial:
            self.threads = Lane(1, self.max_queued, self.post)
        else:
            self.threads = Lane(self.max_threads, self.max_queued, self.workers.spawn)
        # Middleware and token checks have a lane of their own, so slow tools delay no ping.
        self.gates = Lane(self.max_threads, self.max_queued, self.workers.spawn)
        self.offloaded = Lane(self.max_threads, sys.maxsize, self.workers.spawn)
        self.tasks = Lane(MAX_TASKS, self.max_queued, lambda work, job, call: job.run_task(call))

    def busy(self) -> int:
        """How many handlers are running."""
        return self.threads.active + self.tasks.active + self.offloaded.active

    def variables(self, program: Any = None) -> contextvars.Context:
        """What a request starts from: the program's, the lifespan's, then this thread's."""
        here = contextvars.copy_context()
        program = here if program is None else program
        variables: contextvars.Context = program.copy()
        for name, value in {**self._lifespan_variables, **changes_since(program, here)}.items():
            variables.run(name.set, value)
        return variables

    def post(self, function: Callable[..., object], *arguments: Any) -> None:
        """Have the pumping thread call a function."""
        self._inbox.put((function, arguments))
        self._posted.ring()

    def pump(self, timeout: float | None) -> int:
        """Wait for something to be posted, then run a few. Returns how many."""
        self._posted.wait(0)  # It may have rung for what has been run since.
        if self._inbox.empty():
            self._posted.wait(timeout)
        ran = 0
        while ran < 32 and not self._stand_in:
            try:
                function, arguments = self._inbox.get_nowait()
            except _queue.Empty:
                break
            function(*arguments)
            ran += 1
        return ran

    def handler_loop(self) -> HandlerLoop:
        """Started on first use, since importing asyncio takes longer than all the rest."""
        if self._loop is None:
            from .loop import HandlerLoop

            with self._loop_lock:
                self._loop = self._loop or HandlerLoop(self.workers, self.offloaded)
        return self._loop

    def wait_for(self, awaitable: Any, loop: Any) -> Any:
        """Block this thread until the awaitable is done, on the given loop or ours."""
        import asyncio

        async def wait() -> Any:
            return await awaitable, contextvars.copy_context()

        loop = loop or self.handler_loop().loop
        value, variables = asyncio.run_coroutine_threadsafe(wait(), loop).result()
        for name, item in variables.items():
            name.set(item)
        return value

    def open(
        self, loop: Any = None, *, pumps: bool = False, here: bool = False, hold: bool = False
    ) -> None:
        """Count one user, and enter the lifespan for the first.

        A user either `pumps` the serial handlers on this thread, runs its own calls `here`, or
        needs a thread to stand in. `hold` is for users that never say when they are done: they
        count once, until `let_go`.
        """
        with self._lock:
            if hold and self.held:
                return
            if not _process_hooks:
                _watch_process()
            if self.serial and not (here or self.pumper or self._stand_in):
                if pumps:
                    self.pumper = _thread.get_ident()
                else:
                    self.workers.spawn(self._pump_until_closed, self._inbox)
                    self._stand_in = True
            if self.users == 0:
                self.pid, self._entered_apart = os.getpid(), self._stand_in
                try:
                    variables = contextvars.copy_context()
                    self._on_pumper(lambda: variables.run(self._enter_lifespan, loop, variables))
                except BaseException:
                    self._stop_threads()
                    raise
                _open_runtimes.add(self)
            self.users += 1
            self.held = self.held or hold

    def let_go(self) -> None:
        if self.held:
            self.held = False
            self.close()

    def close(self) -> None:
        with self._lock:
            self.users = max(self.users - 1, 0)
            if self.users or self not in _open_runtimes:
                return
            _open_runtimes.discard(self)
            leave, self._exit_lifespan = self._exit_lifespan, None
            try:
                if leave:
                    self._on_pumper(leave)
            finally:
                self._stop_threads()

    def _stop_threads(self) -> None:
        if self._stand_in:
            self._inbox.put((None, ()))
        if self._loop is not None:
            self._loop.call_soon(self._loop.loop.stop)
        self.timers.close()
        self.workers.close()
        self._renew_threads()

    def _pump_until_closed(self, inbox: Any) -> None:
        """Stands in for the host program where there is none: under ASGI, or in process."""
        while (task := inbox.get())[0]:
            task[0](*task[1])

    def _on_pumper(self, function: Callable[[], object]) -> None:
        """A serial server's lifespan shares its handlers' thread, as sqlite3 and COM need."""
        if not self._entered_apart:
            function()
            return
        outcome: Any = _queue.SimpleQueue()

        def run() -> None:
            try:
                function()
                outcome.put(None)
            except BaseException as error:
                outcome.put(error)

        self.post(run)
        if (error := outcome.get()) is not None:
            raise error

    def _enter_lifespan(self, loop: Any, variables: contextvars.Context) -> None:
        if self.lifespan is None:
            return
        before, manager = variables.copy(), self.lifespan()
        if hasattr(manager, "__aenter__"):
            from .loop import enter_on_loop

            loop = loop or self.handler_loop().loop
            (self.state, variables), self._exit_lifespan = enter_on_loop(manager, loop, self.tasks)
        elif hasattr(manager, "__enter__"):
            self.state = manager.__enter__()
            self._exit_lifespan = lambda: variables.run(manager.__exit__, None, None, None)
        else:
            raise TypeError("lifespan must return a context manager: use contextlib's decorators")
        self._lifespan_variables = changes_since(before, variables)
