"""MCPServer: where functions are registered, and the ways to serve them."""

from __future__ import annotations

import _queue
import os

from ..wire.codec import MAX_MESSAGE_SIZE
from ..wire.lines import Oversized
from ..wire.records import ToolAnnotations
from .call import Channel
from .catalog import CacheHint, LiveCatalog
from .engine import Engine
from .runtime import Runtime, running_loop
from .threads import log_exception
from .tools import ToolHandler

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any, Callable, TypeVar, overload

    from .context import Context
    from .service import Service

    Function = TypeVar("Function", bound=Callable[..., Any])
    Visible = Callable[[Context], object]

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


class MCPServer:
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

    if TYPE_CHECKING:

        @overload
        def tool(self, name: Function) -> Function: ...
        @overload
        def tool(
            self, name: str | None = None, **options: Any
        ) -> Callable[[Function], Function]: ...
        def tool(self, name: Any = None, **options: Any) -> Any: ...

        prompt = tool
    else:

        def tool(self, name=None, **options):
            """Decorate a function to serve it as a tool. It takes the options of `add_tool`."""
            return _decorator(self.add_tool, name, options)

        def prompt(self, name=None, **options):
            """Decorate a function to serve it as a prompt, with the options of `add_prompt`."""
            return _decorator(self.add_prompt, name, options)

    def resource(self, uri: str, **options: Any) -> Callable[[Function], Function]:
        """Decorate a function to serve it at a URI or template, as `add_resource` does."""
        if not isinstance(uri, str):
            raise TypeError('a resource needs a URI: @server.resource("notes://today")')
        return _decorator(self.add_resource, uri, options)  # type: ignore[no-any-return]

    def completion(self, function: Any = None) -> Any:
        """Decorate `function(ref, argument, context)`, which suggests values for an argument."""
        if function is None:
            return self.completion
        from .prompts import CompletionHandler

        handler = CompletionHandler(self._engine, function, typed=False)
        self._engine.methods["completion/complete"] = handler.serve
        self._engine.capabilities["completions"] = {}
        return function

    def middleware(self, hook: Function) -> Function:
        """Decorate `hook(ctx)` to run it round each request. It may raise MCPError to refuse the
        request, and may `error = yield` once to go on when the request has ended."""
        if getattr(getattr(hook, "__code__", None), "co_flags", 0) & 0x280:  # either async kind
            raise TypeError("middleware is a plain function or generator, for async handlers too")
        self._engine.middleware.append(hook)
        self._engine.guard_requests()
        return hook

    def add_tool(
        self,
        fn: Callable[..., Any],
        name: str | None = None,
        title: str | None = None,
        description: str | None = None,
        annotations: dict[str, Any] | None = None,
        icons: Sequence[dict[str, Any]] | None = None,
        meta: dict[str, Any] | None = None,
        structured_output: bool | None = None,
        *,
        input_schema: dict[str, Any] | None = None,
        output_schema: dict[str, Any] | None = None,
        visible: Visible | None = None,
        scopes: Sequence[str] = (),
    ) -> None:
        with _Registering("tool", fn, name) as name:
            typed, lenient = input_schema is None, self.ignore_unknown_arguments
            handler = ToolHandler(self._engine, fn, visible, typed=typed, ignore_unknown=lenient)
            handler.scopes = (scopes,) if isinstance(scopes, str) else tuple(scopes)
            inputs, outputs = handler.schemas(input_schema, output_schema, structured_output)
            hints = annotations and ToolAnnotations(**annotations)
            own = {"inputSchema": inputs, "outputSchema": outputs, "annotations": hints}
            self._add("tools", handler, name, title, description, icons, meta, own)

    def add_prompt(
        self,
        fn: Callable[..., Any],
        name: str | None = None,
        title: str | None = None,
        description: str | None = None,
        icons: Sequence[dict[str, Any]] | None = None,
        meta: dict[str, Any] | None = None,
        *,
        visible: Visible | None = None,
    ) -> None:
        from .prompts import PromptHandler

        with _Registering("prompt", fn, name) as name:
            lenient = self.ignore_unknown_arguments
            handler = PromptHandler(self._engine, fn, visible, ignore_unknown=lenient)
            own = {"arguments": handler.arguments()}
            self._add("prompts", handler, name, title, description, icons, meta, own)

    def add_resource(
        self,
        fn: Callable[..., Any],
        uri: str,
        *,
        name: str | None = None,
        title: str | None = None,
        description: str | None = None,
        mime_type: str | None = None,
        icons: Sequence[dict[str, Any]] | None = None,
        annotations: dict[str, Any] | None = None,
        meta: dict[str, Any] | None = None,
        visible: Visible | None = None,
        allow_any_path: bool = False,
    ) -> None:
        from .resources import ResourceHandler

        with _Registering("resource", fn, uri):
            handler = ResourceHandler(self._engine, fn, visible)
            handler.mime_type, handler.allow_any_path = mime_type, allow_any_path
            handler.check_variables(uri)
            kind, key = ("resourceTemplates", "uriTemplate") if "{" in uri else ("resources", "uri")
            own = {key: uri, "mimeType": mime_type, "annotations": annotations}
            name = name or str(getattr(fn, "__name__", uri))
            self._add(kind, handler, name, title, description, icons, meta, own)

    def _add(self, kind: str, handler: Any, name: str, *details: Any) -> None:
        title, description, icons, meta, own = details
        description = description or handler.signature.description or None
        shared = {"name": name, "title": title, "description": description}
        self._engine.catalog.add(kind, {**shared, **own, "icons": icons, "_meta": meta}, handler)
        self._engine.subscriptions.publish(kind.replace("Template", ""))

    def remove_tool(self, name: str) -> None:
        self._remove("tools", name)

    def remove_prompt(self, name: str) -> None:
        self._remove("prompts", name)

    def remove_resource(self, uri: str) -> None:
        self._remove("resourceTemplates" if "{" in uri else "resources", uri)

    def _remove(self, kind: str, key: str) -> None:
        self._engine.catalog.remove(kind, key)
        self._engine.subscriptions.publish(kind.replace("Template", ""))

    def notify_resource_updated(self, uri: str) -> None:
        """Tell the clients that subscribe to this resource. Any thread may call it."""
        self._engine.subscriptions.publish("resources", uri)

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
            runtime.open(pumped=True, hold=True)
        if runtime.tasks.active and running_loop() is runtime.handler_loop().loop:
            raise RuntimeError("handle() would block the loop that async handlers run on")
        replies: Any = _queue.SimpleQueue()
        self._engine.receive(data, self._solo, lambda reply, error: replies.put(reply))
        return replies.get()  # type: ignore[no-any-return]

    def connect(self, send: Callable[[bytes], object]) -> Connection:
        """Serve one client over any two-way channel. Any thread may call `send(message)`."""
        return Connection(self._engine, send)

    def close(self) -> None:
        """Leave the lifespan that `handle` or a web server entered, as exit handlers would."""
        self._runtime.let_go()


