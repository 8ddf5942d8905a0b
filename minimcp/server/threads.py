"""The threads of a server. All of them sleep without a time-out while there is nothing to do."""

from __future__ import annotations

import _queue
import _thread
import sys
import time

from ..base.codes import SERVER_BUSY
from ..base.pool import MAX_IDLE_THREADS
from ..core.jsonrpc import MCPError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

    from .call import Call

MAX_QUEUED_BYTES = 256 * 1024 * 1024
# A job that holds the reader for one whole tick loses it.
STANDBY_TICK = 0.003
# Seconds past which handing a job to another thread costs little beside the job itself.
SLOW_JOB = 0.00025


def busy_error(cause: object) -> MCPError:
    return MCPError(SERVER_BUSY, f"The server is busy ({cause}); try again later")


def log_exception(error: BaseException) -> None:
    """The traceback, on stderr. It loads no module, and passes by the host program's hook."""
    sys.__excepthook__(type(error), error, error.__traceback__)


class Bell:
    """A wake-up that is kept until someone waits.

    It serves for waits with a time-out, since SimpleQueue.get can miss a short one and block.
    """

    def __init__(self) -> None:
        self._silent = _thread.allocate_lock()
        self._silent.acquire()

    def ring(self) -> None:
        try:
            self._silent.release()
        except RuntimeError:
            pass  # It is ringing already.

    def wait(self, timeout: float | None) -> None:
        self._silent.acquire(timeout=-1 if timeout is None else timeout)


class Workers:
    """Runs functions on daemon threads, and keeps idle threads for the next ones."""

    def __init__(self) -> None:
        self._idle: list[Any] = []  # the inbox of each idle thread
        self._closed = False

    def spawn(self, function: Callable[..., object], *arguments: Any) -> None:
        """Raises RuntimeError if the system has no thread to give."""
        try:
            inbox = self._idle.pop()
        except IndexError:
            import threading

            inbox = _queue.SimpleQueue()
            threading.Thread(target=self._work, args=(inbox,), name="minimcp", daemon=True).start()
        inbox.put((function, arguments))

    def _work(self, inbox: Any) -> None:
        while task := inbox.get():
            task[0](*task[1])
            del task  # It may hold a large message.
            if len(self._idle) >= MAX_IDLE_THREADS:
                return
            self._idle.append(inbox)
            if self._closed:
                self.close()

    def close(self) -> None:
        """End the idle threads now, and the others when they are done."""
        self._closed = True
        try:
            while True:
                self._idle.pop().put(None)
        except IndexError:
            pass


