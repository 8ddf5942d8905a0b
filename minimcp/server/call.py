"""A request as a concurrent server sees it, and the channel that it came by."""

from __future__ import annotations

from ..base.codes import REQUEST_CANCELLED
from ..core.jsonrpc import MCPError, Request
from ..core.lifecycle import META_CAPABILITIES, Session
from ..wire.codec import encode
from .variables import own_variables

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

    from ..core.lifecycle import Revision
    from .engine import Engine
    from .threads import Lane, Reader


def notification(method: str, params: dict[str, Any]) -> bytes:
    return encode({"jsonrpc": "2.0", "method": method, "params": params})


class LiveSession(Session):
    """What the server keeps for one legacy client."""

    log_level = "debug"
    ready = False  # It has sent notifications/initialized.
    # Why nothing can be kept for this client, if that is so. Raised by what needs to.
    unavailable: MCPError | None = None


class Channel:
    """The way back to a client, and what its transport knows of it."""

    reader: Reader | None = None
    loop: Any = None  # the host's event loop, under ASGI
    variables: Any  # the context variables that each of its requests starts from
    blocking = False  # The thread that brought the request waits for its reply, and can run it.
    ordered = True  # Its messages come one after another.
    solo = False  # No other request can come meanwhile, as with handle().
    streams = True  # It carries more than replies.
    headers: dict[str, str] = {}
    access_token: Any = None
    caller: Any = None  # who has authenticated, as a JSON value

    def __init__(self, send: Callable[[bytes], object]) -> None:
        self.session = LiveSession()
        self.running: set[Call] = set()  # the requests that have no reply yet
        self._send = send

    @property
    def revision(self) -> Revision | None:
        return self.session.revision

    def send(self, message: bytes) -> None:
        """Send a message that is not a reply."""
        self._send(message)

    def admit(self, message: dict[str, Any]) -> None:
        """Where a transport may refuse a message, by raising MCPError."""

    def authorize(self, call: Call, handler: Any) -> None:
        """The same, once the handler is known, if it has scopes or mirrored parameters."""


class Call(Request):
    """A request that can be cancelled, and answered from any thread."""

    core: Engine
    session: LiveSession
    arguments: dict[str, Any]
    lane: Lane | None = None
    task: Any = None
    input_responses: dict[str, Any] | None = None
    request_state: Any = None
    rounds = 0
    error: BaseException | None = None
    on_cancel: tuple[Callable[[], object], ...] = ()

    def __init__(self, core: Engine, message: Any, data: bytes, channel: Channel, finish: Any):
        Request.__init__(self, core, message, channel.session, finish)
        self.channel = channel
        self.data = data  # the message as it came
        # The context variables in which its handler runs.
        self.variables = own_variables(channel.variables)
        self.dialogue: Any = None  # set once its handler asks the client something
        self.cancelled = False
        self.on_end: tuple[Callable[[], object], ...] = ()

    @property
    def open(self) -> bool:
        return self in self.channel.running

    @property
    def capabilities(self) -> dict[str, Any]:
        return self.meta[META_CAPABILITIES] if self.revision.modern else self.session.capabilities

    def answer(self, outcome: Any) -> None:
        """Reply with a result or an exception."""
        try:
            self.fail(outcome) if isinstance(outcome, BaseException) else self.reply(outcome)
        except Exception as error:  # It has no JSON form.
            self.fail(error)

    def fail(self, error: BaseException) -> None:
        try:
            super().fail(error)
        except Exception as worse:  # Its data has no JSON form.
            super().fail(TypeError(f"{type(error).__name__} cannot be sent: {worse}"))

    def end(self, reply: bytes | None, error: BaseException | None) -> None:
        """Only the first call counts, so a cancellation may race with the reply."""
        if error is not None:
            self.error = error
        try:
            self.channel.running.remove(self)
        except KeyError:
            return
        for hook in self.on_end:
            hook()
        self.finish(reply, error)

    def cancel(self, error: MCPError | None = None) -> None:
        """End it early: with an error, or with no reply (basic/patterns/cancellation)."""
        if self.open:
            self.cancelled = True
            self.fail(error) if error else self.end(None, MCPError(REQUEST_CANCELLED, "Cancelled"))
            self.abandon()

    def abandon(self) -> None:
        """Tell the handler that nobody waits for it."""
        self.cancelled = True
        for hook in self.on_cancel:
            hook()
