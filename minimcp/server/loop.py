"""The event loop that a server's async handlers share, and an async lifespan on it."""

from __future__ import annotations

import asyncio
import concurrent.futures
import contextvars
import os
import queue
import sys

from ..wire.codec import optional_module
from .threads import Job

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

    from .threads import Lane, Workers


def _executor_on(lane: Lane) -> Any:
    """For asyncio.to_thread. Python would wait at exit for the threads of its own executor."""

    class Offloaded(concurrent.futures.Future):  # type: ignore[type-arg]
        data = b""
        fail = concurrent.futures.Future.set_exception

    class Executor(concurrent.futures.ThreadPoolExecutor):
        def submit(self, function: Any, /, *arguments: Any, **keywords: Any) -> Any:
            def work(future: Any) -> None:
                if future.set_running_or_notify_cancel():
                    try:
                        future.set_result(function(*arguments, **keywords))
                    except BaseException as error:
                        future.set_exception(error)

            lane.run(Job(work), future := Offloaded(), None)
            return future

    return Executor()


class HandlerLoop:
    _pipe: tuple[int, ...] = ()

    def __init__(self, workers: Workers, offloaded: Lane) -> None:
        self.loop: Any = (optional_module("uvloop") or asyncio).new_event_loop()
        self.loop.set_default_executor(_executor_on(offloaded))
        self._due: list[tuple[Callable[..., object], Any]] = []
        try:
            # Windows' loop cannot watch a pipe.
            self._pipe = () if sys.platform == "win32" else os.pipe()
            workers.spawn(self._run)
        except BaseException:
            self.loop.close()
            raise

    def call_soon(self, function: Callable[..., object], *arguments: Any) -> None:
        """As call_soon_threadsafe, whose wake-up costs a sixth of a small call."""
        if self._pipe:
            self._due.append((function, arguments))
            os.write(self._pipe[1], b"!")
        else:
            self.loop.call_soon_threadsafe(function, *arguments)

    def _call_due(self) -> None:
        for _ in os.read(self._pipe[0], 4096):
            function, arguments = self._due.pop(0)
            function(*arguments)

    def _run(self) -> None:
        loop = self.loop
        if self._pipe:
            loop.add_reader(self._pipe[0], self._call_due)
        while True:
            try:
                loop.run_forever()
                break
            except (SystemExit, KeyboardInterrupt):
                pass  # A task raised it, and whoever awaits that task gets it too.
        if tasks := asyncio.all_tasks(loop):
            for task in tasks:
                task.cancel()
            loop.run_until_complete(asyncio.wait(tasks, timeout=1))
        loop.close()

    def __del__(self, close: Callable[[int], None] = os.close) -> None:
        """Only now can no thread be about to write to it."""
        for descriptor in self._pipe:
            close(descriptor)


def enter_on_loop(manager: Any, loop: Any, handlers: Lane) -> tuple[Any, Callable[[], None]]:
    """Enter an async context manager from another thread. Returns its value, and how to exit.

    One task does both, as task groups and cancel scopes need.
    """
    outcomes: Any = queue.Queue()
    ending = loop.create_future()

    async def hold() -> None:
        try:
            async with manager as value:
                outcomes.put(((value, contextvars.copy_context()), None))
                await ending
            outcomes.put((None, None))
        except BaseException as error:
            outcomes.put((None, None if isinstance(error, asyncio.CancelledError) else error))

    def outcome(timeout: float | None = None) -> Any:
        value, error = outcomes.get(timeout=timeout)
        if error is not None:
            raise error
        return value

    def leave() -> None:
        if loop.is_running():  # A host's loop may have ended before us.
            loop.call_soon_threadsafe(lambda: ending.done() or ending.set_result(None))
            try:  # A handler that is still running may be blocking the loop for good.
                outcome(2 if handlers.active else None)
            except queue.Empty:
                pass

    asyncio.run_coroutine_threadsafe(hold(), loop)
    return outcome(), leave
