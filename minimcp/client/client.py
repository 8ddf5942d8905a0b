"""The public methods, written once as coroutines. Client runs them without an event loop."""

from __future__ import annotations

import math
import sys

from ..base.codes import BAD_REPLY, LOCAL_CODES
from ..core.jsonrpc import HEADER_MISMATCH, MCPError
from ..schema.problems import shown_value
from ..schema.validate.validator import compile_schema
from ..wire.headers import encode_header_value, mirrored_parameters, value_at
from .callbacks import log_client_warning
from .link import object_at
from .results import (
    GetPromptResult,
    PromptInfo,
    ReadResourceResult,
    ResourceInfo,
    ToolInfo,
    ToolResult,
    as_record,
    list_at,
)
from .session import ClientSession
from .values import sendable
from .waiting import Waiter, run_blocking

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Coroutine, Mapping
    from typing import Any, Callable

    from typing_extensions import Concatenate, ParamSpec

    from .waiting import Outcome

    Given = ParamSpec("Given")

MAX_PAGES = 10_000


class ToolRules:
    """What a tool's schemas ask of the client: headers on the way out, a check on the way back."""

    def __init__(self, tool: dict[str, Any], mirror: bool) -> None:
        self.mirrored = mirrored_parameters(tool.get("inputSchema")) if mirror else {}
        self.name, self.schema = tool.get("name"), tool.get("outputSchema")
        self._check: Callable[[Any], list[str]] | None = None

    def check(self) -> Callable[[Any], list[str]] | None:
        """Compiled on first use, since most of a server's tools are never called."""
        if self._check is None and self.schema is not None:
            try:
                self._check = compile_schema(self.schema)
            except ValueError as error:
                message = f"The outputSchema of {self.name} cannot be enforced: {error}"
                raise MCPError(BAD_REPLY, message) from None
        return self._check

    def headers(self, arguments: Any) -> str:
        lines = ""
        for header, path in self.mirrored.items():
            if (value := value_at(sendable(arguments), path)) is not None:
                lines += f"{header}: {encode_header_value(value)}\r\n"
        return lines

    def problems(self, result: dict[str, Any]) -> list[str]:
        if not (check := self.check()) or result.get("isError"):
            return []
        if "structuredContent" not in result:
            return ["it has no structuredContent"]
        return check(result["structuredContent"])


class _ClientBase(ClientSession):
    async def _pages(self, method: str, key: str, timeout: float | None = None) -> list[Any]:
        """Every page of a list (server/utilities/pagination)."""
        items: list[Any] = []
        params: dict[str, Any] = {}
        seen: set[object] = set()
        while True:
            page = await self._request(method, params, timeout)
            items += list_at(page, key)
            cursor = page.get("nextCursor")
            if cursor is None:
                return items
            if type(cursor) in (list, dict) or cursor in seen or len(seen) == MAX_PAGES:
                message = f"{method} has no last page (cursor {shown_value(cursor)})"
                raise MCPError(BAD_REPLY, message)
            seen.add(cursor)
            params = {"cursor": cursor}

    async def _list_tools(self, timeout: float | None = None) -> list[ToolInfo]:
        tools, rules = [], {}
        listed = await self._pages("tools/list", "tools", timeout)
        mirror = bool(self._is_url and self._link and self._link.modern)
        for wire in listed:
            try:
                tool = as_record(ToolInfo, wire)
                if not isinstance(tool.name, str):
                    raise ValueError("it has no name")
                rules[tool.name] = ToolRules(tool, mirror)
                tools.append(tool)
            except (ValueError, MCPError) as error:  # One bad tool must not cost the others.
                log_client_warning(f"Left out the server's tool {shown_value(wire)}: {error}")
        self._tools = rules
        return tools

    async def _rules_for(self, name: str, timeout: float | None) -> ToolRules:
        """From a fresh list. A tool that the server does not list may still be there."""
        try:
            await self._list_tools(timeout)
        except MCPError as error:
            if error.code in LOCAL_CODES and error.code != BAD_REPLY:
                raise
        return self._tools.setdefault(name, ToolRules({}, False))  # type: ignore[no-any-return]


