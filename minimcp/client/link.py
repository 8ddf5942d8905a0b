"""A link to a running server: the calls in flight on it, and which of them a message is for."""

from __future__ import annotations

from ..base.codes import BAD_REPLY, BAD_USAGE, LOCAL_CODES
from ..core.jsonrpc import INTERNAL_ERROR, INVALID_REQUEST, PARSE_ERROR, MCPError, error_reply
from ..core.lifecycle import META_SUBSCRIPTION, META_VERSION
from ..schema.problems import shown_value
from ..wire.codec import MAX_MESSAGE_SIZE, encode, loads
from ..wire.lines import Oversized
from .values import sendable
from .waiting import Waiter, ended_error, http_status

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sized
    from typing import Any, Callable

    from ..core.lifecycle import Revision
    from .listening import NoticeStream
    from .session import ClientSession


def has_room(queue: Sized, size: int) -> bool:
    """Whether a queue that a server can flood takes a message of this size.

    The longer the queue, the smaller the message must be. So it holds some 10,000 at most, and
    about ten times MAX_MESSAGE_SIZE.
    """
    return len(queue) * (size + 3000) < MAX_MESSAGE_SIZE


def object_at(holder: dict[str, Any], key: str) -> dict[str, Any]:
    """A member that should be an object; empty if the server sent anything else."""
    value = holder.get(key)
    return value if isinstance(value, dict) else {}


def text_at(holder: dict[str, Any], key: str) -> str:
    """A member that should be a string; empty if the server sent anything else."""
    value = holder.get(key)
    return value if isinstance(value, str) else ""


def message_bytes(**members: Any) -> bytes:
    try:
        return encode({"jsonrpc": "2.0", **sendable(members)})
    except (ValueError, RecursionError) as error:  # such as an integer of too many digits
        raise MCPError(BAD_USAGE, f"Cannot send the message: {error}") from None


class ClientCall(Waiter):
    """One message to the server, and what has come back for it."""

    id: int | None = None  # only a request has one
    params: Any = None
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
    courtesy = False  # It is worth no login, and may be sent while the link closes.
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

    def result(self) -> dict[str, Any]:
        reply = self.reply or {"result": {}}
        if isinstance(reply, MCPError):
            raise reply
        if type(result := reply.get("result")) is dict:
            return result
        failure = object_at(reply, "error")
        code, text = failure.get("code"), text_at(failure, "message")
        if type(code) is not int:
            message = f"The reply to {self.what} is malformed: {shown_value(reply)}"
            raise MCPError(BAD_REPLY, message, reply)
        # A server that is itself a client may pass on one of our own codes.
        raise MCPError(INTERNAL_ERROR if code in LOCAL_CODES else code, text, failure.get("data"))


