"""One HTTP request and its response, whichever web server carries them (streamable-http)."""

from __future__ import annotations

import contextvars
import threading
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Callable

from ...base.log import log_fault
from ...core.jsonrpc import (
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
from ...wire.headers import header_matches, value_at
from ...wire.raw import id_at_the_edges, readable_id
from ...wire.sse import SSE_KEEP_ALIVE, sse_event
from ..call import Call, Channel, LiveSession
from ..running.scheduler import Scheduler
from ..running.work import Work
from .mirrors import header_mismatch
from .response import HeaderList, Output, Refusal

if TYPE_CHECKING:
    from .access import Access

KEEP_ALIVE_SECONDS = 15.0
SMALL_BODY = 65536  # Up to this size a body is parsed even if the request is to be refused.

_JSON_HEADERS = (("Content-Type", "application/json"),)
_STREAM_HEADERS = (
    ("Content-Type", "text/event-stream"),
    ("Cache-Control", "no-cache, no-transform"),
    ("X-Accel-Buffering", "no"),
)
# A legacy client takes any other status than 200 for a broken connection, so it gets fewer.
_LEGACY_STATUS = {
    PARSE_ERROR: 400,
    INVALID_REQUEST: 400,
    HEADER_MISMATCH: 400,
}
_MODERN_STATUS = _LEGACY_STATUS | {
    INVALID_PARAMS: 400,
    MISSING_CAPABILITY: 400,
    UNSUPPORTED_VERSION: 400,
    METHOD_NOT_FOUND: 404,
}


class Exchange(Channel, Work):
    """The response is JSON, unless something has to be sent before the reply."""

    ordered = False
    whole = True  # `data` is all of the body.
    prefix = ""  # the path at which the app is mounted
    query = ""
    extra: HeaderList = ()  # for the response, whatever its status
    modern = False
    started = False
    ended = False
    relay: Exchange | None = None  # the stream that carries its messages, in 2024-11-05
    route: Callable[[Exchange], object]  # what serves it once its token is checked
    # Set for a legacy GET stream, which answers no request. It is called when that closes.
    detach: Callable[[Exchange], None] | None = None

    def __init__(
        self,
        access: Access,
        scheduler: Scheduler,
        variables: contextvars.Context,
        headers: dict[str, str],
        output: Output,
    ) -> None:
        Channel.__init__(self, scheduler, LiveSession(), variables)
        self.headers = headers
        self._access = access
        self._output = output
        self._lock = threading.Lock()

    @property
    def streams(self) -> bool:
        accepted = self.headers.get("accept", "*/*").lower()
        kinds = ("text/event-stream", "text/*", "*/*")
        return self.started or any(kind in accepted for kind in kinds)

    @property
    def only_listens(self) -> bool:
        if self.detach:
            return True
        return any(call.method == "subscriptions/listen" for call in self.calls())

    def calls(self) -> list[Call]:
        return [call for call in list(self.session.calls) if call.channel is self]

    def authorize(
        self, call: Call, scopes: Sequence[str], mirrored: dict[str, tuple[str, ...]]
    ) -> None:
        self._access.require_scopes(self, scopes)
        for name, path in mirrored.items():
            header = self.headers.get(name.lower())
            value = value_at(call.params.get("arguments"), path)
            if (self.modern or header is not None) and not header_matches(header, value):
                raise header_mismatch(name)

    def send(self, message: bytes) -> None:
        if self.streams:
            (self.relay or self).stream(sse_event(message))

    def finish(self, reply: bytes | None, error: BaseException | None) -> None:
        """The core's last word on the message."""
        if reply is None:
            # A cancelled request has no reply, yet must get JSON or a stream.
            if error or not self.respond(202, b"", ()):
                self.stream(b"", more=False)
            return
        status = 200
        headers: HeaderList = _JSON_HEADERS
        if isinstance(error, Refusal):
            status = error.status
            headers += error.headers
        elif isinstance(error, MCPError):
            statuses = _MODERN_STATUS if self.modern else _LEGACY_STATUS
            status = statuses.get(error.code, 200)
        if not self.respond(status, reply, headers):
            self.stream(sse_event(reply), more=False)

    def fail(self, error: BaseException) -> None:
        """Refuse it before its body has been taken as a message."""
        if not isinstance(error, MCPError):
            log_fault("A token could not be checked", error)
            error = Refusal(500, "The token could not be checked")
        elif not isinstance(error, Refusal):
            error = Refusal(503, error.message)
        if self.whole and len(self.data) <= SMALL_BODY:
            id = readable_id(self.data)
        else:
            id = id_at_the_edges(self.data)
        self.finish(error_reply(id, error), error)

    def respond(self, status: int, body: bytes, headers: HeaderList = _JSON_HEADERS) -> bool:
        """The whole response. False if it is too late for that."""
        with self._lock:
            if self.started or self.ended:
                return False
            self.started = self.ended = True
            self._output(status, headers + self.extra, body, False)
        self.scheduler.timers.cancel(self)
        return True

    def stream(self, data: bytes, more: bool = True) -> None:
        with self._lock:
            if self.ended:
                return
            self.ended = not more
            if self.started:
                kept_up = self._output(0, (), data, more)
            else:
                self.started = True
                kept_up = self._output(200, _STREAM_HEADERS + self.extra, data, more)
        if not kept_up or self.detach and not more:
            self.disconnect()
        elif not more:
            self.scheduler.timers.cancel(self)

    def keep_alive(self) -> None:
        """Proxies close a connection that is quiet, so from now on we send comments."""
        with self._lock:
            if not self.ended:
                self.scheduler.timers.set(self, KEEP_ALIVE_SECONDS, self._send_comment)

    def _send_comment(self) -> None:
        expiry = self.access_token and self.access_token.expires_at
        if expiry and expiry < time.time() and self.only_listens:  # It must not outlive its token.
            self.stream(b"", more=False)
            self.disconnect()
        elif self.streams:
            self.stream(SSE_KEEP_ALIVE)
            self.keep_alive()

    def disconnect(self) -> None:
        """The client is gone. That cancels a modern request, and only that ("Cancellation")."""
        with self._lock:
            self.ended = True
        self.scheduler.timers.cancel(self)
        self.scheduler.cancel(self)
        if self.detach:
            self.detach(self)
        elif self.modern:
            for call in self.calls():  # Each cancels its own reads, after its task.
                call.cancel()
