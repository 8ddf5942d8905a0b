"""MCPServer: its settings, and the ways to serve it."""

from __future__ import annotations

import functools
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Callable, Literal, overload

from ..mini.handler import Handler
from ..mini.server import Function, MiniServer, Visible, code_flags
from ..wire.codec import MAX_MESSAGE_SIZE, JsonObject
from .call import Call, Channel, Dialogues, LiveSession
from .catalog import CacheHint
from .engine import Engine
from .runner import Runner
from .running.lifespan import Lifespan
from .running.scheduler import Limits
from .service import Service

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

    from .connection import Connection
    from .context import Context
    from .guard import Guard
    from .http.asgi import ASGIApp
    from .http.httpd import HTTPService
    from .http.wsgi import WSGIApp
    from .tokens import AuthSettings

_IS_ASYNC = 0x80 | 0x200  # inspect.CO_COROUTINE and CO_ASYNC_GENERATOR, without loading inspect
# The official SDK takes these. Here they have nothing to change, so they are let through.
_INERT_SETTINGS = (
    *("debug", "log_level", "dependencies", "json_response", "json_cancel_on_disconnect"),
    *("warn_on_duplicate_tools", "warn_on_duplicate_resources", "warn_on_duplicate_prompts"),
)
_HTTP_SETTINGS = (
    *("host", "port", "ssl_context", "max_connections", "request_timeout", "shutdown_timeout"),
    *("streamable_http_path", "sse_path", "message_path", "health_path"),
    *("allowed_hosts", "allowed_origins", "stateless_http", "max_sessions", "session_idle_timeout"),
)


