"""Requests to one server's URL: kept connections, redirects, credentials and logins."""

from __future__ import annotations

import time

from ...base.codes import HTTP_ERROR
from ...core.jsonrpc import MCPError
from ...wire.headers import NAMED_BY, encode_header_value
from ..link import ClientCall
from ..settings import ClientSettings
from ..values import sendable
from .address import WebAddress, header_lines
from .connection import WebConnection

MAX_IDLE_CONNECTIONS = 64
MAX_HOPS = 12  # redirects and logins, for one request

_ACCEPT_LINES = {
    "POST": "Accept: application/json, text/event-stream\r\nContent-Type: application/json\r\n",
    "GET": "Accept: text/event-stream\r\n",
    "DELETE": "",
}


class WebAgent:
    """Lends each call a connection of its own, on which the caller reads the response."""

    session: str | None = None  # a legacy server's id for us
    _session_origin: object = None  # It goes only to the origin that issued it.
    _closed = False

    def __init__(self, settings: ClientSettings) -> None:
        self.address = WebAddress(settings.target)
        self.lent: dict[ClientCall, WebConnection] = {}
        self._idle: list[WebConnection] = []
        self._auth = settings.auth
        self._context = settings.ssl_context
        headers = self.address.headers(settings.headers)
        headers.pop("Accept", None)
        headers.pop("Content-Type", None)
        self._authorization = headers.pop("Authorization", None)
        self._lines = header_lines(headers)

    async def fetch(
        self,
        call: ClientCall,
        method: str,
        to: WebAddress,
        may_log_in: bool = True,
    ) -> WebConnection:
        """Send one request, through redirects and logins, and read the head of its response."""
        body = call.data if method == "POST" else b""
        url = self.address.url
        attempt = 0
        for _ in range(MAX_HOPS):
            lines = _ACCEPT_LINES[method] + self._protocol_lines(call, to)
            auth = sent = None
            if to.origin == self.address.origin:  # Credentials go nowhere else.
                if auth := self._auth:
                    sent = await call.offload(auth.authorization, url)
                sent = sent or self._authorization
                lines += self._lines
                if sent:
                    lines += header_lines({"Authorization": sent})
            connection = await self._lend(call, to)
            await connection.ask(call, method, to, lines, body)
            status = connection.status
            headers = connection.headers
            if status in (301, 302, 307, 308) and "location" in headers:
                to = WebAddress(headers["location"], to.url)
                if connection.address.tls and not to.tls:
                    raise self.refusal(connection, "a redirect from HTTPS to HTTP")
                continue
            if call.what == "initialize" and status < 300:
                self.session = headers.get("mcp-session-id")
                self._session_origin = to.origin
            if not (status in (401, 403) and auth and may_log_in):
                return connection
            challenge = headers.get("www-authenticate", "")
            with call.held():  # It may wait for a person.
                if not await call.offload(auth.challenged, url, status, challenge, sent, attempt):
                    return connection
            attempt += 1
        raise self.refusal(connection, "too many redirects or logins")

    def _protocol_lines(self, call: ClientCall, to: WebAddress) -> str:
        lines = call.headers
        if not call.revision:
            return lines
        lines += f"MCP-Protocol-Version: {call.revision.name}\r\n"
        if call.revision.modern:  # streamable-http, "Request Metadata"
            lines += f"Mcp-Method: {encode_header_value(call.what)}\r\n"
            if key := NAMED_BY.get(call.what):
                name = sendable(call.params.get(key))
                lines += f"Mcp-Name: {encode_header_value(name)}\r\n"
        elif self.session and to.origin == self._session_origin:
            lines += f"Mcp-Session-Id: {self.session}\r\n"
        return lines

    def refusal(self, connection: WebConnection, said: str, body: object = None) -> MCPError:
        said = said[:2000]
        data = {
            "status": connection.status,
            "headers": connection.headers,
            "body": body or said,
        }
        line = " ".join(said.split())
        detail = "".join(filter(str.isprintable, line))
        message = f"HTTP {connection.status} from {self.address.label}: {detail[:200]}"
        return MCPError(HTTP_ERROR, message.rstrip(": "), data)

    async def _lend(self, call: ClientCall, to: WebAddress) -> WebConnection:
        self.release(call)
        connection = self._take_idle(to)
        if not connection:
            connection = await call.offload(WebConnection, to, call, self._context)
            self._context = connection.context  # The default one is slow to make.
        self.lent[call] = connection
        call.on_abort = connection.interrupt
        call.remaining()  # It may have been aborted before it had a connection to interrupt.
        return connection

    def _take_idle(self, to: WebAddress | None) -> WebConnection | None:
        """A connection that can carry a request there. Those that cannot are closed."""
        try:
            while True:
                connection = self._idle.pop()
                if to and to.origin == connection.address.origin and connection.reusable():
                    return connection
                connection.close()
        except IndexError:
            return None

    def release(self, call: ClientCall) -> None:
        call.on_abort = None
        connection = self.lent.pop(call, None)
        if not connection:
            return
        if (
            connection.keep_alive
            and (connection.left == 0 or type(call.reply) is dict)  # Its response is over.
            and not call.error
            and len(self._idle) < MAX_IDLE_CONNECTIONS
        ):
            connection.idle_since = time.monotonic()
            self._idle.append(connection)
            if self._closed:
                self.close()
        else:
            connection.close()

    def close(self) -> None:
        self._closed = True
        self._take_idle(None)
