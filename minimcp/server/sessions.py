"""The sessions of legacy HTTP clients (2025-11-25, basic/transports, "Session Management").

An id is `revision.process.random`. So a replica that never saw the session can still serve
what needs no state, and the process that ended a session can tell that it did.
"""

from __future__ import annotations

import _thread
import os
import time

from ..core.jsonrpc import METHOD_NOT_FOUND, MCPError
from ..core.lifecycle import REVISIONS, revision_named
from ..wire.codec import dumps
from .call import LiveSession
from .exchange import Refusal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .engine import Engine
    from .exchange import Exchange

# What a client that sends no version header speaks (streamable-http, "Protocol Version Header").
_UNSTATED_REVISION = "2025-03-26"
_KEPT_OF_A_CLIENT = 2048  # characters of JSON


class WebSession(LiveSession):
    id = ""
    caller: Any = None
    expiry = 0.0
    stream: Exchange | None = None
    bound_to_stream = False  # as in the transport of 2024-11-05

    def __init__(self) -> None:
        self.running: set[Any] = set()  # shared, as a cancellation comes in a POST of its own


class Sessions:
    def __init__(self, engine: Engine, limit: int, idle_timeout: float, stateless: bool) -> None:
        self._engine = engine
        self._limit = limit
        self._idle_timeout = idle_timeout
        self.stateless = stateless
        self._nonce = os.urandom(6).hex()
        self._live: dict[str, WebSession] = {}  # the least recently used first
        self._lock = _thread.RLock()

    def _process(self) -> str:
        return f"{self._nonce}{os.getpid():x}"  # Forked workers share the nonce.

    def renew(self, exchange: Exchange) -> None:
        exchange.session = WebSession()
        exchange.running = exchange.session.running

    def keep(self, exchange: Exchange) -> None:
        """Give the exchange's session an id. Expired sessions go, and the oldest if need be."""
        session = exchange.session
        if self.stateless and not session.bound_to_stream:
            return
        _shrink(session)
        revision = session.revision.name if session.revision else "sse"
        session.id = f"{revision}.{self._process()}.{os.urandom(16).hex()}"
        session.caller, now = exchange.caller, time.monotonic()
        exchange.extra += (("Mcp-Session-Id", session.id),)
        with self._lock:
            for _ in range(len(self._live)):
                oldest = next(iter(self._live.values()))
                if len(self._live) < self._limit and now <= oldest.expiry:
                    break
                self._touch(oldest, now) if oldest.stream or oldest.running else self.end(oldest)
            if len(self._live) >= self._limit:  # Every one is in use.
                self.end(next(iter(self._live.values())))
            self._touch(session, now)

    def _touch(self, session: WebSession, now: float) -> None:
        session.expiry = now + self._idle_timeout
        self._live[session.id] = self._live.pop(session.id, session)

    def join(self, exchange: Exchange, id: str | None) -> None:
        """Give a legacy exchange its session, or a stand-in that holds only the revision."""
        with self._lock:
            session, now = self._live.get(id or ""), time.monotonic()
            if session and now > session.expiry and not (session.stream or session.running):
                self.end(session)
            elif session and session.caller == exchange.caller:
                self._touch(session, now)
                exchange.session, exchange.running = session, session.running
                return
        version = exchange.headers.get("mcp-protocol-version", _UNSTATED_REVISION)
        if id is None or self.stateless:
            reason = "This needs a session, and the request has no Mcp-Session-Id"
            exchange.session.unavailable = MCPError(METHOD_NOT_FOUND, reason)
        else:
            version, _, rest = id.partition(".")
            exchange.session.unavailable = Refusal(404, "Unknown session: initialize again")
            revision = REVISIONS.get(version)
            if revision is None or revision.modern or rest.startswith(self._process() + "."):
                raise exchange.session.unavailable
        exchange.session.revision = revision_named(version)

    def attach(self, exchange: Exchange) -> None:
        """Make this the session's one stream for what belongs to no request."""
        session = exchange.session
        with self._lock:
            earlier, session.stream, exchange.standing = session.stream, exchange, True
            session.ready = session.ready or not session.bound_to_stream
            if session.id in self._live:
                self._engine.subscriptions.attach(session, exchange.send)
        if earlier:
            earlier.stream(b"", False)

    def detach(self, exchange: Exchange) -> None:
        session = exchange.session
        with self._lock:
            if session.stream is exchange:
                session.stream = None
                self._touch(session, time.monotonic())
                self._engine.subscriptions.attach(session, None)
                if session.bound_to_stream:
                    self.end(session)

    def end(self, session: WebSession) -> None:
        with self._lock:
            self._live.pop(session.id, None)
            stream, session.stream = session.stream, None
            session.unavailable = Refusal(404, "The session has ended: initialize again")
            self._engine.subscriptions.forget(session)
        for call in list(session.running):
            call.cancel()
        if stream:
            stream.stream(b"", False)

    def close(self) -> None:
        for session in list(self._live.values()):
            self.end(session)


def _is_long(value: Any) -> bool:
    try:
        return len(dumps(value)) > _KEPT_OF_A_CLIENT
    except RecursionError:
        return True


def _shrink(session: WebSession) -> None:
    """Thousands are kept, so of a long introduction only what we use is."""
    if _is_long(session.client_info):
        kept = [(key, session.client_info.get(key)) for key in ("name", "version")]
        session.client_info = {key: text[:200] for key, text in kept if isinstance(text, str)}
    if _is_long(session.capabilities):
        session.capabilities = {
            name: {part: {} for part in ("form", "url", "tools") if part in parts}
            for name, parts in session.capabilities.items()
            if name in ("elicitation", "sampling", "roots") and isinstance(parts, dict)
        }