class MCPServer(MiniServer):
    """An MCP server. docs/server.md describes each setting, and docs/http.md those of HTTP."""

    _core_type = Engine
    _core: Engine
    _session: LiveSession
    _host_pumps = True  # A serial server's handlers run on a thread of the program's.

    def __init__(
        self,
        name: str | None = None,
        title: str | None = None,
        description: str | None = None,
        instructions: str | None = None,
        website_url: str | None = None,
        icons: Sequence[JsonObject] | None = None,
        version: str = "",
        *,
        lifespan: Callable[[MCPServer], Any] | None = None,
        serial: bool = False,
        expose_errors: bool = False,
        ignore_unknown_arguments: bool = False,
        cache_hints: dict[str, CacheHint] | None = None,
        page_size: int = 1000,
        max_message_size: int = MAX_MESSAGE_SIZE,
        max_threads: int = 64,
        max_queued: int = 1024,
        max_waiting: int = 256,
        input_timeout: float = 600,
        state_key: bytes | str | None = None,
        token_verifier: Any = None,
        auth: AuthSettings | None = None,
        middleware: Sequence[Callable[[Context], Any]] | None = None,
        **http: Any,
    ) -> None:
        super().__init__(
            name,
            title,
            description,
            instructions,
            website_url,
            icons,
            version,
            expose_errors=expose_errors,
            ignore_unknown_arguments=ignore_unknown_arguments,
            page_size=page_size,
            max_message_size=max_message_size,
        )
        key = os.urandom(32) if state_key is None else state_key
        if isinstance(key, str):
            key = key.encode()
        if len(key) < 32:
            raise ValueError("state_key must have at least 32 bytes")
        if max_threads < 1:
            raise ValueError("max_threads must be at least 1")
        if (token_verifier is None) != (auth is None):
            raise ValueError("token_verifier and auth=AuthSettings(...) are given together")
        self._http: dict[str, Any] = {
            "token_verifier": token_verifier,
            "auth": auth,
            **_http_settings(http),
        }
        self._session = LiveSession()
        engine = self._core
        limits = Limits(
            serial=serial,
            max_threads=max_threads,
            max_queued=max_queued,
            max_message_size=max_message_size,
        )
        engine.lifespan = Lifespan(lifespan and functools.partial(lifespan, self), limits)
        engine.dialogues = Dialogues(max_waiting, input_timeout, key)
        engine.cache_hints = cache_hints or {}
        for hook in middleware or ():
            self.middleware(hook)

    def middleware(self, hook: Function) -> Function:
        """Decorate `hook(ctx)` to run it round each request. It may raise MCPError to refuse the
        request, and may `error = yield` once to go on when the request has ended."""
        if code_flags(hook) & _IS_ASYNC:
            raise TypeError("middleware is a plain function or generator, for async handlers too")
        self._guard().middleware.append(hook)
        return hook

    def _guard(self) -> Guard:
        from .guard import Guard

        self._core.guard = self._core.guard or Guard(self._new_context)
        return self._core.guard

    def _new_context(self, call: Call) -> Context:
        from .context import Context

        return Context(self, self._core, call)

    def _runner(self, handler: Handler, visible: Visible | None, scopes: Sequence[str]) -> Runner:
        if visible:
            self._guard()
        return Runner(handler, visible, scopes, self._new_context, self._core.dialogues)

    def notify_resource_updated(self, uri: str) -> None:
        """Tell the clients that subscribe to this resource. Any thread may call it."""
        self._core.subscriptions.publish("resources", uri)

    def run(self, transport: str = "stdio", **settings: Any) -> None:
        """Serve over "stdio", "streamable-http" (or "http") or "sse" until told to stop."""
        self._service(transport, settings).run(self._host_pumps)

    @overload
    def start(self, transport: Literal["stdio"] = "stdio", **settings: Any) -> Service: ...
    @overload
    def start(self, transport: str, **settings: Any) -> HTTPService: ...
    def start(self, transport: str = "stdio", **settings: Any) -> Service:
        """As `run`, in the background. The result has `stop()` and, for HTTP, `url` and `port`."""
        service = self._service(transport, settings)
        service.begin(self._host_pumps)
        return service

    def _service(self, transport: str, settings: dict[str, Any]) -> Service:
        if transport == "stdio":
            from .stdio import StdioService

            if unknown := ", ".join(settings.keys() - {"shutdown_timeout"}):
                raise TypeError(f'stdio has no {unknown}: did you mean run("streamable-http")?')
            timeout = (self._http | settings).get("shutdown_timeout", 5)
            return StdioService(self._core, timeout)
        if transport not in ("streamable-http", "http", "sse"):
            raise ValueError(f'the transport is "stdio", "streamable-http" or "sse": {transport!r}')
        from .http.httpd import HTTPService

        paths: dict[str, Any] = {"sse_path": "/sse"} if transport == "sse" else {}
        return HTTPService(self._core, **(paths | self._http | _http_settings(settings)))

    def pump(self, timeout: float | None = 0) -> int:
        """With serial=True and `start`: run handlers that are due, and return how many."""
        return self._core.lifespan.scheduler.pump.pump(timeout)

    def asgi_app(self, **settings: Any) -> ASGIApp:
        from .http.asgi import ASGIApp

        return ASGIApp(self._core, self._http | _http_settings(settings))

    streamable_http_app = asgi_app

    def wsgi_app(self, **settings: Any) -> WSGIApp:
        from .http.wsgi import WSGIApp

        return WSGIApp(self._core, self._http | _http_settings(settings))

    def _reply_to(self, message: bytes) -> bytes | None:
        import queue

        engine = self._core
        lifespan = engine.lifespan
        if not lifespan.held:
            lifespan.enter(thread="calls", hold=True)
        if lifespan.scheduler.on_own_loop():
            raise RuntimeError("handle() would block the loop that async handlers run on")
        channel = Channel(lifespan.scheduler, self._session, lifespan.variables())
        channel.mode = "caller"
        channel.solo = True
        replies: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        accept = functools.partial(engine.accept, channel)
        engine.receive(message, self._session, lambda reply, error: replies.put(reply), accept)
        return replies.get()

    def connect(
        self, send: Callable[[bytes], object], loop: AbstractEventLoop | None = None
    ) -> Connection:
        """Serve one client over any two-way channel. Any thread may call `send(message)`."""
        from .connection import Connection

        return Connection(self._core, send, loop)

    def close(self) -> None:
        """Leave the lifespan that `handle` or a web server entered, as exit handlers would."""
        self._core.lifespan.let_go()


class FastMCP(MCPServer):
    """MCPServer with the name and the order of arguments that the official SDK 1.x has."""

    def __init__(self, name: str | None = None, instructions: str | None = None, **settings: Any):
        # There, `def` tools ran one at a time, and code written for it counts on that.
        super().__init__(name, instructions=instructions, **{"serial": True, **settings})
        # Unasked, they get a daemon thread, so that one which hangs holds nothing up.
        self._host_pumps = "serial" in settings


def _http_settings(given: dict[str, Any]) -> dict[str, Any]:
    for name in given:
        if name not in _HTTP_SETTINGS + _INERT_SETTINGS:
            raise TypeError(f"unknown setting {name!r}; HTTP has {', '.join(_HTTP_SETTINGS)}")
        if name.endswith("_path") and given[name] and not given[name].startswith("/"):
            raise ValueError(f"{name} must begin with a slash")
    return {name: value for name, value in given.items() if name in _HTTP_SETTINGS}
