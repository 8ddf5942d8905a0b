"""A link to a running server: the calls in flight on it, and which of them a message is for."""

from __future__ import annotations

from ..core.jsonrpc import INVALID_REQUEST, PARSE_ERROR, MCPError
from ..wire.codec import encode, loads
from ..wire.lines import Oversized
from .waiting import BAD_REPLY, Waiter

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

    from ..core.lifecycle import Revision
    from .connecting import Connector

INBOX_SIZE = 10_000  # Notices past this, waiting for a slow callback, are dropped.


def object_at(holder: dict[str, Any], key: str) -> dict[str, Any]:
    """A member that should be an object; empty if the server sent anything else."""
    value = holder.get(key)
    return value if isinstance(value, dict) else {}


class ClientCall(Waiter):
    """One message to the server, and what has come back for it."""

    id: int | None = None
    data: bytes | None = None  # None asks for the legacy GET stream.
    revision: Revision | None = None
    reply: dict[str, Any] | MCPError | None = None
    on_progress: Callable[..., Any] | None = None
    hosts = False  # Its caller can run callbacks while it waits.
    sent = False
    refused = False  # The server never ran it, so it may be sent again on a new link.
    on_open: Callable[[dict[str, Any]], None] | None = None  # set on a stream of notices
    # HTTP only
    headers = ""
    connection: Any = None
    events: Any = None

    def __init__(self, what: str, timeout: float, loop: Any) -> None:
        super().__init__(what, timeout, loop)
        self.inbox: list[dict[str, Any]] = []

    def settle(self, reply: dict[str, Any] | MCPError) -> None:
        if self.reply is None:
            self.reply = reply
            self.wake()

    def abort(self, error: MCPError) -> None:
        super().abort(error)
        if (connection := self.connection) is not None:
            connection.interrupt()


class Link:
    """The base of the transports. A link that has failed stays so; the client makes a new one."""

    patience = 1.0  # how long the probe of the server's era waits
    shared = True  # All replies come on one channel, not each on its request's own stream.
    revision: Revision | None = None
    error: MCPError | None = None
    gone = False  # It takes no new calls.
    listener: ClientCall | None = None

    def __init__(self, client: Connector) -> None:
        self.client = client
        self.pending: dict[object, ClientCall] = {}

    async def open(self, timeout: float, loop: Any) -> None:
        """Get ready to send."""

    def write(self, data: bytes, call: ClientCall | None = None) -> None:
        raise NotImplementedError

    async def send(self, call: ClientCall) -> None:
        self.write(call.data or b"", call)

    async def pump(self, call: ClientCall) -> None:
        """Wait for something to come for this call. It may return early."""
        await call.pause()

    def release(self, call: ClientCall) -> None:
        """The call is over, with or without a reply."""

    def cancel(self, call: ClientCall) -> None:
        params = {"requestId": call.id}
        data = encode({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": params})
        self.client._traced(">", data)
        self.write(data)

    def fail(self, error: MCPError) -> None:
        self.error = self.error or error
        self.gone = True
        for call in [*self.pending.copy().values(), self.listener]:
            if call:
                call.abort(self.error)

    def close(self, error: MCPError) -> None:
        """Free all that the link holds. This may block for a few seconds."""
        self.fail(error)

    def receive(self, data: bytes | Oversized, carrier: ClientCall | None = None) -> None:
        """Take one message, on whichever thread read it. `carrier` owns the stream it came on."""
        if isinstance(data, Oversized) or len(data) > self.client._limit:
            return self._unreadable(data, f"over max_message_size ({self.client._limit} bytes)")
        try:
            parsed = loads(data)
        except ValueError as error:
            self.client._traced("!", data)
            return self._unreadable(data, f"not JSON: {error}")
        messages = parsed if type(parsed) is list and parsed else [parsed]  # 2025-03-26 batches
        for message in messages:
            if type(message) is not dict or "jsonrpc" not in message:
                return self.client._traced("!", data)
        self.client._traced("<", data)
        for message in messages:
            id = message.get("id")
            if "method" in message:
                self._route(message, carrier)
            elif type(id) is int and (call := self.pending.get(id)):
                call.settle(message)
            elif id is None and (call := carrier or self._only_call()):
                # The server could not read the request, so it cannot say which one it was.
                code = object_at(message, "error").get("code")
                if code and (carrier or code in (PARSE_ERROR, INVALID_REQUEST)):
                    call.settle(message)

    def _unreadable(self, data: bytes | Oversized, why: str) -> None:
        """Fail the call that this was the reply to, rather than let it time out."""
        ends = data if isinstance(data, Oversized) else Oversized(data)
        is_reply = b'"result"' in ends.start or b'"error"' in ends.start
        if is_reply and (call := self.pending.get(ends.message_id())):
            call.settle(MCPError(BAD_REPLY, f"The reply to {call.what} is {why}"))

    def _only_call(self) -> ClientCall | None:
        calls = [call for call in self.pending.copy().values() if not call.on_open]
        return calls[0] if len(calls) == 1 and calls[0].reply is None else None

    def _route(self, message: dict[str, Any], carrier: ClientCall | None) -> None:
        """Give a notice or a request to the caller whom it concerns, or else to a thread."""
        method = message["method"]
        params = message["params"] = object_at(message, "params")
        host = carrier
        if method == "notifications/progress":
            call = self._named(params.get("progressToken"))
            if call is None:
                return
            call.renew()
            message["on_progress"] = call.on_progress
            host = call if self.shared else carrier
        elif method == "notifications/subscriptions/acknowledged":
            call = self._named(
                object_at(params, "_meta").get("io.modelcontextprotocol/subscriptionId")
            )
            if (call := call or carrier) and call.on_open:
                call.on_open(params)
            return
        elif method == "notifications/cancelled":
            call = self._named(params.get("requestId"))
            if call and call.on_open:  # The only request that a server may end so.
                call.settle({"result": {}})
            return
        elif method == "notifications/tools/list_changed":
            self.client._tools = {}
            host = None
        elif "id" not in message and method != "notifications/message":
            host = None  # Changes concern no call, and keep their order on one thread.
        elif self.shared and method != "ping":
            host = self._only_call()
        if not (host and host.hosts and host.reply is None and (host.sent or "id" not in message)):
            self.client._defer(self, message)
        elif len(host.inbox) < INBOX_SIZE:
            host.inbox.append(message)
            host.wake()

    def _named(self, id: object) -> ClientCall | None:
        return self.pending.get(id) if type(id) is int else None


class InProcessLink(Link):
    """To a server object in this process."""

    def __init__(self, client: Connector, server: Any) -> None:
        super().__init__(client)
        self.connection = server.connect(self.receive)

    def write(self, data: bytes, call: ClientCall | None = None) -> None:
        self.connection.receive(data)

    def close(self, error: MCPError) -> None:
        self.fail(error)
        self.connection.close()
