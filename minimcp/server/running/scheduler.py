"""The one place that decides where users' code runs: this thread, a worker, the loop or the pump.

It counts places and bytes, and takes both back however a job ends.
"""

from __future__ import annotations

import contextlib
import contextvars
import functools
import math
import os
import sys
import threading
import time
import types
from typing import TYPE_CHECKING, Any, Callable

from ...base.pool import Pool
from ...core.jsonrpc import INTERNAL_ERROR, MCPError
from ...mini.process import on_main_thread
from ...wire.codec import MAX_MESSAGE_SIZE
from .pump import Pump
from .readers import Readers
from .timers import Timers
from .work import JOB_OVERHEAD, Job, Lane, LaneName, SomeWork, Step, Work, busy_error

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

    from .loop import LoopThread

MAX_TASKS = 1024
MAX_DEPTH = 16  # handlers that wait for one another, each having called its own server
SLOW_JOB = 0.00025  # seconds past which handing a job over costs little beside the job itself
MAX_PAUSE = 2  # seconds for which a pipe waits for room while no job ends
_NO_ROOM = "open calls hold too many bytes"


class Limits(types.SimpleNamespace):
    serial: bool
    max_threads: int
    max_queued: int
    max_message_size: int


class Scheduler:
    def __init__(self, limits: Limits) -> None:
        self.jobs: set[Job] = set()  # all that have not ended
        self.pool = Pool()
        self.timers = Timers(self.pool)
        self.pump = Pump(self.pool)
        self._lock = threading.Lock()
        self.readers = Readers(self.pool, self._lock)
        self.serial_lane = Lane(1, limits.max_queued) if limits.serial else None
        self._limits = limits
        # Each depth has lanes of its own, so no job waits for the place of one that waits for it.
        self._lanes = {0: self._new_lanes(limits.max_queued)}
        largest = max(limits.max_message_size, MAX_MESSAGE_SIZE)
        self.max_held = 2 * (largest + JOB_OVERHEAD)  # bytes in a lane
        self._process = os.getpid()
        self._own_loop: LoopThread | None = None
        self._starting_loop = threading.Lock()
        # The job of the handler whose code is running, so that we know when it calls us.
        self.current: contextvars.ContextVar[Job | None] = contextvars.ContextVar("minimcp.job")

    def _new_lanes(self, max_queued: float) -> dict[LaneName, Lane]:
        limits = self._limits
        return {
            "threads": self.serial_lane or Lane(limits.max_threads, max_queued),
            "tasks": Lane(MAX_TASKS, max_queued),
            # Middleware and token checks have a lane of their own, so slow tools delay no ping.
            "guards": Lane(limits.max_threads, max_queued),
            "offloaded": Lane(limits.max_threads, math.inf),  # asyncio.to_thread
        }

    def submit(
        self,
        step: Step[SomeWork],
        work: SomeWork,
        function: Callable[[], Any],
        awaited: bool = False,
    ) -> None:
        """Run `function`, now or later, and give its outcome to the step. Or raise MCPError."""
        name = "tasks" if awaited and step.lane == "threads" else step.lane
        lane = self._lanes[work.depth][name]
        job = Job(step, work, function, lane, awaited or name == "tasks")
        if work.depth:
            self._refuse_deadlock(job)
        if lane.held + job.size > self.max_held and name != "offloaded":
            self._wait_for_room(job)
        is_quick = not (job.is_async or step.slow or lane is self.serial_lane)
        reader = None
        if is_quick and work.mode in ("pipe", "sockets"):
            reader = self.readers.get(threading.get_ident())
        with self._lock:
            if reader and not reader.over and len(lane.running) < lane.places:
                runs_on = "reader"
                lane.running.add(job)
                job.reader = reader
                reader.steps.append(step)
                reader.jobs_begun += 1
                if not reader.watched:
                    self.readers.watch(reader)
            elif work.mode == "caller" and not job.is_async:
                runs_on = "caller"  # It brings its own thread, so it takes no place.
            else:
                runs_on = "another"
                self._enqueue(job)
            lane.held += job.size
            self.jobs.add(job)
            work.job = job
        if runs_on == "another":
            self._start_queued(lane)
        elif lane is self.serial_lane:
            self.pump.run_alone(functools.partial(job.variables.run, self._run, job))
        else:
            job.variables.run(self._run, job)

    def _refuse_deadlock(self, job: Job) -> None:
        work = job.work
        blocked = False
        if job.is_async:
            blocked = work.blocks_loop and work.loop is None
        elif job.lane is self.serial_lane and self.pump.running_on != threading.get_ident():
            # The handler that has the pump may itself be waiting for the loop.
            blocked = work.blocks_pump or work.blocks_loop and self.pump.running_on is not None
        if blocked:
            reason = "The handler that made this request blocks the thread that it needs"
            raise MCPError(INTERNAL_ERROR, reason)

    def _wait_for_room(self, job: Job) -> None:
        lane = job.lane
        may_wait = job.work.mode == "pipe" and self.running_loop() is None
        while lane.held + job.size > self.max_held:
            if not (may_wait and time.monotonic() < lane.moved + MAX_PAUSE):
                raise busy_error(_NO_ROOM)
            time.sleep(0.002)

    def require_room(self, size: int) -> None:
        """For transports to call before they parse a large message."""
        lanes = self._lanes[0]
        held = max(lanes["threads"].held, lanes["tasks"].held)
        if held + size > self.max_held:
            raise busy_error(_NO_ROOM)

    def _enqueue(self, job: Job) -> None:
        lane = job.lane
        full = len(lane.running) + len(lane.queue) >= lane.places + lane.max_queued
        # A pipe has one client, which crowds out nobody but itself.
        if full and job.work.mode != "pipe":
            raise busy_error("max_queued")
        lane.queue[job] = None
        lane.moved = time.monotonic()

    def _start_queued(self, lane: Lane) -> None:
        while lane.queue:
            with self._lock:
                if not lane.queue or len(lane.running) >= lane.places:
                    return
                job, _ = lane.queue.popitem(last=False)
                lane.running.add(job)
            self._start(job)

    def _start(self, job: Job) -> None:
        try:
            if job.is_async:
                loop = job.work.loop or self.own_loop()
                loop.call_soon_threadsafe(
                    lambda: loop.create_task(self._run_async(job)), context=job.variables
                )
            elif job.lane is self.serial_lane:
                self.pump.post(functools.partial(job.variables.run, self._run, job))
            else:
                self.pool.spawn(functools.partial(job.variables.run, self._run, job))
        except (RuntimeError, OSError) as error:  # no thread, or no descriptor for the loop
            self._release(job)
            job.step.failed(job.work, busy_error(error))

    def _run(self, job: Job) -> None:
        step, work = job.step, job.work
        try:
            if work.cancelled:
                return
            if step.lane != "offloaded":  # That belongs to the handler that began it.
                self.current.set(job)
            started = time.perf_counter()
            try:
                value = job.function()
            finally:
                step.slow = time.perf_counter() - started > SLOW_JOB
                self.current.set(None)
            if hasattr(value, "__await__") and step.lane != "offloaded":  # behind a plain wrapper
                work.variables = contextvars.copy_context()
                self.submit(step, work, lambda: value, awaited=True)
            else:
                step.succeeded(work, value)
        except BaseException as error:  # sys.exit() in a tool must not end the server.
            if os.getpid() != self._process:  # The tool's own fork is ending, and has no jobs.
                self._lock = threading.Lock()
                job.lane.queue.clear()
                raise
            if isinstance(error, KeyboardInterrupt) and on_main_thread():
                step.failed(work, busy_error("it was interrupted"))
                raise
            step.failed(work, error)
        finally:
            self._release(job)
            if job.lane.queue:
                self._start_queued(job.lane)

    async def _run_async(self, job: Job) -> None:
        import asyncio

        # Set from inside, since a task that is cancelled before its first step never runs.
        job.task = asyncio.current_task()
        try:
            if job.work.cancelled:
                return
            self.current.set(job)
            try:
                value = await job.function()
            finally:
                self.current.set(None)
            job.step.succeeded(job.work, value)
        except BaseException as error:
            job.step.failed(job.work, error)
        finally:
            job.task = None
            self._release(job)
            self._start_queued(job.lane)

    def _release(self, job: Job) -> None:
        with self._lock:
            self.jobs.remove(job)
            job.lane.running.discard(job)
            job.lane.held -= job.size
            job.lane.moved = time.monotonic()
            if job.reader:  # Under the lock, its turn is either over already or goes on.
                job.reader.steps.pop()
            if job.work.job is job:
                job.work.job = None

    def cancel(self, work: Work) -> None:
        """Take its job out of the queue, or cancel its task. A `def` job has to look for itself."""
        work.cancelled = True
        job = work.job
        if job is None:
            return
        with self._lock:
            queued = job in job.lane.queue
            job.lane.queue.pop(job, None)
        if queued:
            self._release(job)
        elif task := job.task:
            with contextlib.suppress(RuntimeError):  # The loop has closed.
                task.get_loop().call_soon_threadsafe(task.cancel)

    def pause(self, job: Job) -> Callable[..., None]:
        """Lend a job's place while it waits for the client, until the result is called."""

        def resume(*outcome: object) -> None:
            with self._lock:
                job.waits -= 1
                if not job.waits and job in self.jobs:
                    job.lane.running.add(job)

        with self._lock:
            job.waits += 1
            job.lane.running.discard(job)
        self._start_queued(job.lane)
        return resume

    def nest(self, work: Work, parent: Job) -> None:
        """Note that a handler has made this request of its own server."""
        if parent.work.depth == MAX_DEPTH:
            raise MCPError(INTERNAL_ERROR, f"Handlers have called one another {MAX_DEPTH} deep")
        work.depth = parent.work.depth + 1
        if work.depth not in self._lanes:  # What a handler asks for never finds a queue full.
            self._lanes.setdefault(work.depth, self._new_lanes(math.inf))
        work.blocks_pump = parent.work.blocks_pump or parent.lane is self.serial_lane
        if self.pump.running_on == threading.get_ident():
            work.mode = "caller"
        blocks_loop = work.loop is None and self.on_own_loop()
        work.blocks_loop = blocks_loop or parent.work.blocks_loop

    def _offload(self, step: Step[SomeWork], work: SomeWork, function: Callable[[], Any]) -> None:
        if parent := self.current.get(None):
            work.depth = parent.work.depth
        self.submit(step, work, function)

    def own_loop(self) -> AbstractEventLoop:
        """Started on first use, since importing asyncio takes longer than all the rest."""
        with self._starting_loop:
            if self._own_loop is None:
                from .loop import LoopThread

                self._own_loop = LoopThread(self.pool, self._offload)
        return self._own_loop.loop

    def on_own_loop(self) -> bool:
        return self._own_loop is not None and self._own_loop.thread == threading.get_ident()

    def running_loop(self) -> AbstractEventLoop | None:
        """The event loop of this thread. There is none unless asyncio is loaded."""
        try:
            loop: AbstractEventLoop = sys.modules["asyncio"].get_running_loop()
        except (KeyError, AttributeError, RuntimeError):
            return None
        # Under gevent all our threads are one to asyncio, so each seems to run the loop.
        if self._own_loop and loop is self._own_loop.loop and not self.on_own_loop():
            return None
        return loop

    def close(self) -> None:
        if self._own_loop:
            self._own_loop.loop.call_soon_threadsafe(self._own_loop.loop.stop)
        self.pump.close()
        self.timers.close()
        self.pool.close()
