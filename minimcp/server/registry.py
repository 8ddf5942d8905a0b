"""The half of MCPServer that registers functions."""

from __future__ import annotations

import sys

from ..wire.records import ToolAnnotations
from .tools import ToolHandler

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any, Callable, TypeVar, overload

    from .context import Context
    from .engine import Engine

    Function = TypeVar("Function", bound=Callable[..., Any])
    Visible = Callable[[Context], object]

_TOOL_NAME_CHARACTERS = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-."


class Registry:
    _engine: Engine
    ignore_unknown_arguments: bool

    if TYPE_CHECKING:

        @overload
        def tool(self, name: Function) -> Function: ...
        @overload
        def tool(
            self, name: str | None = None, **options: Any
        ) -> Callable[[Function], Function]: ...
        def tool(self, name: Any = None, **options: Any) -> Any: ...

        prompt = completion = tool
    else:

        def tool(self, name=None, **options):
            """Decorate a function to serve it as a tool. It takes the options of `add_tool`."""
            return _decorator(self.add_tool, name, options)

        def prompt(self, name=None, **options):
            """Decorate a function to serve it as a prompt, with the options of `add_prompt`."""
            return _decorator(self.add_prompt, name, options)

        def completion(self, name=None):
            """Decorate `function(ref, argument, context)`, which suggests values of an argument."""
            return _decorator(self._set_completion, name, {})

    def _set_completion(self, function: Any, name: object) -> None:
        from .prompts import CompletionHandler

        handler = CompletionHandler(self._engine, function, typed=False)
        self._engine.methods["completion/complete"] = handler.serve
        self._engine.capabilities["completions"] = {}

    def resource(self, uri: str, **options: Any) -> Callable[[Function], Function]:
        """Decorate a function to serve it at a URI or template, as `add_resource` does."""
        if not isinstance(uri, str):
            raise TypeError('a resource needs a URI: @server.resource("notes://today")')
        return _decorator(self.add_resource, uri, options)  # type: ignore[no-any-return]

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
            if len(name) > 128 or name.strip(_TOOL_NAME_CHARACTERS):  # server/tools, "Tool Names"
                advice = "hosts may refuse a name that is not 1 to 128 of A-Z a-z 0-9 _ - ."
                print(f"tool {name!a}: {advice}", file=sys.stderr)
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


class _Registering:
    """Gives the name of what is being registered, and puts it in any error."""

    def __init__(self, kind: str, function: Any, name: str | None) -> None:
        self.kind = kind
        self.name = name or getattr(getattr(function, "func", function), "__name__", "<")
        if getattr(getattr(function, "__code__", None), "co_flags", 0) & 0x220:  # either generator
            raise TypeError(f"{kind} {self.name!r} yields: return its result, and report progress")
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
