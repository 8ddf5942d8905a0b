"""The sessions of legacy HTTP clients (2025-11-25, basic/transports, "Session Management").

An id is `revision.process.random`. So a replica that never saw the session can still serve
what needs no state, and the process that ended a session can tell that it did.
"""

from __future__ import annotations

import functools
import os
import threading
import time
from collections.abc import Sequence

from ...core.jsonrpc import METHOD_NOT_FOUND, MCPError
from ...core.lifecycle import REVISIONS
from ...wire.codec import JsonObject, encode
from ..call import LiveSession
from ..engine import Engine
from .exchange import Exchange
from .mirrors import LEGACY_VERSIONS
from .response import Refusal

# What a client that sends no version header speaks (streamable-http, "Protocol Version Header").
_UNSTATED_REVISION = "2025-03-26"
_KEPT_OF_A_CLIENT = 2048  # bytes of JSON


class WebSession(LiveSession):
    id = ""
    caller: Sequence[str | None] | None = None
    expiry = 0.0
    stream: Exchange | None = None
    bound_to_stream = False  # as in the transport of 2024-11-05

    def in_use(self) -> bool:
        return bool(self.stream or self.calls)


class Sessions:
    def __init__(self, engine: Engine, limit: int, idle_timeout: float, stateless: bool) -> None:
        self._engine = engine
        self._limit = limit
        self._idle_timeout = idle_timeout
        self.stateless = stateless
        self._nonce = os.urandom(6).hex()
        self._live: dict[str, WebSession] = {}  # the least recently used first
        self._lock = threading.RLock()

    def _process(self) -> str:
        return f"{self._nonce}{os.getpid():x}"  # Forked workers share the nonce.

    def keep(self, exchange: Exchange, session: WebSession) -> None:
        """Give a session its id. Expired sessions go, and the oldest if need be."""
        _shrink(session)
        revision = session.revision.name if session.revision else "sse"
        session.id = f"{revision}.{self._process()}.{os.urandom(16).hex()}"
        session.caller = exchange.caller
        exchange.extra += (("Mcp-Session-Id", session.id),)
        with self._lock:
            for _ in range(len(self._live)):
                oldest = self._oldest()
                if len(self._live) < self._limit and time.monotonic() <= oldest.expiry:
                    break
                if oldest.in_use():
                    self._touch(oldest)
                else:
                    self.end(oldest)
            if len(self._live) >= self._limit:  # Every one is in use.
                self.end(self._oldest())
            self._touch(session)

    def _oldest(self) -> WebSession:
        return next(iter(self._live.values()))

    def _touch(self, session: WebSession) -> None:
        session.expiry = time.monotonic() + self._idle_timeout
        self._live.pop(session.id, None)
        self._live[session.id] = session

    def join(self, exchange: Exchange, id: str | None) -> WebSession:
        """Give a legacy exchange its session, or a stand-in that holds only the revision."""
        with self._lock:
            session = self._live.get(id or "")
            if session and time.monotonic() > session.expiry and not session.in_use():
                self.end(session)
            elif session and session.caller == exchange.caller:
                self._touch(session)
                exchange.session = session
                return session
        exchange.session = session = WebSession()
        if id is None or self.stateless:
            reason = "This needs a session, and the request has no Mcp-Session-Id"
            session.unavailable = MCPError(METHOD_NOT_FOUND, reason)
            version = exchange.headers.get("mcp-protocol-version", _UNSTATED_REVISION)
        else:
            session.unavailable = Refusal(404, "Unknown session: initialize again")
            version, _, rest = id.partition(".")
            if version not in LEGACY_VERSIONS or rest.startswith(self._process() + "."):
                raise session.unavailable
        session.revision = REVISIONS.get(version)
        return session

    def attach(self, exchange: Exchange, session: WebSession) -> None:
        """Make this the session's one stream for what belongs to no request."""
        with self._lock:
            earlier = session.stream
            session.stream = exchange
            exchange.detach = functools.partial(self._detach, session)
            if not session.bound_to_stream:
                session.ready = True
            if session.id in self._live:
                self._engine.subscriptions.attach(session, exchange.send)
        if earlier:
            earlier.stream(b"", more=False)

    def _detach(self, session: WebSession, exchange: Exchange) -> None:
        with self._lock:
            if session.stream is exchange:
                session.stream = None
                self._touch(session)
                self._engine.subscriptions.attach(session, None)
                if session.bound_to_stream:
                    self.end(session)

    def end(self, session: WebSession) -> None:
        with self._lock:
            self._live.pop(session.id, None)
            stream = session.stream
            session.stream = None
            session.unavailable = Refusal(404, "The session has ended: initialize again")
        self._engine.disconnect(session)
        if stream:
            stream.stream(b"", more=False)

    def close(self) -> None:
        for session in list(self._live.values()):
            self.end(session)


def _is_long(value: JsonObject) -> bool:
    try:
        return len(encode(value)) > _KEPT_OF_A_CLIENT
    except RecursionError:
        return True


def _shrink(session: WebSession) -> None:
    """Thousands are kept, so of a long introduction only what we use is."""
    if _is_long(session.client_info):
        session.client_info = {
            key: text[:200]
            for key, text in session.client_info.items()
            if key in ("name", "version") and isinstance(text, str)
        }
    if _is_long(session.capabilities):
        session.capabilities = {
            name: {part: {} for part in ("form", "url", "tools") if part in parts}
            for name, parts in session.capabilities.items()
            if name in ("elicitation", "sampling", "roots") and isinstance(parts, dict)
        }
