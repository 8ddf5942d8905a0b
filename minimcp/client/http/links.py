"""A server at a URL: Streamable HTTP in both eras, and the HTTP+SSE transport of 2024-11-05."""

from __future__ import annotations

import contextlib
import math

from ...base.codes import BAD_REPLY, CONNECTION_FAILED
from ...core.jsonrpc import HEADER_MISMATCH, MISSING_CAPABILITY, UNSUPPORTED_VERSION, MCPError
from ...wire.codec import JsonObject, loads
from ...wire.headers import NAMED_BY
from ...wire.sse import SSEParser
from ..errors import ended_error
from ..link import ClientCall, Link, LinkOwner
from ..results import object_at, text_at
from ..threads import run_blocking
from ..waiting import Waiter
from .address import WebAddress, header_lines
from .agent import WebAgent
from .connection import WebConnection

MODERN_ERRORS = (HEADER_MISMATCH, MISSING_CAPABILITY, UNSUPPORTED_VERSION)
BRIEF_WAIT = 2  # seconds for what no result depends on


class HTTPLink(Link):
    patience = 5.0
    shared = False

    def __init__(self, owner: LinkOwner) -> None:
        self._owner = owner
        self._limit = owner.settings.limit
        self._agent = WebAgent(owner.settings)
        self._address = self._endpoint = self._agent.address  # Messages go to the endpoint.
        self._streams: dict[ClientCall, SSEParser] = {}

    async def send(self, call: ClientCall) -> None:
        if not call.data:
            await self._open_stream(call)
            return call.opened({})
        connection = await self._agent.fetch(call, "POST", self._endpoint)
        if connection.status >= 300:
            return await self._refuse(call, connection)
        if self.shared or not call.id:
            connection.take()
            self.release(call)
        elif connection.is_event_stream():
            self._streams[call] = SSEParser(self._limit)
        else:
            data = await connection.read_all(call, self._limit)
            self._owner.receive(data, call)
            if not call.reply:
                raise self._not_mcp(connection, data)

    def _not_mcp(self, connection: WebConnection, data: bytes) -> MCPError:
        kind = connection.headers.get("content-type", "no type")
        message = (
            f"{self._address.label} did not answer in MCP:"
            f" HTTP {connection.status}, {kind}, {data[:100]!r}"
        )
        return MCPError(BAD_REPLY, message, {"status": connection.status})

    async def _refuse(self, call: ClientCall, connection: WebConnection) -> None:
        """Raise the error for a response that is no success, unless it is a JSON-RPC reply."""
        body = b""
        message: JsonObject = {}
        with contextlib.suppress(MCPError, ValueError, TypeError):
            waiter = Waiter(call.what, min(call.remaining(), BRIEF_WAIT), call.threads)
            body = await connection.read_all(waiter, self._limit)
            self._owner.trace("<", body)
            message = dict(loads(body))
        error = object_at(message, "error")
        said = text_at(error, "message") or body.decode("utf-8", "replace")
        status = connection.status
        ours = call.id and message.get("id") == call.id
        # The server has forgotten us (2025-11-25, "Session Management"). Many say so with a 400.
        if status == 404:
            forgotten = self._agent.session and (call.data or call.sent)
        else:
            forgotten = status == 400 and not ours and "session" in said.lower()
        if forgotten and self._owner.revision:
            # With our id, it may come from a handler that missed the session only halfway.
            call.refused = not (call.sent or ours and call.what in NAMED_BY)
            self._owner.retire()
        elif error and status in (400, 404):
            if ours or error.get("code") in MODERN_ERRORS:
                return call.settle(message)
        raise self._agent.refusal(connection, said, message)

    async def _open_stream(self, call: ClientCall, last_id: str | None = None) -> SSEParser:
        call.headers = header_lines({"Last-Event-ID": last_id})
        connection = await self._agent.fetch(call, "GET", self._address)
        if connection.status != 200:
            await self._refuse(call, connection)
        if not connection.is_event_stream():
            raise self._agent.refusal(connection, "not an event stream")
        events = self._streams[call] = SSEParser(self._limit, last_id)
        return events

    async def wait(self, call: ClientCall) -> None:
        events = self._streams.get(call)
        if not events:
            return await call.pause()
        try:
            found = events.feed(await self._read(call))
        except ValueError as error:
            message = f"The reply to {call.what} is refused: {error}"
            raise MCPError(BAD_REPLY, message) from None
        except MCPError as error:
            if self.shared or self._owner.modern:
                raise
            if error.code != CONNECTION_FAILED or not events.last_id:
                raise
            return await self._resume(call, events)
        for name, data in found:
            self._take_event(name, data, call)

    async def _read(self, call: ClientCall) -> bytes:
        if chunk := await self._agent.lent[call].read(call):
            return chunk
        message = f"{self._address.label} ended the stream of {call.what} early"
        raise MCPError(CONNECTION_FAILED, message)

    async def _resume(self, call: ClientCall, events: SSEParser) -> None:
        """2025-11-25, "Resumability and Redelivery"."""
        self.release(call)
        await call.sleep(max(events.retry or 0.25, 0.01))
        resumed = await self._open_stream(call, events.last_id)
        resumed.retry = events.retry

    def _take_event(self, name: str, data: bytes, call: ClientCall) -> None:
        if name == "message":
            self._owner.receive(data, call)

    def release(self, call: ClientCall) -> bool:
        self._streams.pop(call, None)
        self._agent.release(call)
        return self._owner.modern and not self.shared  # There, hanging up cancels a request.

    def post(self, data: bytes, call: ClientCall | None = None) -> None:
        self._owner.threads.spawn(self._tell, "POST", data)

    def _tell(self, method: str, data: bytes = b"") -> None:
        """A cancellation or a session's end, which is worth neither a login nor a long wait."""
        call = ClientCall(method, BRIEF_WAIT, self._owner.threads)
        call.data = data
        call.revision = self._owner.revision
        with contextlib.suppress(MCPError):
            run_blocking(self._agent.fetch(call, method, self._endpoint, may_log_in=False))
        self.release(call)

    def close(self) -> None:
        if self._agent.session:
            self._tell("DELETE")
        self._agent.close()


class OldSSELink(HTTPLink):
    """Messages go to an endpoint that the stream names, and all replies come on that stream."""

    shared = True
    _stream: ClientCall | None = None

    async def open(self, waiter: Waiter) -> None:
        stream = self._stream = ClientCall("events", waiter.timeout, waiter.threads)
        try:
            await self._open_stream(stream)
            while self._endpoint is self._address:
                await self.wait(stream)
            waiter.threads.spawn(self._follow, stream)
        except BaseException:
            self.release(stream)
            raise

    def _take_event(self, name: str, data: bytes, call: ClientCall) -> None:
        if name == "message":
            self._owner.receive(data)
        elif name == "endpoint":
            url = data.decode("utf-8", "replace")
            endpoint = WebAddress(url, self._address.url)
            if endpoint.origin != self._address.origin:
                raise MCPError(BAD_REPLY, "The server's endpoint is on another origin")
            self._endpoint = endpoint

    def _follow(self, stream: ClientCall) -> None:
        stream.loop = None
        stream.timeout = stream.deadline = math.inf
        try:
            while True:
                run_blocking(self.wait(stream))
        except MCPError as error:
            self.release(stream)
            self._owner.close(error)

    def close(self) -> None:
        if self._stream:
            self._stream.abort(ended_error())
        super().close()