class Link:
    """The base of the transports. A link that has failed stays so; the client makes a new one."""

    patience = 1.0  # how long the probe of the server's era waits
    shared = True  # All replies come on one channel, not each on its request's own stream.
    revision: Revision | None = None
    modern = False
    error: MCPError | None = None
    gone = False  # It takes no new calls.
    listener: NoticeStream | None = None
    missed = False  # Changes may have gone untold.

    def __init__(self, client: ClientSession) -> None:
        self.client = client
        self.pending: dict[object, ClientCall] = {}

    # What a transport may replace

    async def open(self, timeout: float, loop: Any) -> None:
        """Get ready to send."""

    def write(self, data: bytes, call: ClientCall | None = None) -> None:
        raise NotImplementedError

    async def send(self, call: ClientCall) -> None:
        call.sent = True  # first, as another thread may read the server's question at once
        self.write(call.data or b"", call)

    async def pump(self, call: ClientCall) -> None:
        """Wait for something to come for this call. It may return early."""
        await call.pause()

    def release(self, call: ClientCall) -> None:
        """The call is over, with or without a reply."""

    def cancel(self, call: ClientCall) -> None:
        data = message_bytes(method="notifications/cancelled", params={"requestId": call.id})
        self.client._traced(">", data)
        self.write(data)

    def close(self, error: MCPError) -> None:
        """Fail all calls. A transport then frees what it holds, which may take a few seconds."""
        self.error = self.error or error
        self.gone = True
        for call in [*self.pending.copy().values(), self.listener]:
            if call:
                call.abort(self.error)

    # Sending

    async def exchange(self, call: ClientCall, params: Any = None) -> dict[str, Any]:
        """Send a request and wait for its result. With no params, send `call.data` as it is."""
        call.revision = call.revision or self.revision
        if params is not None:
            self._write_request(call, params)
        call.left()
        self.pending[call.id or call] = call  # first, so that closing cannot miss it
        try:
            if self.gone:
                call.refused = True
                raise MCPError(*(self.error or ended_error()).args)
            if call.data:
                self.client._traced(">", call.data)
            await self.send(call)
            call.sent = True
            while call.inbox or (call.reply is None and (call.id or call.on_open)):
                if call.inbox:
                    await self._handle(call.inbox.pop(0), call)
                else:
                    await self.pump(call)
        except BaseException as error:
            # A reply that came just before the link failed still counts.
            if call.reply is None or not (call.error and isinstance(error, MCPError)):
                if self._is_running(call) and not http_status(error):
                    self.cancel(call)
                raise
        finally:
            del self.pending[call.id or call]
            self.release(call)
            while call.inbox:
                self.defer(call.inbox.pop(0))
        return call.result()

    def _write_request(self, call: ClientCall, params: Any) -> None:
        call.id, call.params = next(self.client._ids), params
        # Progress renews the time-out, so it is asked for even if nobody shows it.
        meta: dict[str, Any] = {"progressToken": call.id} if call.hosts else {}
        if call.revision and call.revision.modern:
            meta.update(self.client._meta)
            meta[META_VERSION] = call.revision.name
        if "_meta" in params:
            meta.update(params["_meta"] or {})
        params = {**params, "_meta": meta} if meta else params
        call.data = message_bytes(method=call.what, id=call.id, params=params)

    def _is_running(self, call: ClientCall) -> bool:
        """Whether to cancel it. The handshake never is (2025-11-25, utilities/cancellation)."""
        return bool(call.id and call.reply is None and self.revision and not self.gone)

    # Receiving

    def receive(self, data: bytes | Oversized, carrier: ClientCall | None = None) -> None:
        """Take one message, on whichever thread read it. `carrier` owns the stream it came on."""
        if isinstance(data, Oversized) or len(data) > self.client._limit:
            return self._unreadable(data, f"over max_message_size ({self.client._limit} bytes)")
        try:
            parsed = loads(data)
        except ValueError as error:
            # Stray output with no newline, such as a progress bar, may stand before a reply.
            start = data.find(b'{"')
            glued = start > 0 and self.shared and b'"method"' not in data[start : start + 64]
            self.client._traced("!", data[:start] if glued else data)
            if glued:
                return self.receive(data[start:], carrier)
            return self._unreadable(data, f"not JSON: {error}")
        if type(parsed) is dict and "jsonrpc" in parsed:
            self.client._traced("<", data)
            return self._take(parsed, carrier, len(data))
        batch = parsed if type(parsed) is list else []  # 2025-03-26
        sound = batch and all(type(item) is dict and "jsonrpc" in item for item in batch)
        self.client._traced("<" if sound else "!", data)
        for message in batch if sound else ():
            self._take(message, carrier, len(data) // len(batch))

    def _take(self, message: dict[str, Any], carrier: ClientCall | None, size: int) -> None:
        id = message.get("id")
        if "method" in message:
            self._route(message, carrier, size)
        elif call := self._named(id):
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
        calls = [call for call in self.pending.copy().values() if call.id and not call.on_open]
        return calls[0] if len(calls) == 1 and calls[0].reply is None else None

    def _route(self, message: dict[str, Any], carrier: ClientCall | None, size: int) -> None:
        """Give a notice or a request to the caller whom it concerns, or else to a thread."""
        method = message["method"] = text_at(message, "method")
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
            call = self._named(object_at(params, "_meta").get(META_SUBSCRIPTION)) or carrier
            if call and call.on_open:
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
            self.defer(message, size)
        elif has_room(host.inbox, size):
            host.inbox.append(message)
            host.wake()

    def _named(self, id: object) -> ClientCall | None:
        return self.pending.get(id) if type(id) is int else None

    def defer(self, message: dict[str, Any], size: int = 0) -> None:
        """Have a thread take a notice or a request that no caller will."""
        client = self.client
        errands = client._questions if "id" in message else client._notices
        wanted = "id" in message or client._callbacks.listener_for(message)
        if wanted and has_room(errands.jobs, size) and not client._closed.is_set():
            errands.add(lambda: self._handle(message, None))
        elif wanted and wanted is client._callbacks.on_change and not self.missed:
            self.missed = True
            errands.add(self._catch_up)

    async def _catch_up(self) -> None:
        from .listening import catch_up

        catch_up(self)

    async def _handle(self, message: dict[str, Any], host: ClientCall | None) -> None:
        callbacks, loop = self.client._callbacks, host and host.loop
        if "id" not in message:
            return await callbacks.notify(bool(loop), message)
        # A legacy server's request. The calls that may be waiting for it do not time out.
        held = [host] if host else list(self.pending.copy().values())
        held = [] if message["method"] == "ping" else held
        failure = None
        for call in held:
            call.hold()
        try:
            result = await callbacks.answer(bool(loop), message)
            data = message_bytes(id=message["id"], result=result)
        except MCPError as error:
            failure = error if error.code in LOCAL_CODES else None
            told = MCPError(INTERNAL_ERROR, "The client could not answer") if failure else error
            data = error_reply(message, told)
        finally:
            for call in held:
                call.resume()
        answer = ClientCall("an answer", self.client._timeout, loop)
        answer.data = data
        await self.exchange(answer)
        if failure:
            raise failure


class InProcessLink(Link):
    """To a server object in this process."""

    def __init__(self, client: ClientSession, server: Any) -> None:
        super().__init__(client)
        self.connection = server.connect(self.receive)

    def write(self, data: bytes, call: ClientCall | None = None) -> None:
        self.connection.receive(data)

    def close(self, error: MCPError) -> None:
        super().close(error)
        self.connection.close()
