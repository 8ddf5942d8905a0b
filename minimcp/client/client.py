"""The public methods, written once as coroutines. Client runs them without an event loop."""

from __future__ import annotations

import functools
from collections.abc import Coroutine, Mapping
from typing import TYPE_CHECKING, Any, Callable

from ..base.codes import BAD_REPLY
from ..core.jsonrpc import HEADER_MISMATCH, MCPError
from ..wire.codec import JsonObject
from .results import (
    GetPromptResult,
    PromptInfo,
    ReadResourceResult,
    ResourceInfo,
    ToolInfo,
    ToolResult,
    as_record,
    as_records,
    list_at,
    object_at,
)
from .session import ClientSession
from .threads import Returned, run_blocking

if TYPE_CHECKING:
    from typing_extensions import Concatenate, ParamSpec

    Given = ParamSpec("Given")


class AsyncClient(ClientSession):
    """An MCP client for asyncio. The target is a command as a list, a URL, or a server.

    Any number of tasks may share it. Cancelling a task cancels its request.
    """

    _is_async = True

    async def connect(self) -> None:
        """Start or reach the server now, rather than at the first call."""
        if self._connector.threads.closed.is_set():
            self._reset()
        await self._connected(self._settings.timeout)

    async def close(self) -> None:
        """Fail the calls in flight, and end the session, the child process and all threads."""
        await self._connector.close()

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
    ) -> JsonObject:
        """Any request. The result is as the server sent it."""
        return await self._request(method, dict(params or {}), timeout)

    async def list_tools(self) -> list[ToolInfo]:
        """The server's tools, from every page."""
        return await self._list_tools(self._settings.timeout, {})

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
        if timeout is None:
            timeout = self._settings.timeout
        rules = await self._rules_for(name, timeout)
        headers = rules.prepare(arguments)
        try:
            result = await self._request("tools/call", params, timeout, on_progress, headers)
        except MCPError as error:  # streamable-http, "Client Behavior"
            if error.code != HEADER_MISMATCH or not self._settings.is_url:
                raise
            rules = await self._rules_for(name, timeout, fresh=True)
            changed = rules.prepare(arguments)
            if changed == headers:
                raise
            result = await self._request("tools/call", params, timeout, on_progress, changed)
        if problems := rules.problems(result):
            rules = await self._rules_for(name, timeout, fresh=True)  # The schema may have changed.
            rules.prepare(arguments)
            if rules.name is None or rules.problems(result):
                message = f"The result of {name} breaks its outputSchema: {'; '.join(problems)}"
                raise MCPError(BAD_REPLY, message, result)
        return as_record(ToolResult, result)

    async def list_resources(self) -> list[ResourceInfo]:
        """The resources with a fixed URI, from every page."""
        listed = await self._pages("resources/list", "resources")
        return as_records(ResourceInfo, listed)

    async def list_resource_templates(self) -> list[ResourceInfo]:
        """The templates of URIs, from every page."""
        listed = await self._pages("resources/templates/list", "resourceTemplates")
        return as_records(ResourceInfo, listed)

    async def read_resource(self, uri: str) -> ReadResourceResult:
        """A resource's `contents`, each with a `text` or a Base64 `blob`."""
        result = await self._request("resources/read", {"uri": uri})
        return as_record(ReadResourceResult, result)

    async def list_prompts(self) -> list[PromptInfo]:
        """The server's prompts, from every page."""
        listed = await self._pages("prompts/list", "prompts")
        return as_records(PromptInfo, listed)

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
        params: JsonObject = {"ref": ref, "argument": argument}
        if context_arguments:
            params["context"] = {"arguments": context_arguments}
        result = await self._request("completion/complete", params)
        return list_at(object_at(result, "completion"), "values")

    async def subscribe(self, uri: str) -> None:
        """Have `on_change` told whenever this resource changes."""
        await self._watch(uri, True)

    async def unsubscribe(self, uri: str) -> None:
        """Undo `subscribe`."""
        await self._watch(uri, False)


def _blocking_method(
    method: Callable[Concatenate[AsyncClient, Given], Coroutine[Any, Any, Returned]],
) -> Callable[Concatenate[Client, Given], Returned]:
    @functools.wraps(method)
    def run(self: Any, /, *arguments: Given.args, **options: Given.kwargs) -> Returned:
        return run_blocking(method(self, *arguments, **options))

    return run


class Client(ClientSession):
    """A blocking MCP client. The target is a command as a list, a URL, or a server.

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
