"""From an HTTP request to its response. The built-in server, ASGI and WSGI are shells round it."""

from __future__ import annotations

import contextvars
import functools
import urllib.parse
from collections.abc import Sequence
from typing import Any, Callable

from ...core.jsonrpc import MCPError
from ...core.lifecycle import REVISIONS
from ...core.request import Finish
from ...wire.codec import JsonObject
from ...wire.sse import SSE_KEEP_ALIVE, sse_event
from ..engine import Engine
from ..tokens import AuthSettings
from .access import RESOURCE_METADATA, Access
from .exchange import SMALL_BODY, Exchange
from .mirrors import LEGACY_VERSIONS, check_mirrors, stated_version
from .response import Output, Refusal
from .sessions import Sessions, WebSession

Route = Callable[[Exchange], object]


class Endpoint:
    def __init__(
        self,
        engine: Engine,
        *,
        token_verifier: Any = None,
        auth: AuthSettings | None = None,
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
        self.max_body = engine.max_message_size
        self.access = Access(token_verifier, auth, host, allowed_hosts, allowed_origins)
        self.sessions = Sessions(engine, max_sessions, session_idle_timeout, stateless_http)
        self.path = streamable_http_path.rstrip("/")
        self._message_path = message_path
        self._health_path = health_path
        self._routes: dict[str, dict[str, Route]] = {
            self.path: {"POST": self._post, "GET": self._listen, "DELETE": self._delete}
        }
        if sse_path:
            self._routes[sse_path.rstrip("/")] = {"GET": self._open_old_stream}
            methods = self._routes.setdefault(message_path.rstrip("/"), {})
            methods["POST"] = self._post_to_old_stream

    def new_exchange(
        self, variables: contextvars.Context, headers: dict[str, str], output: Output
    ) -> Exchange:
        return Exchange(self.access, self.engine.lifespan.scheduler, variables, headers, output)

    def too_large(self) -> Refusal:
        return Refusal(413, self.engine.too_large().message)

    def declares_too_much(self, exchange: Exchange) -> bool:
        length = exchange.headers.get("content-length", "")
        return length.isdecimal() and (len(length) > 18 or int(length) > self.max_body)

    def serve(
        self, exchange: Exchange, method: str, path: str, route: Route | None = None
    ) -> Route | None:
        """The response goes to the exchange's output, now or later.

        The route depends on the request's head alone. It is returned if a shell may pass it in
        again for an equal head.
        """
        try:
            route = route or self._route(exchange, method, path.rstrip("/"))
            reusable = None if exchange.extra else route
            route(exchange)
            return reusable
        except MCPError as error:
            exchange.fail(error)
            return None

    def _route(self, exchange: Exchange, method: str, path: str) -> Route:
        access = self.access
        if path == self._health_path and method in ("GET", "HEAD"):  # Probes use any Host.
            return _report_health
        access.check_site(exchange)
        if method == "OPTIONS":
            return access.preflight
        if access.auth and method == "GET" and path.startswith(RESOURCE_METADATA):
            return access.send_metadata
        if exchange.prefix and not path:  # Mounted under a prefix, that alone is the endpoint too.
            path = self.path
        methods = self._routes.get(path)
        if methods is None:
            raise Refusal(404, f"Not found. The endpoint is {exchange.prefix}{self.path}")
        if method not in methods:
            raise Refusal(405, "Method not allowed", (("Allow", ", ".join(methods)),))
        route = methods[method]
        # A web page can post any other type without asking first.
        media_type, _, _ = exchange.headers.get("content-type", "").partition(";")
        if method == "POST" and media_type.strip().lower() != "application/json":
            route = _refuse_media_type
        if access.auth:
            return functools.partial(access.authenticate, route)
        return route

    def _post(self, exchange: Exchange) -> None:
        if exchange.headers.get("mcp-protocol-version") in LEGACY_VERSIONS:
            self.sessions.join(exchange, exchange.headers.get("mcp-session-id"))
        else:
            exchange.modern = True
        _require_room(exchange)
        accept = functools.partial(self._accept, exchange)
        self.engine.receive(exchange.data, exchange.session, exchange.finish, accept)

    def _accept(self, exchange: Exchange, message: JsonObject, data: bytes, finish: Finish) -> None:
        stated = stated_version(message)
        if stated is None and message.get("method") == "initialize" and "id" in message:
            exchange.modern = False
            exchange.session = session = WebSession()
            finish = functools.partial(self._initialized, exchange, session)
        else:
            check_mirrors(exchange.headers, message, stated)
            exchange.keep_alive()
        self.engine.accept(exchange, message, data, finish)

    def _initialized(
        self,
        exchange: Exchange,
        session: WebSession,
        reply: bytes | None,
        error: BaseException | None,
    ) -> None:
        if error is None and not self.sessions.stateless:
            self.sessions.keep(exchange, session)
        exchange.finish(reply, error)

    def _kept_session(self, exchange: Exchange) -> WebSession:
        """GET and DELETE exist only for sessions ("Earlier Streamable HTTP Revisions")."""
        id = exchange.headers.get("mcp-session-id")
        version = exchange.headers.get("mcp-protocol-version")
        if version is not None and version not in REVISIONS:
            raise Refusal(400, f"MCP-Protocol-Version must be one of {', '.join(REVISIONS)}")
        if id is None or self.sessions.stateless or version not in LEGACY_VERSIONS:
            raise Refusal(405, "Without a session, only POST is allowed", (("Allow", "POST"),))
        session = self.sessions.join(exchange, id)
        if session.unavailable:
            raise session.unavailable
        return session

    def _listen(self, exchange: Exchange) -> None:
        self.sessions.attach(exchange, self._kept_session(exchange))
        exchange.stream(SSE_KEEP_ALIVE)
        exchange.keep_alive()

    def _delete(self, exchange: Exchange) -> None:
        self.sessions.end(self._kept_session(exchange))
        exchange.respond(200, b"", ())

    def _open_old_stream(self, exchange: Exchange) -> None:
        """2024-11-05, basic/transports, "HTTP with SSE": the first event says where to POST."""
        exchange.session = session = WebSession()
        session.bound_to_stream = True
        self.sessions.keep(exchange, session)
        self.sessions.attach(exchange, session)
        path = urllib.parse.quote(exchange.prefix + self._message_path)
        exchange.stream(sse_event(f"{path}?session_id={session.id}".encode(), b"endpoint"))
        exchange.keep_alive()

    def _post_to_old_stream(self, exchange: Exchange) -> None:
        query = dict(urllib.parse.parse_qsl(exchange.query))
        stream = self.sessions.join(exchange, query.get("session_id", "")).stream
        if stream is None:
            raise Refusal(404, "Unknown session: open the stream again")
        _require_room(exchange)
        exchange.relay = stream
        exchange.respond(202, b"", ())

        def finish(reply: bytes | None, error: BaseException | None) -> None:
            if reply:
                stream.send(reply)

        accept = functools.partial(self.engine.accept, exchange)
        self.engine.receive(exchange.data, exchange.session, finish, accept)


def _require_room(exchange: Exchange) -> None:
    """Parsing takes many times the memory of the text. A small message may be a cancellation."""
    if len(exchange.data) > SMALL_BODY:
        exchange.scheduler.require_room(len(exchange.data))


def _report_health(exchange: Exchange) -> None:
    exchange.respond(200, b'{"status":"ok"}')


def _refuse_media_type(exchange: Exchange) -> None:
    raise Refusal(415, "Content-Type must be application/json")
