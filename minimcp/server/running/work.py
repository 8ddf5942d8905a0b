"""What the scheduler knows of a request, and of the code that is to run for it."""

from __future__ import annotations

import collections
import contextvars
from typing import TYPE_CHECKING, Any, Callable, Generic, Literal, TypeVar

from ...base.codes import SERVER_BUSY
from ...base.variables import own_variables
from ...core.jsonrpc import MCPError

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop, Task

    from .readers import Reader

# What the thread that brings a request can do, which is all that a transport tells the scheduler.
#   "pipe": It is a Reader, so it can run a quick job. When there is no room, it can wait.
#   "sockets": It is a Reader too, but of many clients, so it cannot wait.
#   "caller": It waits for the reply anyway, so it runs every `def` job.
#   "handoff": It belongs to the program or a web server, and runs none.
TransportMode = Literal["pipe", "sockets", "caller", "handoff"]
LaneName = Literal["threads", "tasks", "guards", "offloaded"]

JOB_OVERHEAD = 2048  # bytes that a job holds, besides its message


def busy_error(cause: object) -> MCPError:
    return MCPError(SERVER_BUSY, f"The server is busy ({cause}); try again later")


class Work:
    """A request."""

    data = b""  # the message as it came
    mode: TransportMode = "handoff"
    loop: AbstractEventLoop | None = None  # the host's, if async handlers are to run there
    variables = contextvars.Context()  # Each of its jobs gets a copy.
    cancelled = False
    job: Job | None = None  # the latest, until it ends
    # If a handler has made this request of its own server: how many handlers wait for it, and
    # whether one of them blocks our event loop or the pump meanwhile.
    depth = 0
    blocks_loop = False
    blocks_pump = False

    def fail(self, error: BaseException) -> None:
        raise NotImplementedError


SomeWork = TypeVar("SomeWork", bound=Work)


class Step(Generic[SomeWork]):
    """A piece of users' code that requests pass through, and what is done with its outcome."""

    lane: LaneName = "guards"
    slow = True  # until it has been seen to be quick

    def succeeded(self, work: SomeWork, value: Any) -> None:
        raise NotImplementedError

    def failed(self, work: SomeWork, error: BaseException) -> None:
        work.fail(error)


class Job:
    """One run of a step for a request."""

    def __init__(
        self, step: Step[Any], work: Work, function: Callable[[], Any], lane: Lane, is_async: bool
    ) -> None:
        self.step = step
        self.work = work
        self.function = function
        self.lane = lane
        self.is_async = is_async
        self.size = len(work.data) + JOB_OVERHEAD
        self.variables = own_variables(work.variables)
        self.reader: Reader | None = None  # the one that runs it, if any
        self.task: Task[None] | None = None
        self.waits = 0  # for how many answers of the client; it has no place meanwhile


class Lane:
    """So many places for jobs to run in, and a queue for them."""

    def __init__(self, places: int, max_queued: float) -> None:
        self.places = places
        self.max_queued = max_queued
        self.running: set[Job] = set()
        self.queue: collections.OrderedDict[Job, None] = collections.OrderedDict()
        self.held = 0  # bytes, of every job that has not ended
        self.moved = 0.0  # when a job last came or ended
