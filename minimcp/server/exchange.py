"""One HTTP request and its response, whichever web server carries them (streamable-http)."""

from __future__ import annotations

import _queue
import _thread
import time

from ..base.codes import SERVER_BUSY
from ..core.jsonrpc import (
    HEADER_MISMATCH,
    INVALID_PARAMS,
    INVALID_REQUEST,
    METHOD_NOT_FOUND,
    MISSING_CAPABILITY,
    PARSE_ERROR,
    UNSUPPORTED_VERSION,
    MCPError,
    error_reply,
)
from ..core.lifecycle import META_VERSION, REVISIONS, revision_named
from ..wire.headers import NAMED_BY, header_matches, value_at
from ..wire.sse import SSE_KEEP_ALIVE, sse_event
from .call import Channel, LiveSession

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

    from .call import Call
    from .endpoint import Endpoint

    HeaderList = tuple[tuple[str, str], ...]
    # output(status, headers, body, more) must not block. Later pieces of a stream have status 0.
    # It returns False if the client has fallen too far behind.
    Output = Callable[[int, HeaderList, bytes, bool], bool]

KEEP_ALIVE_SECONDS = 15.0
STATUS_LINES = {
    int(line[:3]): line
    for line in (
        "200 OK,202 Accepted,204 No Content,400 Bad Request,401 Unauthorized,403 Forbidden,"
        "404 Not Found,405 Method Not Allowed,413 Content Too Large,415 Unsupported Media Type,"
        "431 Request Header Fields Too Large,500 Internal Server Error,503 Service Unavailable"
    ).split(",")
}
JSON_HEADERS = (("Content-Type", "application/json"),)
_STREAM_HEADERS = (
    ("Content-Type", "text/event-stream"),
    ("Cache-Control", "no-cache, no-transform"),
    ("X-Accel-Buffering", "no"),
)
# A legacy client takes any other status than 200 for a broken connection, so it gets fewer.
_LEGACY_STATUS = dict.fromkeys((PARSE_ERROR, INVALID_REQUEST, HEADER_MISMATCH), 400)
_MODERN_STATUS = {
    **_LEGACY_STATUS,
    **dict.fromkeys((INVALID_PARAMS, MISSING_CAPABILITY, UNSUPPORTED_VERSION), 400),
    METHOD_NOT_FOUND: 404,
}


class Refusal(MCPError):
    """An error that has an HTTP status of its own."""

    def __init__(self, status: int, message: str, headers: HeaderList = ()) -> None:
        super().__init__(SERVER_BUSY if status == 503 else INVALID_REQUEST, message)
        self.status = status
        self.headers = headers


