"""Many servers behind one list of tools."""

from __future__ import annotations

import concurrent.futures
import difflib
import functools
import inspect
import threading
import time
from collections.abc import Iterable, Mapping
from typing import Any, Callable, NamedTuple

from ..base.codes import BAD_USAGE
from ..base.futures import fill_future
from ..base.log import log_fault
from ..client.client import Client
from ..client.results import ToolInfo, ToolResult
from ..core.jsonrpc import INVALID_PARAMS, METHOD_NOT_FOUND, MCPError
from ..wire.objects import TextContent
from .adapters import (
    ModelResult,
    anthropic_messages,
    as_langchain_tools,
    model_error,
    model_result,
    model_tool,
    openai_messages,
)
from .clients import ConfiguredClient, ServerSettings
from .config import ConfiguredServer, configured_servers
from .names import ToolNames
from .replies import ModelReply, model_arguments, read_anthropic_reply, read_openai_reply
from .search import ON_DEMAND_NAMES, on_demand_tools, search_tools

RELIST_PATIENCE = 2.0  # A server that is slower than this stands in the list with its last answer.
MAX_MODEL_CALLS = 32  # at once
_ASYNC_APPROVE = "approve must be a plain function that returns True or False: nothing awaits it"


class _HubListing(NamedTuple):
    future: concurrent.futures.Future[None]
    deadline: float


