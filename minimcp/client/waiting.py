"""How the client waits, on a thread or on an event loop.

All the rest is written once, as coroutines that wait through a `Waiter`. On an AsyncClient's loop,
a Waiter suspends the task. Anywhere else it blocks the thread.
"""

from __future__ import annotations

import contextlib
import math
import os
import select
import sys
import threading
import time
from collections.abc import AsyncIterator, Iterator
from typing import TYPE_CHECKING, Any, Callable

from ..base.codes import REQUEST_TIMEOUT
from ..core.jsonrpc import MCPError
from .errors import closed_error, copied_error
from .threads import ClientThreads, Returned

if TYPE_CHECKING:
    import asyncio

# Progress renews a time-out, but only up to this many times its length in all
# (basic/patterns/cancellation, "Timeouts").
MAX_RENEWALS = 60
LONGEST_WAIT = 1e6  # seconds. The system's waits refuse much more.

# Windows can wait for sockets but not for pipes, and Ctrl-C does not interrupt its waits.
CAN_POLL = os.name == "posix"


def wait_for_fd(fd: int, write: bool, seconds: float, stop: int | None = None) -> bool:
    """Block until `fd` is ready (True), or else `stop` is readable or the time is up."""
    if sys.platform == "win32":
        readers, writers = ([], [fd]) if write else ([fd], [])
        return any(select.select(readers, writers, [fd], seconds))
    poller = select.poll()  # select() fails on descriptors past 1023
    poller.register(fd, select.POLLOUT if write else select.POLLIN)
    if stop is not None:
        poller.register(stop, select.POLLIN)
    return fd in dict(poller.poll(seconds * 1000))


def _resume_task(future: asyncio.Future[bool], ready: bool = False) -> None:
    if not future.done():
        future.set_result(ready)


class Waiter:
    """One job's deadline, and its ways to wait. Any thread may wake it or abort it."""

    error: MCPError | None = None  # why it was aborted
    on_abort: Callable[[], None] | None = None  # ends a wait that `wake` cannot
    _suspended: asyncio.Future[bool] | None = None
    _time_left = 0.0  # when the clock was stopped

    def __init__(self, what: str, timeout: float, threads: ClientThreads) -> None:
        self.what = what
        self.timeout = timeout
        self.threads = threads
        self.loop = threads.running_loop()
        self.deadline = time.monotonic() + timeout
        self._renewable = timeout * (MAX_RENEWALS - 1)  # what progress may still add
        self._bell = threading.Lock()  # Unlocked means rung.
        self._bell.acquire()

    def abort(self, error: MCPError) -> None:
        self.error = self.error or error
        self.wake()
        if on_abort := self.on_abort:
            on_abort()

    def wake(self, cause: object = None) -> None:
        try:
            self._bell.release()
            if future := self._suspended:
                future.get_loop().call_soon_threadsafe(_resume_task, future)
        except RuntimeError:
            pass  # It has rung already, or the loop is closed.

    def renew(self) -> None:
        if self.timeout < math.inf:
            gain = min(time.monotonic() + self.timeout - self.deadline, self._renewable)
            self._renewable -= gain
            self.deadline += gain

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        """Stop the clock, because a person is being asked."""
        if self not in self.threads.held:
            self._time_left = self.deadline - time.monotonic()
        self.threads.held.append(self)
        try:
            yield
        finally:
            self.deadline = max(self.deadline, time.monotonic() + self._time_left)
            self.threads.held.remove(self)

    def remaining(self) -> float:
        """The seconds left. Raises once the job is aborted or out of time."""
        if self.error:
            raise copied_error(self.error)
        seconds = self.timeout if self in self.threads.held else self.deadline - time.monotonic()
        if seconds > 0:
            return min(seconds, LONGEST_WAIT)
        spent = self.timeout if self._renewable else self.timeout * MAX_RENEWALS
        raise MCPError(REQUEST_TIMEOUT, f"{self.what} timed out after {spent:g} s")

    def _next_wait(self) -> float:
        if CAN_POLL or self.timeout == math.inf:
            return self.remaining()
        return min(self.remaining(), 0.5)

    async def pause(self, most: float = math.inf) -> None:
        """Wait to be woken. It may return early, so callers loop."""
        seconds = min(most, self._next_wait())
        if self.loop:
            await self._suspend(self.loop.create_future(), seconds)
        else:
            self._bell.acquire(timeout=seconds)

    async def sleep(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        while (seconds := end - time.monotonic()) > 0:
            await self.pause(seconds)

    async def ready(self, fd: int, write: bool = False, stop: int | None = None) -> bool:
        """Wait until `fd` is ready (True). It may return early, so callers loop."""
        seconds = self._next_wait()
        loop = self.loop
        if not loop:
            return wait_for_fd(fd, write, seconds, stop)
        if not CAN_POLL:  # Windows' default loop cannot watch a socket for us.
            return await self.offload(wait_for_fd, fd, write, seconds)
        # A quick server has answered after one turn of the loop, which costs far less than a watch.
        await sys.modules["asyncio"].sleep(0)
        if wait_for_fd(fd, write, 0):
            return True
        future = loop.create_future()
        watch = loop.add_writer if write else loop.add_reader
        forget = loop.remove_writer if write else loop.remove_reader
        watch(fd, _resume_task, future, True)
        try:
            return await self._suspend(future, seconds)
        finally:
            forget(fd)

    async def _suspend(self, future: asyncio.Future[bool], seconds: float) -> bool:
        self._suspended = future
        timer = future.get_loop().call_later(seconds, _resume_task, future)
        try:
            return not self._bell.acquire(False) and await future
        finally:
            self._suspended = None
            timer.cancel()

    async def offload(self, work: Callable[..., Returned], *arguments: Any) -> Returned:
        """Run something that blocks, without blocking the loop."""
        if not self.loop:
            return work(*arguments)
        future = self.threads.submit(work, *arguments)
        future.add_done_callback(self.wake)
        while not future.done():
            await self.pause()
        return future.result()


class SharedWork:
    """Work that one caller does for all, such as connecting. The others wait for their turn."""

    not_before = 0.0  # the end of a pause after a failure
    _failure: MCPError | None = None

    def __init__(self) -> None:
        self.lock = threading.Lock()

    @contextlib.asynccontextmanager
    async def turn(self, waiter: Waiter, for_all: bool = True) -> AsyncIterator[None]:
        """If the work fails, so do those who waited for it. A time-out is the caller's alone."""
        earlier = self._failure
        start = min(self.not_before, time.monotonic() + waiter.timeout / 2)
        # Threads and tasks share the lock, and it is seldom wanted, so they poll it.
        while True:
            if waiter.threads.closed.is_set():
                raise closed_error()
            if self._failure and self._failure is not earlier:
                raise copied_error(self._failure)
            if time.monotonic() >= start and self.lock.acquire(False):
                break
            if waiter.threads.held:  # The work may be waiting for a login.
                waiter.renew()
            await waiter.pause(0.01)
        try:
            yield
        except MCPError as error:
            if for_all and error.code != REQUEST_TIMEOUT:
                self._failure = error
            raise
        finally:
            self.lock.release()
