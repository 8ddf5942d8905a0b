"""The only part of the client that knows whether it blocks or runs on an event loop.

Everything else is written once, as coroutines that wait through a `Waiter`. Given a loop, a
Waiter suspends the task. Given none, it blocks the thread, so the coroutine never suspends and
`run_blocking` finishes it in one step.
"""

from __future__ import annotations

import _thread
import math
import os
import select
import sys
import threading
import time

from ..base.codes import BAD_USAGE, CONNECTION_FAILED, HTTP_ERROR, REQUEST_TIMEOUT
from ..core.jsonrpc import MCPError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Coroutine
    from typing import Any, Callable, TypeVar

    Outcome = TypeVar("Outcome")

# Progress renews a time-out, but only up to this many times its length in all
# (basic/patterns/cancellation, "Timeouts").
MAX_RENEWALS = 60

# Windows can wait for sockets but not for pipes, and Ctrl-C does not interrupt its waits.
CAN_POLL = os.name == "posix"


def run_blocking(steps: Coroutine[Any, Any, Outcome]) -> Outcome:
    try:
        steps.send(None)
    except StopIteration as finished:
        return finished.value  # type: ignore[no-any-return]
    raise RuntimeError("a blocking call tried to suspend")


def start_daemon(work: Callable[[], object]) -> threading.Thread:
    thread = threading.Thread(target=work, name="minimcp-client", daemon=True)
    try:
        thread.start()
    except RuntimeError as error:
        raise MCPError(CONNECTION_FAILED, f"The client needs a thread: {error}") from None
    return thread


def wait_for_fd(fd: int, write: bool, seconds: float | None, stop: int | None = None) -> bool:
    """Block until `fd` is ready (True), or else `stop` is readable or the time is up."""
    if sys.platform == "win32":
        return any(select.select([] if write else [fd], [fd] if write else [], [fd], seconds))
    poller = select.poll()  # select() fails on descriptors past 1023
    poller.register(fd, select.POLLOUT if write else select.POLLIN)
    if stop is not None:
        poller.register(stop, select.POLLIN)
    events = poller.poll(None if seconds is None else seconds * 1000)
    return len(events) == 2 or (len(events) == 1 and events[0][0] == fd)


def _settle_future(future: Any, value: bool) -> None:
    if not future.done():
        future.set_result(value)


def closed_error() -> MCPError:
    return MCPError(BAD_USAGE, "The client is closed")


def ended_error() -> MCPError:
    return MCPError(CONNECTION_FAILED, "The session has ended")


def http_status(error: BaseException) -> int:
    """The status of an HTTP refusal, and 0 for any other error."""
    return error.data["status"] if isinstance(error, MCPError) and error.code == HTTP_ERROR else 0


class Waiter:
    """One job's deadline and its ways to wait. Any thread may wake it or abort it."""

    error: MCPError | None = None
    _future: Any = None

    def __init__(self, what: str, timeout: float, loop: Any) -> None:
        self.what = what
        self.timeout = timeout
        self.loop = loop
        self.deadline = time.monotonic() + timeout
        self._last_moment = self.deadline + timeout * (MAX_RENEWALS - 1)
        self._holds: list[float] = []
        self._bell = _thread.allocate_lock()  # Unlocked means rung.
        self._bell.acquire()

    def renew(self) -> None:
        self.deadline = min(time.monotonic() + self.timeout, self._last_moment)

    def hold(self) -> None:
        """Stop the clock until `resume`, because a person is being asked."""
        self._holds.append(time.monotonic())

    def resume(self) -> None:
        self._last_moment += time.monotonic() - self._holds[-1]
        self.renew()
        self._holds.pop()

    def left(self) -> float:
        """How long the next wait may last. Raises once the job is aborted or out of time."""
        if self.error:
            raise MCPError(*self.error.args)  # a copy, since many threads may raise it
        seconds = self.timeout if self._holds else self.deadline - time.monotonic()
        if seconds <= 0:
            spent = self.timeout * (MAX_RENEWALS if self.deadline == self._last_moment else 1)
            raise MCPError(REQUEST_TIMEOUT, f"{self.what} timed out after {spent:g} s")
        return min(seconds, 1e6 if CAN_POLL or seconds == math.inf else 0.5)

    def wake(self) -> None:
        try:
            self._bell.release()
            if (future := self._future) is not None:
                self.loop.call_soon_threadsafe(_settle_future, future, False)
        except RuntimeError:
            pass  # It has rung already, or the loop is closed.

    def abort(self, error: MCPError) -> None:
        self.error = self.error or error
        self.wake()

    async def pause(self, most: float = math.inf) -> None:
        """Wait to be woken. It may return early, so callers loop."""
        if self.loop is None:
            self._bell.acquire(timeout=min(most, self.left()))
        else:
            await self._suspend(self.loop.create_future(), min(most, self.left()))

    async def sleep(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        while (seconds := end - time.monotonic()) > 0:
            await self.pause(seconds)

    async def ready(self, fd: int, write: bool = False, stop: int | None = None) -> bool:
        """Wait until `fd` is ready (True). It may return early, so callers loop."""
        seconds, loop = self.left(), self.loop
        if loop is None:
            return wait_for_fd(fd, write, seconds, stop)
        if not CAN_POLL:  # Windows' default loop cannot watch a socket for us.
            return await self.offload(lambda: wait_for_fd(fd, write, seconds))
        # A quick server has answered after one turn of the loop, which costs far less than a watch.
        await sys.modules["asyncio"].sleep(0)
        if wait_for_fd(fd, write, 0):
            return True
        future = loop.create_future()
        (loop.add_writer if write else loop.add_reader)(fd, _settle_future, future, True)
        try:
            return await self._suspend(future, seconds)
        finally:
            (loop.remove_writer if write else loop.remove_reader)(fd)

    async def _suspend(self, future: Any, seconds: float) -> bool:
        self._future = future
        timer = self.loop.call_later(seconds, _settle_future, future, False)
        try:
            return not self._bell.acquire(False) and await future
        finally:
            self._future = None
            timer.cancel()

    async def offload(self, work: Callable[[], Outcome]) -> Outcome:
        """Run something that blocks, without blocking the loop."""
        if self.loop is None:
            return work()
        outcome: list[Any] = []

        def run() -> None:
            try:
                outcome.append((work(), None))
            except BaseException as error:
                outcome.append((None, error))
            self.wake()

        thread = start_daemon(run)
        while not outcome:
            await self.pause()
        thread.join()
        value, error = outcome.pop()
        if error:
            raise error
        return value  # type: ignore[no-any-return]