class FastMCP(MCPServer):
    """MCPServer with the name and the order of arguments that the official SDK 1.x has."""

    def __init__(self, name: str | None = None, instructions: str | None = None, **settings: Any):
        super().__init__(name, instructions=instructions, **settings)


class Connection:
    """Give `receive` each message from the client, and call `close` when the client has gone."""

    def __init__(self, engine: Engine, send: Callable[[bytes], object]) -> None:
        engine.runtime.open()
        self._engine = engine
        self._send = send
        self._channel = Channel(self._finish)
        self._open = [True]
        engine.subscriptions.attach(self._channel.session, self._finish)

    def receive(self, message: bytes) -> None:
        if len(message) > self._engine.server.max_message_size:
            self._finish(self._engine.refuse_oversized(Oversized(message)), None)
        elif self._open:
            self._engine.receive(message, self._channel, self._finish)

    def _finish(self, message: bytes | None, error: object = None) -> None:
        try:
            if message:
                self._send(message)
        except Exception as failure:  # One broken channel must cost other clients nothing.
            log_exception(failure)

    def close(self) -> None:
        if self._open and self._open.pop():
            self._engine.disconnect(self._channel)
            self._engine.runtime.close()


class _Registering:
    """Gives the name of what is being registered, and puts it in any error."""

    def __init__(self, kind: str, function: Any, name: str | None) -> None:
        self.kind = kind
        self.name = name or getattr(getattr(function, "func", function), "__name__", "<")
        if not isinstance(self.name, str) or self.name.startswith("<"):
            raise TypeError(f"this {kind} needs a name: pass name=")

    def __enter__(self) -> str:
        return self.name

    def __exit__(self, kind: Any, error: BaseException | None, traceback: object) -> None:
        for plain in (TypeError, ValueError):
            if isinstance(error, plain):
                raise plain(f"{self.kind} {self.name!r}: {error}") from None


def _decorator(add: Callable[..., None], name: Any, options: dict[str, Any]) -> Any:
    def register(function: Any) -> Any:
        add(function, None if callable(name) else name, **options)
        return function

    return register(name) if callable(name) else register


def _http_settings(given: dict[str, Any]) -> dict[str, Any]:
    for name in given:
        if name not in _HTTP_SETTINGS + _INERT_SETTINGS:
            raise TypeError(f"unknown setting {name!r}; HTTP has {', '.join(_HTTP_SETTINGS)}")
    return {name: value for name, value in given.items() if name in _HTTP_SETTINGS}
