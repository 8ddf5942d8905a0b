"""Where a client's code runs, apart from its caller: pool threads, and an AsyncClient's loop."""

from __future__ import annotations

import collections
import contextlib
import contextvars
import sys
import threading
import time
import weakref
from collections.abc import Coroutine, Sized
from typing import TYPE_CHECKING, Any, Callable, TypeVar

from ..base.codes import BAD_USAGE, CONNECTION_FAILED
from ..base.futures import fill_future, new_future
from ..base.log import log_fault
from ..base.pool import Pool
from ..core.jsonrpc import MCPError
from ..wire.codec import MAX_MESSAGE_SIZE

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop
    from concurrent.futures import Future

Returned = TypeVar("Returned")

MAX_ANSWERING_THREADS = 32
CALLBACK_GRACE = 3  # seconds that closing waits for callbacks, which may never return


def run_blocking(steps: Coroutine[Any, Any, Returned]) -> Returned:
    """Finish a coroutine whose waits block the thread, so that it never suspends."""
    try:
        steps.send(None)
    except StopIteration as finished:
        return finished.value  # type: ignore[no-any-return]
    raise RuntimeError("a blocking call tried to suspend")


def has_room(queue: Sized, size: int) -> bool:
    """Whether a queue that a server can flood takes a message of this size.

    The longer the queue, the smaller the message must be. So it holds some 10,000 at most, and
    about ten times MAX_MESSAGE_SIZE.
    """
    return len(queue) * (size + 3000) < MAX_MESSAGE_SIZE


class ClientThreads:
    """One client's threads and loop, from when it is made until it is closed."""

    loop: AbstractEventLoop | None = None  # the last that an AsyncClient was called on

    def __init__(self, is_async: bool) -> None:
        self.closed = threading.Event()
        self.notices = JobQueue(self, 1)  # One thread keeps them in order.
        self.questions = JobQueue(self, MAX_ANSWERING_THREADS)
        self.held: list[object] = []  # an entry for each login or form that awaits a person
        self._is_async = is_async
        self._on_loop: set[Future[Any]] = set()
        self._threads: weakref.WeakSet[threading.Thread] = weakref.WeakSet()
        self._pool = Pool()
        weakref.finalize(self, self._pool.close)

    def running_loop(self) -> AbstractEventLoop | None:
        """The loop on which the code that asks must wait. With none, it blocks its thread."""
        try:
            if self._is_async:
                self.loop = sys.modules["asyncio"].get_running_loop()
        except (RuntimeError, KeyError):  # This is one of our own threads, or there is no asyncio.
            return None
        return self.loop

    def spawn(self, work: Callable[..., object], *arguments: Any) -> None:
        def run() -> None:
            thread = threading.current_thread()
            thread.name = "minimcp-client"
            self._threads.add(thread)
            work(*arguments)

        try:
            self._pool.spawn(run)
        except RuntimeError as error:
            raise MCPError(CONNECTION_FAILED, f"The client needs a thread: {error}") from None

    def submit(self, work: Callable[..., Returned], *arguments: Any) -> Future[Returned]:
        """Run something on a thread, with the caller's context variables."""
        future = new_future()
        self.spawn(fill_future, future, contextvars.copy_context().run, work, *arguments)
        return future

    async def call(self, callback: Callable[..., Any], *arguments: Any) -> Any:
        """Run a callback of the user's: on the loop if there is one, and otherwise here."""
        if self.loop and not self.running_loop():
            return self._wait_for_loop(self.call(callback, *arguments))
        result = callback(*arguments)
        if not hasattr(result, "__await__"):
            return result
        if self.loop:
            return await result
        raise TypeError("an async callback needs an AsyncClient")

    def _wait_for_loop(self, steps: Coroutine[Any, Any, Any]) -> Any:
        try:
            future = sys.modules["asyncio"].run_coroutine_threadsafe(steps, self.loop)
        except RuntimeError:  # The loop is closed.
            steps.close()
            raise
        self._on_loop.add(future)
        future.add_done_callback(self._on_loop.discard)
        return future.result()

    def close(self) -> None:
        """End the threads, and wait for them."""
        self._pool.close()
        for future in self._on_loop.copy():
            future.cancel()
        end = time.monotonic() + CALLBACK_GRACE
        self._threads.discard(threading.current_thread())
        for thread in threading.enumerate():
            if thread in self._threads:
                thread.join(end - time.monotonic())


class JobQueue:
    """Jobs that start in order on a limited number of the client's threads."""

    def __init__(self, threads: ClientThreads, limit: int) -> None:
        self.jobs: collections.deque[Callable[[], Coroutine[Any, Any, None]]] = collections.deque()
        self._threads = threads
        self._free = limit
        self._lock = threading.Lock()

    def add(self, job: Callable[[], Coroutine[Any, Any, None]]) -> None:
        # If no thread is to be had, the job waits for the next one.
        with self._lock, contextlib.suppress(MCPError):
            self.jobs.append(job)
            if self._free:
                self._threads.spawn(self._work)
                self._free -= 1

    def _work(self) -> None:
        while not self._threads.closed.is_set():
            with self._lock:
                if not self.jobs:
                    self._free += 1
                    return
                job = self.jobs.popleft()
            try:
                run_blocking(job())
            except BaseException as error:  # such as sys.exit() in a callback
                if getattr(error, "code", None) not in (BAD_USAGE, CONNECTION_FAILED):
                    log_fault("Could not answer the server", error)