class AsyncClient(_ClientBase):
    """An MCP client for asyncio. The target is a command as a list, a URL, or an MCPServer.

    Any number of tasks may share it. Cancelling a task cancels its request.
    """

    def _loop(self) -> Any:
        loop = self._callbacks.loop = sys.modules["asyncio"].get_running_loop()
        return loop

    async def connect(self) -> None:
        """Start or reach the server now, rather than at the first call."""
        self._closed.clear()
        await self._connected(self._loop(), self._timeout)

    async def close(self) -> None:
        """Fail the calls in flight, and end the session, the child process and all threads."""
        await Waiter("close", math.inf, self._loop()).offload(self._shut_down)

    async def __aenter__(self) -> AsyncClient:
        try:
            await self.connect()
        except BaseException:
            await self.close()
            raise
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def request(
        self, method: str, params: Mapping[str, Any] | None = None, *, timeout: float | None = None
    ) -> dict[str, Any]:
        """Any request. The result is as the server sent it."""
        return await self._request(method, params or {}, timeout)

    async def list_tools(self) -> list[ToolInfo]:
        """The server's tools, from every page."""
        return await self._list_tools()

    async def call_tool(
        self,
        name: str,
        arguments: Mapping[str, Any] | None = None,
        *,
        timeout: float | None = None,
        on_progress: Callable[[float, float | None, str | None], Any] | None = None,
    ) -> ToolResult:
        """Run a tool. If the tool itself fails, the result has `is_error`; nothing is raised."""
        params = {"name": name, "arguments": arguments or {}}
        if self._link is None or self._link.gone:  # A new server may have other tools.
            self._tools = {}
        rules = self._tools.get(name) or await self._rules_for(name, timeout)
        rules.check()  # A schema that we cannot enforce must run no tool.
        headers = rules.headers(arguments)
        try:
            result = await self._request("tools/call", params, timeout, on_progress, headers)
        except MCPError as error:  # streamable-http, "Client Behavior"
            if error.code != HEADER_MISMATCH or not self._is_url:
                raise
            rules = await self._rules_for(name, timeout)
            if (fresh := rules.headers(arguments)) == headers:
                raise
            rules.check()
            result = await self._request("tools/call", params, timeout, on_progress, fresh)
        if problems := rules.problems(result):
            rules = await self._rules_for(name, timeout)  # Its schema may have changed.
            if rules.name is None or rules.problems(result):
                message = f"The result of {name} breaks its outputSchema: {'; '.join(problems)}"
                raise MCPError(BAD_REPLY, message, result)
        return as_record(ToolResult, result)

    async def list_resources(self) -> list[ResourceInfo]:
        """The resources with a fixed URI, from every page."""
        listed = await self._pages("resources/list", "resources")
        return [as_record(ResourceInfo, item) for item in listed]

    async def list_resource_templates(self) -> list[ResourceInfo]:
        """The templates of URIs, from every page."""
        listed = await self._pages("resources/templates/list", "resourceTemplates")
        return [as_record(ResourceInfo, item) for item in listed]

    async def read_resource(self, uri: str) -> ReadResourceResult:
        """A resource's `contents`, each with a `text` or a Base64 `blob`."""
        result = await self._request("resources/read", {"uri": uri})
        return as_record(ReadResourceResult, result)

    async def list_prompts(self) -> list[PromptInfo]:
        """The server's prompts, from every page."""
        listed = await self._pages("prompts/list", "prompts")
        return [as_record(PromptInfo, item) for item in listed]

    async def get_prompt(
        self, name: str, arguments: Mapping[str, str] | None = None
    ) -> GetPromptResult:
        """A prompt's `messages`, filled in with the arguments."""
        result = await self._request("prompts/get", {"name": name, "arguments": arguments or {}})
        return as_record(GetPromptResult, result)

    async def complete(
        self,
        ref: Mapping[str, str],
        argument: Mapping[str, str],
        context_arguments: Mapping[str, str] | None = None,
    ) -> list[str]:
        """Suggestions for `argument`, {"name": ..., "value": what has been typed so far}.

        `ref` is {"type": "ref/prompt", "name": ...} or {"type": "ref/resource", "uri": ...}.
        """
        context = {"context": {"arguments": context_arguments}} if context_arguments else {}
        params = {"ref": ref, "argument": argument, **context}
        result = await self._request("completion/complete", params)
        return list_at(object_at(result, "completion"), "values")

    async def subscribe(self, uri: str) -> None:
        """Have `on_change` told whenever this resource changes."""
        await self._watch(uri, True)

    async def unsubscribe(self, uri: str) -> None:
        """Undo `subscribe`."""
        await self._watch(uri, False)


def _blocking_method(
    method: Callable[Concatenate[AsyncClient, Given], Coroutine[Any, Any, Outcome]],
) -> Callable[Concatenate[Client, Given], Outcome]:
    def run(self: Any, /, *arguments: Given.args, **options: Given.kwargs) -> Outcome:
        return run_blocking(method(self, *arguments, **options))

    run.__name__, run.__doc__ = method.__name__, method.__doc__
    run.__dict__["__wrapped__"] = method  # for help()
    return run


class Client(_ClientBase):
    """A blocking MCP client. The target is a command as a list, a URL, or an MCPServer.

    Any number of threads may share it. It uses no event loop, so it also works inside one.
    """

    connect = _blocking_method(AsyncClient.connect)
    close = _blocking_method(AsyncClient.close)
    request = _blocking_method(AsyncClient.request)
    list_tools = _blocking_method(AsyncClient.list_tools)
    call_tool = _blocking_method(AsyncClient.call_tool)
    list_resources = _blocking_method(AsyncClient.list_resources)
    list_resource_templates = _blocking_method(AsyncClient.list_resource_templates)
    read_resource = _blocking_method(AsyncClient.read_resource)
    list_prompts = _blocking_method(AsyncClient.list_prompts)
    get_prompt = _blocking_method(AsyncClient.get_prompt)
    complete = _blocking_method(AsyncClient.complete)
    subscribe = _blocking_method(AsyncClient.subscribe)
    unsubscribe = _blocking_method(AsyncClient.unsubscribe)

    def __enter__(self) -> Client:
        try:
            self.connect()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
