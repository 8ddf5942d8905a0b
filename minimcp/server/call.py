"""A request as a concurrent server sees it, and the channel that it came by."""

from __future__ import annotations

import contextlib
import contextvars
import threading
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Callable

from ..base.codes import REQUEST_CANCELLED
from ..core.dispatch import Core
from ..core.jsonrpc import MCPError
from ..core.lifecycle import META_CAPABILITIES, Session
from ..core.request import Finish, Request
from ..wire.codec import JsonObject, encode
from .running.scheduler import Scheduler
from .running.work import TransportMode, Work

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

    from .asking.dialogue import Dialogue
    from .tokens import AccessToken


def notification(method: str, params: JsonObject) -> bytes:
    return encode({"jsonrpc": "2.0", "method": method, "params": params})


def ignore(*anything: object) -> None:
    pass


def outer_first(calls: Iterable[Call]) -> list[Call]:
    """The order to cancel in, or a handler would see its own read fail before it is cancelled."""
    return sorted(calls, key=lambda call: call.depth)


class LiveSession(Session):
    """What the server keeps for one client. Of a modern one, that is its open calls alone."""

    log_level = "debug"
    ready = False  # It has sent notifications/initialized.
    # Why nothing can be kept for this client, if that is so. Raised by what needs to.
    unavailable: MCPError | None = None

    def __init__(self) -> None:
        self.calls: set[Call] = set()  # those whose reply is not yet written
        self.cancellable: dict[object, Call] = {}  # those that have not ended, by id


class Dialogues(dict[str, "Dialogue"]):
    """The calls that await a client's answer, by token, and the server's settings for them."""

    def __init__(self, max_waiting: int, timeout: float, state_key: bytes) -> None:
        self.max_waiting = max_waiting
        self.timeout = timeout
        self.state_key = state_key
        self.creating = threading.Lock()


class Channel:
    """The way back to a client, and what its transport knows of it."""

    mode: TransportMode = "handoff"
    loop: AbstractEventLoop | None = None
    ordered = True  # Its messages come one after another.
    solo = False  # It carries one request and its reply, and nothing else meanwhile.
    headers: Mapping[str, str] = {}
    access_token: AccessToken | None = None
    caller: Sequence[str | None] | None = None  # who has authenticated

    def __init__(
        self,
        scheduler: Scheduler,
        session: LiveSession,
        variables: contextvars.Context,
        write: Callable[[bytes], object] = ignore,
    ) -> None:
        self.scheduler = scheduler
        self.session = session
        self.variables = variables  # what each of its requests starts from
        self._write = write

    @property
    def streams(self) -> bool:
        """Whether it carries more than replies."""
        return not self.solo

    def send(self, message: bytes) -> None:
        """Send a message that is not a reply."""
        self._write(message)

    def authorize(
        self, call: Call, scopes: Sequence[str], mirrored: dict[str, tuple[str, ...]]
    ) -> None:
        """Where HTTP may refuse a call, once the tool is known."""


class Call(Request, Work):
    """A request that can be cancelled, and answered from any thread."""

    session: LiveSession
    arguments: JsonObject
    dialogue: Dialogue | None = None  # once its handler has asked the client something
    input_responses: JsonObject | None = None
    request_state: Any = None
    rounds = 0
    error: BaseException | None = None
    open = True

    def __init__(
        self, core: Core, channel: Channel, message: JsonObject, data: bytes, finish: Finish
    ) -> None:
        # The reply goes to `end`, which gives it to the transport's `finish`.
        Request.__init__(self, message, channel.session, self.end, core.stamp)
        self.core = core
        self.channel = channel
        self.data = data
        self.mode = channel.mode
        self.loop = channel.loop
        self.variables = channel.variables
        self._unfinished = [finish]  # Taking it out is one step, so only one thread can.
        self._end_hooks: list[Callable[[], object]] = []
        self.session.calls.add(self)
        self.session.cancellable[self.id] = self

    @property
    def capabilities(self) -> JsonObject:
        return self.meta[META_CAPABILITIES] if self.revision.modern else self.session.capabilities

    def keep_private(self) -> None:
        """What depends on the caller must not be shared (server/utilities/caching)."""
        self.caching = self.caching | {"cacheScope": "private"}

    def fail(self, error: BaseException) -> None:
        self.core.fail(self, error)

    def end(self, reply: bytes | None, error: BaseException | None) -> None:
        """Only the first ending counts, so a cancellation may race with the reply."""
        try:
            finish = self._unfinished.pop()
        except IndexError:
            return
        self.finish = ignore  # It referred to this call, which need not wait for the collector.
        self.error = error
        self.open = False
        self.session.cancellable.pop(self.id, None)
        try:
            if self._end_hooks:
                self._run_end_hooks()
            finish(reply, error)
        finally:
            self.session.calls.remove(self)

    def when_ended(self, hook: Callable[[], object]) -> None:
        """Hooks run once, the latest first, just before the reply is written."""
        self._end_hooks.append(hook)
        if not self.open:
            self._run_end_hooks()

    def _run_end_hooks(self) -> None:
        with contextlib.suppress(IndexError):  # Two threads may be doing this.
            while True:
                self._end_hooks.pop()()

    def cancel(self, error: MCPError | None = None) -> None:
        """End it early: with an error, or with no reply (basic/patterns/cancellation)."""
        if not self.open:
            return
        self.channel.scheduler.cancel(self)
        if error:
            self.fail(error)
        else:
            self.end(None, MCPError(REQUEST_CANCELLED, "Cancelled"))
        if self.dialogue:
            self.dialogue.abandon()
