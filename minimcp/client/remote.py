"""A server at a URL: Streamable HTTP in both eras, and the HTTP+SSE transport of 2024-11-05.

A caller takes a connection for itself, and reads its own response.
"""

from __future__ import annotations

import math
import time

from ..base.codes import BAD_REPLY, CONNECTION_FAILED, HTTP_ERROR
from ..core.jsonrpc import HEADER_MISMATCH, MISSING_CAPABILITY, UNSUPPORTED_VERSION, MCPError
from ..wire.codec import loads
from ..wire.headers import NAMED_BY, encode_header_value
from ..wire.sse import SSEParser
from .fetch import WebAddress, WebConnection, default_headers, header_lines
from .link import ClientCall, Link, object_at, text_at
from .waiting import run_blocking

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .session import ClientSession

MODERN_ERRORS = (HEADER_MISMATCH, MISSING_CAPABILITY, UNSUPPORTED_VERSION)
MAX_IDLE_CONNECTIONS = 64
_ASKING = {
    "POST": "Accept: application/json, text/event-stream\r\nContent-Type: application/json\r\n",
    "GET": "Accept: text/event-stream\r\n",
    "DELETE": "",
}


class RemoteLink(Link):
    patience = 5.0
    shared = False
    session: tuple[object, str] | None = None  # the origin that issued it, and its header line

    def __init__(self, client: ClientSession, url: str, headers: Any, auth: Any, context: Any):
        super().__init__(client)
        self.address = self.endpoint = WebAddress(url)
        self.auth, self.context = auth, context
        self.headers = default_headers(self.address, headers)
        for name in ("Accept", "Content-Type"):
            self.headers.pop(name, None)
        self.authorization = self.headers.pop("Authorization", None)
        self.lines = header_lines(self.headers)
        self.idle: list[WebConnection] = []

    async def _connect(self, call: ClientCall, to: WebAddress) -> WebConnection:
        self.release(call)
        while to.origin == self.address.origin and (connection := self._take_idle()):
            if connection.reusable():
                return connection
            connection.close()
        if to.tls and self.context is None:
            import ssl

            self.context = await call.offload(ssl.create_default_context)
        return await call.offload(lambda: WebConnection(to).open(call, self.context))

    def release(self, call: ClientCall) -> None:
        connection, call.connection = call.connection, None
        if connection is None:
            return
        whole = connection.left == 0 or type(call.reply) is dict
        wanted = connection.address.origin == self.address.origin and not call.error
        if connection.keep_alive and whole and wanted and len(self.idle) < MAX_IDLE_CONNECTIONS:
            connection.idle_since = time.monotonic()
            self.idle.append(connection)
            if self.error:
                self._close_idle()
        else:
            connection.close()  # In the modern era, this is what cancels a request.

    def _close_idle(self) -> None:
        while connection := self._take_idle():
            connection.close()

    def _take_idle(self) -> WebConnection | None:
        try:
            return self.idle.pop()
        except IndexError:
            return None

    async def _ask_auth(self, call: ClientCall, method: Any, *arguments: Any) -> Any:
        """It may wait for a person to log in, so the clock stops."""
        call.hold()
        try:
            return await call.offload(lambda: method(self.address.url, *arguments))
        finally:
            call.resume()

    async def _fetch(self, call: ClientCall, method: str, extra: str = "") -> WebConnection:
        """Send one request, through redirects and logins, and read the head of its response."""
        to = self.endpoint if method == "POST" else self.address
        body, attempt = call.data if method == "POST" else None, 0
        modern = call.revision is not None and call.revision.modern
        if call.revision:
            extra += f"MCP-Protocol-Version: {call.revision.name}\r\n"
        if modern:  # streamable-http, "Request Metadata"
            extra += f"Mcp-Method: {encode_header_value(call.what)}\r\n"
            if name := NAMED_BY.get(call.what):
                extra += f"Mcp-Name: {encode_header_value(call.params.get(name))}\r\n"
        for _ in range(12):
            lines, sent = _ASKING[method] + extra, None
            if own := to.origin == self.address.origin:  # Credentials go nowhere else.
                sent = self.auth and await self._ask_auth(call, self.auth.authorization)
                sent = sent or self.authorization
                lines += self.lines + (header_lines({"Authorization": sent}) if sent else "")
            if self.session and self.session[0] == to.origin and not modern:
                lines += self.session[1]
            connection = call.connection = await self._connect(call, to)
            call.left()  # It may have been aborted before it had a connection to interrupt.
            await connection.ask(call, method, to, lines, body)
            status, headers = connection.status, connection.headers
            if status in (301, 302, 307, 308) and "location" in headers:
                was_tls, to = to.tls, WebAddress(headers["location"], to.url)
                if was_tls and not to.tls:
                    raise await self._refusal(call, "a redirect from HTTPS to HTTP")
            elif status in (401, 403) and own and self.auth and not call.courtesy:
                challenge = status, headers.get("www-authenticate", ""), sent, attempt
                if not await self._ask_auth(call, self.auth.challenged, *challenge):
                    return connection
                attempt += 1
            else:
                if call.what == "initialize" and (id := headers.get("mcp-session-id")):
                    self.session = to.origin, f"Mcp-Session-Id: {id}\r\n"
                return connection
        raise await self._refusal(call, "too many redirects or logins")

    async def _refusal(self, call: ClientCall, why: str = "") -> MCPError:
        """The error for a response that is not a success. A JSON-RPC reply settles the call."""
        connection, text, message = call.connection, b"", {}
        status = connection.status
        call.deadline = min(call.deadline, time.monotonic() + 2)  # We have the verdict already.
        try:
            while len(text) < 65536 and (part := await connection.read(call)):
                text += part
            self.client._traced("<", text)
            message = dict(loads(text))
        except (MCPError, ValueError, TypeError):
            pass
        error = object_at(message, "error")
        said = why or text_at(error, "message") or text.decode("utf-8", "replace")
        # The server has forgotten us (2025-11-25, "Session Management"). Many say so with a 400.
        ours = call.id is not None and message.get("id") == call.id
        unknown = status == 404 and self.session and (call.data or call.sent)
        if self.revision and (unknown or status == 400 and not ours and "session" in said.lower()):
            self.gone = True
            # With our id, it may come from a handler that missed the session only halfway.
            call.refused = not (call.sent or ours and call.what in NAMED_BY)
        elif status in (400, 404) and error and (ours or error.get("code") in MODERN_ERRORS):
            call.settle(message)
        data = {"status": status, "headers": connection.headers, "body": message or said[:2000]}
        detail = "".join(filter(str.isprintable, " ".join(said[:2000].split())))[:200]
        return MCPError(
            HTTP_ERROR, f"HTTP {status} from {self.address.label}: {detail}".rstrip(": "), data
        )

    async def send(self, call: ClientCall) -> None:
        if call.data is None:
            return await self._open_stream(call)
        connection = await self._fetch(call, "POST", call.headers)
        kind = connection.headers.get("content-type", "").lower()
        if connection.status >= 300:
            error = await self._refusal(call)
            if call.reply is None:
                raise error
        elif call.id is None or self.shared:
            connection.take()
            self.release(call)
        elif kind.startswith("text/event-stream"):
            call.events = SSEParser(self.client._limit)
        else:
            data = await connection.read_all(call, self.client._limit)
            if data:
                self.receive(data, call)
            if call.reply is None:
                what = f"HTTP {connection.status}, {kind or 'no type'}, {data[:100]!r}"
                message = f"{self.address.label} did not answer in MCP: {what}"
                raise MCPError(BAD_REPLY, message, {"status": connection.status})

    async def _open_stream(self, call: ClientCall, last_id: str | None = None) -> None:
        extra = header_lines({"Last-Event-ID": last_id}) if last_id else ""
        connection = await self._fetch(call, "GET", extra)
        kind = connection.headers.get("content-type", "").lower()
        if connection.status != 200 or not kind.startswith("text/event-stream"):
            raise await self._refusal(call, "not an event stream" * (connection.status == 200))
        retry, call.events = call.events and call.events.retry, SSEParser(self.client._limit)
        call.events.last_id, call.events.retry = last_id, retry
        if call.on_open and not last_id:
            call.on_open({})

    async def _read_events(self, call: ClientCall) -> list[tuple[str, bytes]]:
        chunk = await call.connection.read(call)
        if not chunk:
            message = f"{self.address.label} ended the stream of {call.what} early"
            raise MCPError(CONNECTION_FAILED, message)
        try:
            return call.events.feed(chunk)  # type: ignore[no-any-return]
        except ValueError as error:
            raise MCPError(BAD_REPLY, f"The reply to {call.what} is refused: {error}") from None

    async def pump(self, call: ClientCall) -> None:
        if call.connection is None:
            return await call.pause()
        try:
            events = await self._read_events(call)
        except MCPError as error:
            legacy = not (self.shared or self.modern)
            if not (legacy and call.events.last_id and error.code == CONNECTION_FAILED):
                raise
            # 2025-11-25, "Resumability and Redelivery"
            self.release(call)
            await call.sleep(max(call.events.retry or 0.25, 0.01))
            return await self._open_stream(call, call.events.last_id)
        for name, data in events:
            if name == "message" and data.strip():
                self.receive(data, None if self.shared else call)
            elif name == "endpoint" and self.shared:
                self.endpoint = WebAddress(data.decode("utf-8", "replace"), self.address.url)
                if self.endpoint.origin != self.address.origin:
                    raise MCPError(BAD_REPLY, "The server's endpoint is on another origin")

    def cancel(self, call: ClientCall) -> None:
        if self.shared or not self.modern:
            super().cancel(call)

    def write(self, data: bytes, call: ClientCall | None = None) -> None:
        self.client._spawn(lambda: self._goodbye("POST", data))

    def _goodbye(self, method: str, data: bytes | None = None) -> None:
        """A courtesy to the server, which is worth neither a login nor a long wait."""
        call = ClientCall("goodbye", 2.0, None)
        call.data, call.revision, call.courtesy = data, self.revision, True
        try:
            run_blocking(self._fetch(call, method))
        except MCPError:
            pass
        finally:
            self.release(call)

    def close(self, error: MCPError) -> None:
        was_live = not self.gone
        super().close(error)
        if self.session and was_live:
            self._goodbye("DELETE")
        self._close_idle()


class OldSSELink(RemoteLink):
    """Messages go to an endpoint that the stream names, and all replies come on that stream."""

    shared = True

    async def open(self, timeout: float, loop: Any) -> None:
        stream = ClientCall("events", timeout, loop)
        self.pending[stream] = stream  # so that closing interrupts it
        try:
            await self._open_stream(stream)
            while self.endpoint is self.address:
                await self.pump(stream)
            stream.loop, stream.timeout = None, math.inf
            stream.hold()  # for good
            self.client._spawn(lambda: self._follow(stream))
        except BaseException:
            self.release(stream)
            raise

    def _follow(self, stream: ClientCall) -> None:
        try:
            while True:
                run_blocking(self.pump(stream))
        except MCPError as error:
            self.close(error)
            self.release(stream)
            del self.pending[stream]
            self.client._revive(self)
