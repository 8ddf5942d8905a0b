"""MCPServer: its settings, and the ways to serve it."""

from __future__ import annotations

import _queue
import copy
import os

from ..wire.codec import MAX_MESSAGE_SIZE
from ..wire.lines import Oversized
from .call import Channel
from .catalog import CacheHint, LiveCatalog
from .engine import Engine
from .registry import Registry
from .runtime import Runtime, running_loop

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any, Callable

    from .connection import Connection
    from .context import Context
    from .service import Service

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


class MCPServer(Registry):
    """An MCP server. docs/server.md describes each setting, and docs/http.md those of HTTP."""

    def __init__(
        self,
        name: str | None = None,
        title: str | None = None,
        description: str | None = None,
        instructions: str | None = None,
        website_url: str | None = None,
        icons: Sequence[dict[str, Any]] | None = None,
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
        auth: Any = None,
        middleware: Sequence[Callable[[Context], Any]] | None = None,
        **http: Any,
    ) -> None:
        self.name = name or "minimcp"
        self.version = str(version or "0")
        self.instructions = instructions
        self.expose_errors = expose_errors
        self.ignore_unknown_arguments = ignore_unknown_arguments
        self.max_message_size = max_message_size
        self.max_waiting = max_waiting
        self.input_timeout = input_timeout
        key = os.urandom(32) if state_key is None else state_key
        self.state_key = key.encode() if isinstance(key, str) else key
        if len(self.state_key) < 32:
            raise ValueError("state_key must have at least 32 bytes")
        if min(page_size, max_threads, max_message_size) < 1:
            raise ValueError("page_size, max_threads and max_message_size must be at least 1")
        if (token_verifier is None) != (auth is None):
            raise ValueError("token_verifier and auth=AuthSettings(...) are given together")
        self.token_verifier = token_verifier
        self.auth = auth
        self._http = _http_settings(http)
        entering = (lambda: lifespan(self)) if lifespan else None
        self._runtime = Runtime(entering, serial, max_threads, max_queued)
        self._engine = Engine(self, LiveCatalog(page_size, cache_hints or {}), self._runtime)
        extra = {"title": title, "description": description, "websiteUrl": website_url}
        self._engine.info.update(item for item in {**extra, "icons": icons}.items() if item[1])
        self._solo = Channel(lambda message: None)
        self._solo.blocking, self._solo.solo, self._solo.streams = True, True, False
        for hook in middleware or ():
            self.middleware(hook)

    def run(self, transport: str = "stdio", **settings: Any) -> None:
        """Serve over "stdio", "streamable-http" (or "http") or "sse" until told to stop."""
        self._service(transport, settings).run()

    def start(self, transport: str = "stdio", **settings: Any) -> Any:
        """As `run`, in the background. The result has `stop()` and, for HTTP, `url` and `port`."""
        service = self._service(transport, settings)
        service.begin()
        return service

    def _service(self, transport: str, settings: dict[str, Any]) -> Service:
        if transport == "stdio":
            from .stdio import StdioService

            if unknown := ", ".join(settings.keys() - {"shutdown_timeout"}):
                raise TypeError(f'stdio has no {unknown}: did you mean run("streamable-http")?')
            return StdioService(self._engine, **settings)
        if transport not in ("streamable-http", "http", "sse"):
            raise ValueError(f'the transport is "stdio", "streamable-http" or "sse": {transport!r}')
        from .httpd import HTTPService

        paths = {"sse_path": "/sse"} if transport == "sse" else {}
        return HTTPService(self._engine, **{**paths, **self._http, **_http_settings(settings)})

    def pump(self, timeout: float | None = 0) -> int:
        """With serial=True and `start`: run handlers that are due, and return how many."""
        return self._runtime.pump(timeout)

    def asgi_app(self, **settings: Any) -> Any:
        from .asgi import ASGIApp

        return ASGIApp(self._engine, {**self._http, **_http_settings(settings)})

    streamable_http_app = asgi_app

    def wsgi_app(self, **settings: Any) -> Any:
        from .wsgi import WSGIApp

        return WSGIApp(self._engine, {**self._http, **_http_settings(settings)})

    def handle(self, message: bytes | str) -> bytes | None:
        """The reply to one message, or None if it has none. `def` handlers run on this thread."""
        data = message.encode("utf-8", "replace") if isinstance(message, str) else message
        if len(data) > self.max_message_size:
            return self._engine.refuse_oversized(Oversized(data))
        runtime = self._runtime
        if not runtime.held:
            runtime.open(hold=True, here=True)
        if runtime.tasks.active and running_loop() is runtime.handler_loop().loop:
            raise RuntimeError("handle() would block the loop that async handlers run on")
        replies: Any = _queue.SimpleQueue()
        channel = copy.copy(self._solo)
        channel.variables = runtime.variables()
        self._engine.receive(data, channel, lambda reply, error: replies.put(reply))
        return replies.get()  # type: ignore[no-any-return]

    def connect(self, send: Callable[[bytes], object], loop: Any = None) -> Connection:
        """Serve one client over any two-way channel. Any thread may call `send(message)`."""
        from .connection import Connection

        return Connection(self._engine, send, loop)

    def close(self) -> None:
        """Leave the lifespan that `handle` or a web server entered, as exit handlers would."""
        self._runtime.let_go()


class FastMCP(MCPServer):
    """MCPServer with the name and the order of arguments that the official SDK 1.x has."""

    def __init__(self, name: str | None = None, instructions: str | None = None, **settings: Any):
        # There, `def` tools ran one at a time, and code written for it counts on that.
        super().__init__(name, instructions=instructions, **{"serial": True, **settings})
        self._runtime.pumped = "serial" in settings


def _http_settings(given: dict[str, Any]) -> dict[str, Any]:
    for name in given:
        if name not in _HTTP_SETTINGS + _INERT_SETTINGS:
            raise TypeError(f"unknown setting {name!r}; HTTP has {', '.join(_HTTP_SETTINGS)}")
        if name.endswith("_path") and given[name] and not given[name].startswith("/"):
            raise ValueError(f"{name} must begin with a slash")
    return {name: value for name, value in given.items() if name in _HTTP_SETTINGS}
