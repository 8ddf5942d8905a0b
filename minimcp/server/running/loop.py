"""The event loop that a server's async handlers share, and an async lifespan on it."""

from __future__ import annotations

import asyncio
import concurrent.futures
import contextlib
import contextvars
import sys
import threading
from typing import Any, Callable

from ...base.log import log_fault
from ...base.optional import optional_module
from ...base.pool import Pool
from .work import Step, Work


class _Offloaded(Work):
    """A function that a task has given to `asyncio.to_thread`."""

    def __init__(self) -> None:
        self.future: concurrent.futures.Future[Any] = concurrent.futures.Future()

    def fail(self, error: BaseException) -> None:
        self.future.set_exception(error)


class _Offload(Step[_Offloaded]):
    lane = "offloaded"

    def succeeded(self, work: _Offloaded, value: Any) -> None:
        if work.future.running():
            work.future.set_result(value)


def _executor_for(schedule: Callable[..., None]) -> concurrent.futures.ThreadPoolExecutor:
    """One that uses the scheduler's threads, since Python would wait at exit for its own."""

    # At the top level, the single file would load its base class in every program.
    class Executor(concurrent.futures.ThreadPoolExecutor):
        def submit(self, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
            work = _Offloaded()

            def run() -> Any:
                if work.future.set_running_or_notify_cancel():
                    return function(*arguments, **keywords)

            schedule(_Offload(), work, run)
            return work.future

    return Executor()


class LoopThread:
    thread: int | None = None

    def __init__(self, pool: Pool, submit: Callable[..., None]) -> None:
        # uvloop waits in C, which would stop all of gevent's threads, as they are really one.
        library = None if "gevent" in sys.modules else optional_module("uvloop")
        self.loop: asyncio.AbstractEventLoop = (library or asyncio).new_event_loop()
        self.loop.set_default_executor(_executor_for(submit))
        try:
            pool.spawn(self._run)
        except RuntimeError:
            self.loop.close()
            raise

    def _run(self) -> None:
        self.thread = threading.get_ident()
        while True:
            # If a task raises one of these, whoever awaits that task gets it too.
            with contextlib.suppress(SystemExit, KeyboardInterrupt):
                self.loop.run_forever()
                break
        if tasks := asyncio.all_tasks(self.loop):
            for task in tasks:
                task.cancel()
            self.loop.run_until_complete(asyncio.wait(tasks, timeout=1))
        self.loop.close()


class HeldOnLoop:
    """Enters and leaves an async context manager from another thread.

    One task does both, as task groups and cancel scopes need.
    """

    def __init__(self, manager: Any, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._entered: concurrent.futures.Future[Any] = concurrent.futures.Future()
        self._leaving: concurrent.futures.Future[None] = concurrent.futures.Future()
        self._left: concurrent.futures.Future[None] = concurrent.futures.Future()
        # Kept, since a loop holds its tasks only weakly.
        self._task = asyncio.run_coroutine_threadsafe(self._hold(manager), loop)
        self.value, self.variables = self._entered.result()

    async def _hold(self, manager: Any) -> None:
        try:
            async with manager as value:
                self._entered.set_result((value, contextvars.copy_context()))
                await asyncio.wrap_future(self._leaving)
            self._left.set_result(None)
        except BaseException as error:
            waiter = self._left if self._entered.done() else self._entered
            waiter.set_exception(error)

    def leave(self, timeout: float | None) -> None:
        # A host's loop may have ended before us, and cancelled the task.
        if self._loop.is_running() and self._leaving.set_running_or_notify_cancel():
            self._leaving.set_result(None)
            done, _ = concurrent.futures.wait([self._left], timeout)
            if not done:
                log_fault(f"The lifespan's clean-up was given up after {timeout} s")
                return
            with contextlib.suppress(asyncio.CancelledError):
                self._left.result()