class Hub:
    """Starts its servers side by side. `clients` has those that started, `errors` the failures.

    `servers` maps names to Clients or their targets. Other options go to each Client it makes.
    """

    def __init__(
        self,
        servers: Mapping[str, Any],
        *,
        allow: Iterable[str] | None = None,
        deny: Iterable[str] | None = None,
        approve: Callable[[str, dict[str, Any]], bool] | None = None,
        on_demand: bool = False,
        **client_options: Any,
    ) -> None:
        if not isinstance(servers, Mapping) or dict in map(type, servers.values()):
            raise MCPError(BAD_USAGE, "Hub takes {name: target}. For a config, use Hub.from_config")
        if inspect.iscoroutinefunction(approve):
            raise MCPError(BAD_USAGE, _ASYNC_APPROVE)
        self.clients: dict[str, Client] = {}
        self.errors: dict[str, MCPError] = {}
        self._closed = False
        self._on_demand = on_demand
        self._approve = approve
        self._approving = threading.RLock()
        self._lock = threading.Lock()  # for the listings and the names
        self._listings: dict[str, _HubListing] = {}
        self._lists: dict[str, list[ToolInfo]] = {server: [] for server in servers}
        self._tools: dict[str, ToolInfo] = {}
        self._names = ToolNames(
            servers,
            reserved=ON_DEMAND_NAMES if on_demand else [],
            allow="*" if allow is None else allow,
            deny=deny or [],
        )
        for server, target in servers.items():
            try:
                self.clients[server] = _hub_client(target, client_options)
            except MCPError as error:
                self.errors[server] = error
        try:
            self._relist(patient=True)
        except BaseException:
            self.close()
            raise
        for server, failure in self.errors.items():
            log_fault(f"The server {server!r} did not start: {failure.message!r}")
            if server in self.clients:
                self.clients.pop(server).close()

    @classmethod
    def from_config(cls, config: Any, **options: Any) -> Hub:
        """From an `mcpServers` or `servers` file, given as a path or as a dict."""
        return cls(configured_servers(config), **options)

    def close(self) -> None:
        """Close every client."""
        self._closed = True
        for closing in [_start_job(client.close) for client in self.clients.values()]:
            closing.result()
        futures = [listing.future for listing in list(self._listings.values())]
        concurrent.futures.wait(futures, RELIST_PATIENCE)

    def __enter__(self) -> Hub:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def list_tools(self) -> list[ToolInfo]:
        """What a model is offered now. A server's tool has `["server"]` and `["originalName"]`."""
        if self._on_demand:
            return on_demand_tools(self.clients)
        return list(self._relist().values())

    def call_tool(
        self,
        name: str,
        arguments: Mapping[str, Any] | None = None,
        *,
        timeout: float | None = None,
        on_progress: Callable[[float, float | None, str | None], Any] | None = None,
    ) -> ToolResult:
        """As `Client.call_tool`. A call that is not approved gives a result with `is_error`."""
        call = self._prepare(name, arguments)
        return call(timeout=timeout, on_progress=on_progress)

    def openai_tools(self) -> list[Any]:
        """For `tools=` of the Chat Completions API."""
        return [
            {"type": "function", "function": model_tool(tool, "parameters")}
            for tool in self.list_tools()
        ]

    def openai_results(self, message: Any) -> list[Any]:
        """Run the calls in a completion or its message. Gives the messages to send after it."""
        return openai_messages(self._run_calls(read_openai_reply(message)))

    def anthropic_tools(self) -> list[Any]:
        """For `tools=` of the Messages API."""
        return [model_tool(tool, "input_schema") for tool in self.list_tools()]

    def anthropic_results(self, message: Any) -> list[Any]:
        """Run the calls in an assistant's message. Gives the messages to send after it."""
        return anthropic_messages(self._run_calls(read_anthropic_reply(message)))

    def langchain_tools(self) -> list[Any]:
        """LangChain tools that run through this hub. This needs `langchain-core`."""

        def run(name: str, arguments: Any) -> ModelResult:
            return _call_for_model(self._prepare_for_model(name, arguments))

        return as_langchain_tools(self.list_tools(), run)

    def _run_calls(self, reply: ModelReply) -> list[tuple[str, ModelResult]]:
        """Approve the calls in order on this thread, then run them side by side."""
        ids = [call.id for call in reply.calls]
        if reply.cut_off:
            cause = f"Your reply was cut off or refused ({reply.stop_reason}), so no call ran."
            return [(call_id, model_error(cause)) for call_id in ids]
        prepared = [self._prepare_for_model(call.name, call.arguments) for call in reply.calls]
        places = threading.Semaphore(MAX_MODEL_CALLS)
        futures = []
        for call in prepared:
            places.acquire()
            future = _start_job(_call_for_model, call)
            future.add_done_callback(lambda _: places.release())
            futures.append(future)
        return [(call_id, future.result()) for call_id, future in zip(ids, futures)]

    def _prepare_for_model(self, name: str, arguments: Any) -> Callable[..., ToolResult]:
        try:
            return self._prepare(name, arguments)
        except MCPError as error:
            if error.code != INVALID_PARAMS:  # Only its own mistakes are for the model.
                raise
            return _answer_with(error.message, is_error=True)

    def _prepare(self, name: str, arguments: Any) -> Callable[..., ToolResult]:
        """Route and approve a call. Gives the function that makes it."""
        arguments = model_arguments(arguments)
        if self._on_demand and name == "call_tool":
            inner = arguments.pop("arguments", None)
            if list(arguments) != ["name"]:
                raise MCPError(INVALID_PARAMS, 'call_tool takes {"name": ..., "arguments": {...}}')
            name = str(arguments["name"])
            arguments = model_arguments(inner)
        if self._on_demand and name == "search_tools":
            query = str(arguments.get("query", ""))
            return _answer_with(search_tools(query, self._relist()), is_error=False)
        tool = self._tools.get(name) or self._relist().get(name)
        if tool is None:
            nearest = difflib.get_close_matches(name[:100], self._tools, n=5, cutoff=0)
            raise MCPError(INVALID_PARAMS, f"There is no tool {name!r:.100}. Nearest: {nearest}")
        if self._approve:
            with self._approving:
                answer = self._approve(name, arguments)
            if inspect.isawaitable(answer):
                raise MCPError(BAD_USAGE, _ASYNC_APPROVE)
            if answer is not True:
                return _answer_with(f"The user did not allow this call of {name}.", is_error=True)
        client = self.clients[tool["server"]]
        return functools.partial(client.call_tool, tool["originalName"], arguments)

    def _relist(self, patient: bool = False) -> dict[str, ToolInfo]:
        """Ask every server. Notices would not do: many send none, and one can trail a result."""
        if self._closed:
            raise MCPError(BAD_USAGE, "The hub is closed")
        with self._lock:
            for server in self.clients:
                listing = self._listings.get(server)
                if listing is None or listing.future.done():
                    future = _start_job(self._list_server, server)
                    deadline = time.monotonic() + RELIST_PATIENCE
                    self._listings[server] = _HubListing(future, deadline)
        for listing in list(self._listings.values()):
            timeout = None if patient else listing.deadline - time.monotonic()
            concurrent.futures.wait([listing.future], timeout)
        with self._lock:
            self._tools = self._names.merge(dict(self._lists))
            return self._tools

    def _list_server(self, server: str) -> None:
        try:
            self._lists[server] = self.clients[server].list_tools()
            self.errors.pop(server, None)
        except MCPError as error:
            if error.code != METHOD_NOT_FOUND:  # It may have only resources or prompts.
                self.errors[server] = error
        except Exception as error:  # from an object of the user's, such as `auth`
            self.errors[server] = MCPError(BAD_USAGE, f"{type(error).__name__}: {error}")


def _hub_client(target: Any, options: dict[str, Any]) -> Client:
    if isinstance(target, Client):
        return target
    if isinstance(target, ConfiguredServer):
        return ConfiguredClient(target.read(), **options)
    return ConfiguredClient(ServerSettings(target), **options)


def _answer_with(text: str, is_error: bool) -> Callable[..., ToolResult]:
    """A call that the hub answers itself."""
    return lambda **options: ToolResult(content=[TextContent(text=text)], is_error=is_error)


def _call_for_model(call: Callable[[], ToolResult]) -> ModelResult:
    try:
        return model_result(call())
    except MCPError as error:
        return model_error(error)


def _start_job(work: Callable[..., Any], *arguments: Any) -> concurrent.futures.Future[Any]:
    """No idle thread is kept: in a forked process it would be gone, and its job would never run."""
    future: concurrent.futures.Future[Any] = concurrent.futures.Future()
    job = functools.partial(fill_future, future, work, *arguments)
    threading.Thread(target=job, name="minimcp", daemon=True).start()
    return future