class Exchange(Channel):
    """The response is JSON, unless something has to be sent before the reply."""

    ordered = False
    data = b""  # the body
    prefix = ""  # the path at which the app is mounted
    query = ""
    extra: HeaderList = ()  # for the response, whatever its status
    modern = False
    standing = False  # a legacy GET stream, which answers no request
    started = ended = initializing = False
    relay: Exchange | None = None  # the stream that carries its messages, in 2024-11-05
    route: Callable[[Exchange], None]  # what serves it once it is authenticated

    def __init__(self, endpoint: Endpoint, headers: dict[str, str], output: Output) -> None:
        self.endpoint = endpoint
        self.headers = headers
        self.session: Any = LiveSession()
        self.running = set()
        self._output = output
        self._lock = _thread.allocate_lock()

    @property
    def streams(self) -> bool:  # type: ignore[override]
        accepted = self.headers.get("accept", "*/*").lower()
        return self.started or any(k in accepted for k in ("text/event-stream", "text/*", "*/*"))

    def admit(self, message: dict[str, Any]) -> None:
        """A proxy that reads the headers must see what is in the body ("Server Validation")."""
        if self.relay:
            return  # That transport has no such headers.
        method, params, headers = message.get("method"), message.get("params"), self.headers
        meta = params.get("_meta") if type(params) is dict else None
        stated = meta.get(META_VERSION) if type(meta) is dict else None
        version = headers.get("mcp-protocol-version")
        if stated is not None and stated != version:
            self.modern = stated not in REVISIONS if type(stated) is str else True
            if self.modern or REVISIONS[stated].modern or version is not None:
                raise _mismatch("MCP-Protocol-Version")
        if method is None or "id" not in message:
            if version is not None:
                revision_named(version)
            return
        if stated is None and method == "initialize":
            self.modern, self.initializing = False, True
            self.endpoint.sessions.renew(self)
        elif not self.modern:
            return
        elif stated is None:
            revision_named(version or "")
            raise MCPError(INVALID_PARAMS, f"params._meta lacks {META_VERSION}")
        elif headers.get("mcp-method") != method:
            raise _mismatch("Mcp-Method")
        elif key := NAMED_BY.get(method):
            if not header_matches(headers.get("mcp-name"), message["params"].get(key)):
                raise _mismatch("Mcp-Name")

    def authorize(self, call: Call, handler: Any) -> None:
        self.endpoint.access.require_scopes(self, handler.scopes)
        for name, path in handler.mirrored.items():
            header = self.headers.get(name.lower())
            if self.modern or header is not None:
                if not header_matches(header, value_at(call.params.get("arguments"), path)):
                    raise _mismatch(name)

    def send(self, message: bytes) -> None:
        if self.streams:
            (self.relay or self).stream(sse_event(message))

    def finish(self, reply: bytes | None, error: BaseException | None) -> None:
        """The core's last word on the message."""
        if reply is None:
            # A cancelled request has no reply, yet must get JSON or a stream.
            self.stream(b"", False) if error or self.started else self.respond(202, b"", ())
            return
        status, headers = 200, JSON_HEADERS
        if isinstance(error, Refusal):
            status, headers = error.status, headers + error.headers  # type: ignore[assignment]
        elif isinstance(error, MCPError):
            status = (_MODERN_STATUS if self.modern else _LEGACY_STATUS).get(error.code, 200)
        elif self.initializing:
            self.endpoint.sessions.keep(self)
        if not self.respond(status, reply, headers):
            self.stream(sse_event(reply), False)

    def fail(self, error: MCPError) -> None:
        """Refuse it before its body is read as a message."""
        refusal = error if isinstance(error, Refusal) else Refusal(503, error.message)
        self.finish(error_reply(None, refusal), refusal)

    def respond(self, status: int, body: bytes, headers: HeaderList = JSON_HEADERS) -> bool:
        """The whole response. False if it is too late for that."""
        with self._lock:
            if self.started or self.ended:
                return False
            self.started = self.ended = True
            self._output(status, headers + self.extra, body, False)
        return True

    def stream(self, data: bytes, more: bool = True) -> None:
        timers = self.endpoint.engine.runtime.timers
        with self._lock:
            if self.ended:
                return
            first, self.started, self.ended = not self.started, True, not more
            head = (200, _STREAM_HEADERS + self.extra) if first else (0, ())
            kept_up = self._output(*head, data, more)
            if not more:
                timers.cancel(self)
            elif first:
                timers.set(self, KEEP_ALIVE_SECONDS, self._keep_alive)
        if not kept_up or self.standing and not more:
            self.disconnect()

    def _keep_alive(self) -> None:
        """Proxies close a quiet stream. One that only listens must not outlive its token."""
        expiry = self.access_token and self.access_token.expires_at
        listens = self.standing or any(c.method == "subscriptions/listen" for c in self.calls())
        if listens and expiry and expiry < time.time():
            self.stream(b"", False)
            return self.disconnect()
        with self._lock:
            if not self.ended:
                self.endpoint.engine.runtime.timers.set(self, KEEP_ALIVE_SECONDS, self._keep_alive)
        self.stream(SSE_KEEP_ALIVE)

    def calls(self) -> list[Call]:
        return list(self.running)

    def disconnect(self) -> None:
        """The client is gone. That cancels a modern request, and only that ("Cancellation")."""
        with self._lock:
            self.ended = True
        self.endpoint.engine.runtime.timers.cancel(self)
        if self.standing:
            self.endpoint.sessions.detach(self)
        elif self.modern:
            for call in self.calls():
                call.cancel()


def _mismatch(header: str) -> MCPError:
    return MCPError(HEADER_MISMATCH, f"The {header} header is missing or differs from the body")


class Outbox:
    """An Output for web servers that pull the response from us, piece by piece."""

    def __init__(self, limit: int, wake: Callable[[], object] = int) -> None:
        self.pieces: Any = _queue.SimpleQueue()
        self._limit = limit
        self._wake = wake
        self._put = self._taken = 0

    def put(self, status: int, headers: HeaderList, body: bytes, more: bool) -> bool:
        kept_up = self._put - self._taken <= self._limit
        self._put += len(body)
        self.pieces.put((status, headers, body if kept_up else b"", more and kept_up))
        self._wake()
        return kept_up

    def take(self) -> tuple[int, HeaderList, bytes, bool]:
        status, headers, body, more = self.pieces.get()
        self._taken += len(body)
        if status and not more and status != 204:
            headers += (("Content-Length", str(len(body))),)
        return status, headers, body, more
