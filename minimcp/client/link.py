"""The transport interface: what a link carries, what it can do, and whom it tells."""

from __future__ import annotations

from typing import Any, Callable, NamedTuple, Protocol

from ..core.jsonrpc import MCPError
from ..core.lifecycle import Revision
from ..wire.codec import JsonObject
from .settings import ClientSettings
from .threads import ClientThreads
from .waiting import Waiter


class ServerNotice(NamedTuple):
    """A notification, ready for the user's callback."""

    method: str
    callback: Callable[..., object]
    values: list[Any]


class ClientCall(Waiter):
    """One message to the server, and what has come back for it."""

    id: int | None = None  # Only a request has one.
    params: JsonObject = {}
    data = b""  # A stream with none is the legacy GET.
    headers = ""  # lines of its own, for HTTP
    revision: Revision | None = None
    reply: JsonObject | MCPError | None = None
    on_progress: Callable[..., object] | None = None
    # Notices and the server's requests, if the caller runs their callbacks while it waits.
    inbox: list[ServerNotice | JsonObject] | None = None
    is_stream = False  # It stays open, and carries notices.
    sent = False
    refused = False  # The server never ran it, so it may be sent again on a new link.

    def settle(self, reply: JsonObject | MCPError) -> None:
        self.reply = self.reply or reply
        self.wake()

    def opened(self, params: JsonObject) -> None:
        """The server has accepted this stream."""


class LinkOwner(Protocol):
    """All that a link knows of the client."""

    settings: ClientSettings
    threads: ClientThreads
    revision: Revision | None  # once the handshake is over
    modern: bool

    def receive(self, data: bytes, carrier: ClientCall | None = None) -> None:
        """Take one message, on any thread. `carrier` owns the stream that it came on."""

    def trace(self, direction: str, data: bytes) -> None:
        """Show the user bytes that `receive` does not get."""

    def retire(self, error: MCPError | None = None) -> None:
        """The link can carry no new call."""

    def close(self, error: MCPError) -> None:
        """The link can carry nothing more."""


class Link:
    """A way to a server. A link that has failed stays so, and the client makes a new one."""

    patience = 1.0  # how long the probe of the server's era waits
    shared = True  # All replies come on one channel, not each on its request's own stream.
    stderr = b""

    async def open(self, waiter: Waiter) -> None:
        """Get ready to send."""

    def post(self, data: bytes, call: ClientCall | None = None) -> None:
        """Send a message without waiting."""
        raise NotImplementedError

    async def send(self, call: ClientCall) -> None:
        call.sent = True  # first, as another thread may read the server's question at once
        self.post(call.data, call)

    async def wait(self, call: ClientCall) -> None:
        """Wait for something to come for this call. It may return early."""
        await call.pause()

    def release(self, call: ClientCall) -> bool:
        """The call is over. True if the server can no longer be working on it."""
        return False

    def close(self) -> None:
        """Free what it holds. This blocks, perhaps for a few seconds."""
