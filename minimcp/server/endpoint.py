"""From an HTTP request to its response. The built-in server, ASGI and WSGI are shells round it."""

from __future__ import annotations

import urllib.parse

from ..core.jsonrpc import MCPError
from ..core.lifecycle import REVISIONS
from ..wire.sse import SSE_KEEP_ALIVE, sse_event
from .access import RESOURCE_METADATA, Access
from .exchange import Exchange, Refusal
from .sessions import Sessions
from .threads import Job
from .variables import own_variables

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any, Callable

    from .engine import Engine

_LEGACY_VERSIONS = {None, *(name for name, revision in REVISIONS.items() if not revision.modern)}


class Endpoint:
    def __init__(
        self,
        engine: Engine,
        *,
        host: str = "127.0.0.1",
        streamable_http_path: str = "/mcp",
        sse_path: str | None = None,
        message_path: str = "/message",
        health_path: str | None = "/health",
        allowed_hosts: Sequence[str] = (),
        allowed_origins: Sequence[str] = (),
        stateless_http: bool = False,
        max_sessions: int = 10_000,
        session_idle_timeout: float = 3600,
        **socket_settings: Any,  # for the built-in server; under another they are that one's
    ) -> None:
        self.engine = engine
        self.max_body: int = engine.server.max_message_size
        self.access = Access(engine, host, allowed_hosts, allowed_origins)
        self.sessions = Sessions(engine, max_sessions, session_idle_timeout, stateless_http)
        self.path = streamable_http_path.rstrip("/")
        self._message_path = message_path
        self._health_path = health_path
        self._gate = Job(self._authenticate)
        self._routes: dict[str, dict[str, Callable[[Exchange], None]]] = {
            self.path: {"POST": self._post, "GET": self._listen, "DELETE": self._delete}
        }
        if sse_path:
            self._routes[sse_path.rstrip("/")] = {"GET": self._open_old_stream}
            self._routes.setdefault(message_path.rstrip("/"), {})["POST"] = self._post_to_old_stream

    def too_large(self) -> Refusal:
        return Refusal(413, self.engine.too_large().message)

    def declares_too_much(self, exchange: Exchange) -> bool:
        length = exchange.headers.get("content-length", "")
        return length.isdecimal() and (len(length) > 18 or int(length) > self.max_body)

    def serve(self, exchange: Exchange, method: str, path: str, head: Any = None) -> None:
        """The response goes to the exchange's output, now or later.

        The route depends on nothing but the request's head. A shell that has one object for equal
        heads passes it, and the route is kept on that.
        """
        try:
            route = head and head.route or self._route(exchange, method, path.rstrip("/"))
            if head and not exchange.extra:
                head.route = route
            route(exchange)
        except MCPError as error:
            exchange.fail(error)

    def _route(self, exchange: Exchange, method: str, path: str) -> Callable[[Exchange], object]:
        auth, headers = self.access.auth, exchange.headers
        if path == self._health_path and method in ("GET", "HEAD"):  # Probes use any Host.
            return lambda exchange: exchange.respond(200, b'{"status":"ok"}')
        self.access.check_site(exchange)
        if method == "OPTIONS":
            return self.access.preflight
        if auth and method == "GET" and path.startswith(RESOURCE_METADATA):
            return lambda exchange: exchange.respond(200, self.access.metadata(auth))
        # Mounted under a prefix, the prefix alone is the endpoint too.
        methods = self._routes.get(self.path if exchange.prefix and not path else path)
        if methods is None:
            raise Refusal(404, f"Not found. The endpoint is {exchange.prefix}{self.path}")
        if method not in methods:
            raise Refusal(405, "Method not allowed", (("Allow", ", ".join(methods)),))
        route = methods[method]
        # A web page can post any other type without asking first.
        media_type = headers.get("content-type", "").partition(";")[0].strip().lower()
        if method == "POST" and media_type != "application/json":
            route = _refuse_media_type
        return route if auth is None else lambda exchange: self._guard(exchange, route)

    def _guard(self, exchange: Exchange, route: Callable[[Exchange], None]) -> None:
        exchange.route = route
        if not exchange.blocking:
            self.engine.runtime.gates.run(self._gate, exchange, exchange.reader)
        else:
            self._authenticate(exchange)

    def _authenticate(self, exchange: Exchange) -> None:
        try:
            exchange.variables = variables = own_variables(exchange.variables)
            variables.run(self.access.authenticate, exchange, self.access.auth)  # type: ignore[arg-type]
            if not exchange.ended:
                exchange.route(exchange)
        except MCPError as error:
            exchange.fail(error)

    def _post(self, exchange: Exchange) -> None:
        headers = exchange.headers
        if headers.get("mcp-protocol-version") in _LEGACY_VERSIONS:
            self.sessions.join(exchange, headers.get("mcp-session-id"))
        else:
            exchange.modern = True
        self.engine.receive(exchange.data, exchange, exchange.finish)

    def _join_kept_session(self, exchange: Exchange) -> None:
        """GET and DELETE exist only for sessions ("Earlier Streamable HTTP Revisions")."""
        id, version = map(exchange.headers.get, ("mcp-session-id", "mcp-protocol-version"))
        if version is not None and version not in REVISIONS:
            raise Refusal(400, f"MCP-Protocol-Version must be one of {', '.join(REVISIONS)}")
        if id is None or self.sessions.stateless or version not in _LEGACY_VERSIONS:
            raise Refusal(405, "Without a session, only POST is allowed", (("Allow", "POST"),))
        self.sessions.join(exchange, id)
        if exchange.session.unavailable:
            raise exchange.session.unavailable

    def _listen(self, exchange: Exchange) -> None:
        self._join_kept_session(exchange)
        self.sessions.attach(exchange)
        exchange.stream(SSE_KEEP_ALIVE)

    def _delete(self, exchange: Exchange) -> None:
        self._join_kept_session(exchange)
        self.sessions.end(exchange.session)
        exchange.respond(200, b"", ())

    def _open_old_stream(self, exchange: Exchange) -> None:
        """2024-11-05, basic/transports, "HTTP with SSE": the first event says where to POST."""
        self.sessions.renew(exchange)
        exchange.session.bound_to_stream = True
        self.sessions.keep(exchange)
        self.sessions.attach(exchange)
        path = urllib.parse.quote(exchange.prefix + self._message_path)
        exchange.stream(sse_event(f"{path}?session_id={exchange.session.id}".encode(), b"endpoint"))

    def _post_to_old_stream(self, exchange: Exchange) -> None:
        self.sessions.join(
            exchange, urllib.parse.parse_qs(exchange.query).get("session_id", "?")[0]
        )
        exchange.relay = stream = getattr(exchange.session, "stream", None)
        if stream is None:
            raise Refusal(404, "Unknown session: open the stream again")
        exchange.respond(202, b"", ())
        self.engine.receive(exchange.data, exchange, lambda reply, _: reply and stream.send(reply))


def _refuse_media_type(exchange: Exchange) -> None:
    raise Refusal(415, "Content-Type must be application/json")
