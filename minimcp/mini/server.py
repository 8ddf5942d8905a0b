"""MiniServer: registering functions, and serving them on the calling thread."""

from __future__ import annotations

import contextlib
import contextvars
import os
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, Callable, TypeVar, overload

from ..base.log import log_fault
from ..base.variables import own_variables
from ..core.jsonrpc import INVALID_PARAMS, MCPError
from ..core.lifecycle import Session
from ..core.primitives import KEY_FIELDS
from ..core.request import Request
from ..schema.signature import Signature
from ..wire.codec import MAX_MESSAGE_SIZE, JsonObject
from ..wire.records import ToolAnnotations
from .core import MiniCore
from .handler import Handler
from .stdio import Stdio, Turn
from .tools import ToolHandler

Function = TypeVar("Function", bound=Callable[..., Any])
Visible = Callable[..., object]  # gets the Context

YIELDS = 0x20 | 0x200  # inspect.CO_GENERATOR and CO_ASYNC_GENERATOR, without loading inspect
_TOOL_NAME_CHARACTERS = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-."


class MiniServer:
    """An MCP server that needs no thread, socket or event loop. See docs/mini.md."""

    _core_type = MiniCore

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
        expose_errors: bool = False,
        ignore_unknown_arguments: bool = False,
        page_size: int = 1000,
        max_message_size: int = MAX_MESSAGE_SIZE,
    ) -> None:
        if min(page_size, max_message_size) < 1:
            raise ValueError("page_size and max_message_size must be at least 1")
        self.name = name or "minimcp"
        self.version = str(version or "0")
        self.instructions = instructions
        self._lenient = ignore_unknown_arguments
        self._session = Session()
        self._core = core = self._core_type(self.name, self.version)
        more = {"title": title, "description": description, "websiteUrl": website_url}
        core.info = core.info | {
            key: item for key, item in {**more, "icons": icons}.items() if item
        }
        core.instructions = instructions
        core.expose_errors = expose_errors
        core.max_message_size = max_message_size
        core.catalog.page_size = page_size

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

    def resource(self, uri: str, **options: Any) -> Callable[[Function], Function]:
        """Decorate a function to serve it at a URI or template, as `add_resource` does."""
        if not isinstance(uri, str):
            raise TypeError('a resource needs a URI: @server.resource("notes://today")')
        return _decorator(self.add_resource, uri, options)  # type: ignore[no-any-return]

    def add_tool(
        self,
        fn: Callable[..., Any],
        name: str | None = None,
        title: str | None = None,
        description: str | None = None,
        annotations: JsonObject | None = None,
        icons: Sequence[JsonObject] | None = None,
        meta: JsonObject | None = None,
        structured_output: bool | None = None,
        *,
        input_schema: JsonObject | None = None,
        output_schema: JsonObject | None = None,
        visible: Visible | None = None,
        scopes: Sequence[str] = (),
    ) -> None:
        with _registering("tool", fn, name) as name:
            if len(name) > 128 or name.strip(_TOOL_NAME_CHARACTERS):  # server/tools, "Tool Names"
                log_fault(
                    f"tool {name!a}: hosts may refuse a name that is not 1 to 128 of"
                    " A-Z a-z 0-9 _ - ."
                )
            signature = Signature(fn, ignore_unknown=self._lenient, typed=input_schema is None)
            handler = ToolHandler(signature, input_schema, output_schema, structured_output)
            definition = {
                "name": name,
                "title": title,
                "description": description,
                "inputSchema": handler.input_schema,
                "outputSchema": handler.output_schema,
                "annotations": annotations and ToolAnnotations(**annotations),
                "icons": icons,
                "_meta": meta,
            }
            self._add("tools", definition, handler, visible, scopes)

    def add_prompt(
        self,
        fn: Callable[..., Any],
        name: str | None = None,
        title: str | None = None,
        description: str | None = None,
        icons: Sequence[JsonObject] | None = None,
        meta: JsonObject | None = None,
        *,
        visible: Visible | None = None,
    ) -> None:
        from .prompts import PromptHandler

        with _registering("prompt", fn, name) as name:
            handler = PromptHandler(Signature(fn, ignore_unknown=self._lenient))
            definition = {
                "name": name,
                "title": title,
                "description": description,
                "arguments": handler.arguments(),
                "icons": icons,
                "_meta": meta,
            }
            self._add("prompts", definition, handler, visible)

    def add_resource(
        self,
        fn: Callable[..., Any],
        uri: str,
        *,
        name: str | None = None,
        title: str | None = None,
        description: str | None = None,
        mime_type: str | None = None,
        icons: Sequence[JsonObject] | None = None,
        annotations: JsonObject | None = None,
        meta: JsonObject | None = None,
        visible: Visible | None = None,
        allow_any_path: bool = False,
    ) -> None:
        from .resources import ResourceHandler

        with _registering("resource", fn, uri):
            handler = ResourceHandler(Signature(fn), uri, mime_type, allow_any_path)
            kind = _kind_of(uri)
            definition = {
                "name": name or getattr(fn, "__name__", uri),
                "title": title,
                "description": description,
                KEY_FIELDS[kind]: uri,
                "mimeType": mime_type,
                "annotations": annotations,
                "icons": icons,
                "_meta": meta,
            }
            self._add(kind, definition, handler, visible)

    def _add(
        self,
        kind: str,
        definition: JsonObject,
        handler: Handler,
        visible: Visible | None,
        scopes: Sequence[str] = (),
    ) -> None:
        if not definition["description"]:
            definition["description"] = handler.signature.description or None
        self._core.catalog.add(kind, definition, self._runner(handler, visible, scopes))
        self._core.changed(kind)

    def _set_completion(self, fn: Callable[..., Any], name: object) -> None:
        from .completion import CompletionHandler, referenced_entry

        core = self._core
        run = self._runner(CompletionHandler(Signature(fn, typed=False)), None, ())

        def complete(request: Request) -> JsonObject:
            entry = referenced_entry(request, core.catalog)
            if not (entry and core.shows(entry, request)):
                raise MCPError(INVALID_PARAMS, '"ref" names no prompt or resource of this server')
            return run(request, request.params)

        core.methods["completion/complete"] = complete
        core.capabilities["completions"] = {}

    def _runner(
        self, handler: Handler, visible: Visible | None, scopes: Sequence[str]
    ) -> Callable[[Any, JsonObject], JsonObject]:
        """What the core calls to have a handler run. Here it runs at once."""
        if handler.signature.is_async or handler.signature.context_name or visible or scopes:
            raise TypeError("async def, Context, visible= and scopes= need MCPServer")

        def run(request: Request, arguments: JsonObject) -> JsonObject:
            process = os.getpid()
            try:
                variables = own_variables(contextvars.copy_context())
                value = variables.run(handler.call, request, arguments)
                return variables.run(handler.result, request, value)
            except Exception as error:
                raise handler.failure(request, error)  # noqa: B904 - It may be the same error.
            except BaseException as error:  # sys.exit() in a tool must not end the server.
                if isinstance(error, KeyboardInterrupt) or os.getpid() != process:
                    raise  # Ctrl-C does, and the tool's own fork may end.
                raise RuntimeError(f"the handler raised {error!r}") from error

        return run

    def remove_tool(self, name: str) -> None:
        self._remove("tools", name)

    def remove_prompt(self, name: str) -> None:
        self._remove("prompts", name)

    def remove_resource(self, uri: str) -> None:
        self._remove(_kind_of(uri), uri)

    def _remove(self, kind: str, key: str) -> None:
        if not self._core.catalog.entries[kind].pop(key, None):
            raise ValueError(f"{key!r} is not among the {kind}")
        self._core.changed(kind)

    def handle(self, message: bytes | str) -> bytes | None:
        """The reply to one message, or None if it has none. `def` handlers run on this thread."""
        if isinstance(message, str):
            message = message.encode("utf-8", "replace")
        if len(message) > self._core.max_message_size:
            return self._core.refuse_oversized(message)
        return self._reply_to(message)

    def _reply_to(self, message: bytes) -> bytes | None:
        replies: list[bytes | None] = []
        self._core.receive(message, self._session, lambda reply, error: replies.append(reply))
        return replies[0]

    def run(self, transport: str = "stdio", **settings: Any) -> None:
        """Serve until stdin closes, or Ctrl-C."""
        if transport != "stdio" or settings:
            raise ValueError("any transport but stdio, and any setting of one, needs MCPServer")
        stdio = Stdio(self._core, Session())
        with stdio.input, contextlib.suppress(KeyboardInterrupt):
            try:
                stdio.read(Turn())
            finally:
                stdio.streams.give_back()


def _kind_of(uri: str) -> str:
    return "resourceTemplates" if "{" in uri else "resources"


def code_flags(function: object) -> int:
    return getattr(getattr(function, "__code__", None), "co_flags", 0)


@contextlib.contextmanager
def _registering(kind: str, function: Any, name: str | None) -> Iterator[str]:
    """Gives the name of what is being registered, and puts it in any error."""
    name = name or getattr(getattr(function, "func", function), "__name__", "<")
    if not isinstance(name, str) or name.startswith("<"):
        raise TypeError(f"this {kind} needs a name: pass name=")
    if code_flags(function) & YIELDS:
        raise TypeError(f"{kind} {name!r} yields: return its result, and report progress")
    try:
        yield name
    except (TypeError, ValueError, ImportError) as error:
        for plain in (TypeError, ValueError, ImportError):
            if isinstance(error, plain):
                raise plain(f"{kind} {name!r}: {error}") from None


def _decorator(add: Callable[..., None], name: Any, options: JsonObject) -> Any:
    def register(function: Any) -> Any:
        add(function, None if callable(name) else name, **options)
        return function

    return register(name) if callable(name) else register