class Job:
    """Users' code, which may block. It counts as slow until it has been seen to be quick."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.slow = True

    def run(self, call: Any) -> None:
        started = time.perf_counter()
        self.function(call)
        self.slow = time.perf_counter() - started > SLOW_JOB


class Lane:
    """Lets `limit` jobs run at once and `backlog` more wait. It refuses the rest."""

    def __init__(self, limit: int, backlog: int, start: Callable[..., object]) -> None:
        self.limit = limit
        self.backlog = backlog
        self.start = start  # start(work, job, call) must see that release() follows
        self.active = 0
        self._queue: list[tuple[Job, Call]] = []
        self._queued_bytes = 0
        self._lock = _thread.allocate_lock()

    def run(self, job: Job, call: Any, reader: Reader | None) -> None:
        """Run a quick job here if this thread is the reader, and any other job elsewhere."""
        if reader and not job.slow and self.active < self.limit:
            if reader.owner == (thread := _thread.get_ident()):
                return reader.run((thread, self, job), call)
        with self._lock:
            if self.active < self.limit:
                self.active += 1
            elif len(self._queue) < self.backlog and self._queued_bytes < MAX_QUEUED_BYTES:
                self._queued_bytes += len(call.data)
                return self._queue.append((job, call))
            else:
                raise busy_error("max_queued")
        if not self._launch(job, call):
            self.release()

    def _launch(self, job: Job, call: Call) -> bool:
        try:
            self.start(self._work, job, call)
        except (RuntimeError, OSError) as error:  # no thread, or no descriptor for the loop
            call.fail(busy_error(error))
            return False
        return True

    def _work(self, job: Job, call: Call) -> None:
        try:
            job.run(call)
        finally:
            self.release()

    def occupy(self) -> None:
        """Count a job that is running already."""
        with self._lock:
            self.active += 1

    def release(self) -> None:
        """Give up a place, to the next job if one waits."""
        while True:
            with self._lock:
                if self.active > self.limit or not self._queue:
                    self.active -= 1
                    return
                job, call = self._queue.pop(0)
                self._queued_bytes -= len(call.data)
            if self._launch(job, call):
                return


class Reader:
    """Calls `step` in a loop, on whichever thread owns the reading.

    Handing a call to another thread costs more than the rest of the protocol, so the owner runs
    quick jobs itself. If one turns out to be slow, a standby thread gives the reading to a new
    owner. `step` must therefore touch none of the transport's state after a job, and keep what
    it has read but not yet served where the next owner finds it.
    """

    def __init__(self, workers: Workers, step: Callable[[], bool]) -> None:
        self.owner: int | None = None
        self._workers = workers
        self._step = step  # returns False at the end
        # The jobs under way, the innermost last. Whoever removes one decides its fate.
        self._busy: list[tuple[int, Lane, Job]] = []
        self._taken: set[tuple[int, Lane, Job]] = set()  # those that now have a place in a lane
        self._jobs = 0
        self._watching = False
        self._alarm: Any = _queue.SimpleQueue()
        self._takeover = _thread.allocate_lock()

    def start(self) -> None:
        self._workers.spawn(self._read)
        self._workers.spawn(self._stand_by)

    def close(self) -> None:
        self._alarm.put(False)

    def _read(self) -> None:
        me = self.owner = _thread.get_ident()
        while self.owner == me:
            try:
                if not self._step():
                    self.owner = None
            except (
                Exception,
                KeyboardInterrupt,
            ) as error:  # One message's trouble must not end the reading.
                log_exception(error)

    def run(self, entry: tuple[int, Lane, Job], call: Any) -> None:
        self._jobs += 1
        self._busy.append(entry)
        if not self._watching:
            self._watching = True
            self._alarm.put(True)
        try:
            entry[2].run(call)
        finally:
            try:
                self._busy.remove(entry)
            except ValueError:
                with self._takeover:  # Wait until it is settled: it may yet fail.
                    if entry in self._busy:
                        self._busy.remove(entry)
                    elif entry in self._taken:
                        self._taken.remove(entry)
                        entry[1].release()

    def _stand_by(self) -> None:
        while self._alarm.get():
            while self._watching or self._busy:
                jobs = self._jobs
                time.sleep(STANDBY_TICK)
                if self._jobs == jobs:
                    self._watching = False
                    self._take_over()

    def _take_over(self) -> None:
        with self._takeover:
            try:
                thread, lane, job = entry = self._busy.pop()
            except IndexError:
                return
            if thread != self.owner:
                return  # It surrounds a job for which that thread has lost the reading already.
            job.slow, self.owner = True, None
            lane.occupy()
            try:
                self._workers.spawn(self._read)
                self._taken.add(entry)
            except RuntimeError:  # With no thread to be had, the owner stays.
                self.owner = thread
                self._busy.append(entry)
                lane.release()


class Timers:
    """Calls functions later, all on one thread, so they must not block."""

    def __init__(self, workers: Workers) -> None:
        self._workers = workers
        self._due: dict[object, tuple[float, Callable[[], object]]] = {}
        self._next: float | None = None  # when the thread wakes; None while there is no thread
        self._alarm = Bell()
        self._lock = _thread.allocate_lock()

    def set(self, key: object, delay: float, function: Callable[[], object]) -> None:
        """Replaces the timer that has this key."""
        when = time.monotonic() + delay
        with self._lock:
            self._due[key] = when, function
            if self._next is not None and self._next <= when:
                return
            try:
                self._workers.spawn(self._run) if self._next is None else self._alarm.ring()
                self._next = when
            except RuntimeError:
                pass  # No thread now. The next timer tries again, for this one too.

    def cancel(self, key: object) -> None:
        with self._lock:
            self._due.pop(key, None)

    def close(self) -> None:
        with self._lock:
            self._due.clear()
        self._alarm.ring()

    def _run(self) -> None:
        while (wait := self._fire()) is not None:
            self._alarm.wait(min(max(wait, 0.005), 86400))

    def _fire(self) -> float | None:
        """Call what is due, and return the time until the next timer."""
        now = time.monotonic()
        with self._lock:
            keys = [key for key, (when, _) in self._due.items() if when <= now]
            functions = [self._due.pop(key)[1] for key in keys]
        for function in functions:
            try:
                function()
            except Exception as error:
                log_exception(error)
        with self._lock:
            self._next = min((when for when, _ in self._due.values()), default=None)
            return None if self._next is None else self._next - time.monotonic()
