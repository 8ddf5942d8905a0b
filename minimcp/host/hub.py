"""Many servers behind one list of tools."""

from __future__ import annotations

import binascii
import collections
import difflib
import functools
import inspect
import math
import re
import threading
import time

from ..base.codes import BAD_USAGE
from ..client.callbacks import log_client_warning
from ..client.client import Client
from ..client.results import ToolInfo, ToolResult
from ..client.waiting import start_daemon
from ..core.jsonrpc import INVALID_PARAMS, METHOD_NOT_FOUND, MCPError
from ..wire.codec import dumps
from .adapters import ModelAdapters, text_result
from .clients import ConfiguredClient, ServerSettings, any_name_matches
from .config import ConfiguredServer, configured_servers
from .replies import model_arguments

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator, Mapping
    from typing import Any, Callable

_ASYNC_APPROVE = "approve must be a plain function that returns True or False: nothing awaits it"
RELIST_PATIENCE = 2.0  # A server that is slower than this stands in the list with its last answer.
# What a model is offered on demand: each tool's description and parameters.
_STAND_INS = {
    "search_tools": ("Find tools by keywords.", {"query": "string"}),
    "call_tool": ("Run a tool that search_tools found.", {"name": "string", "arguments": "object"}),
}


class Hub(ModelAdapters):
    """Starts its servers side by side. `clients` has those that started, `errors` the failures.

    `servers` maps names to Clients or their targets. Other options go to each Client it makes.
    """

    _closed = False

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
        if not hasattr(servers, "items") or any(type(it) is dict for it in servers.values()):
            raise MCPError(BAD_USAGE, "Hub takes {name: target}. For a config, use Hub.from_config")
        if inspect.iscoroutinefunction(approve):
            raise MCPError(BAD_USAGE, _ASYNC_APPROVE)
        self.clients: dict[str, Client] = {}
        self.errors: dict[str, MCPError] = {}
        self._allow = _name_patterns("*" if allow is None else allow)
        self._deny = _name_patterns(deny or [])
        self._approve, self._asking, self._lock = approve, threading.RLock(), threading.Lock()
        self._stand_ins = _STAND_INS if on_demand else {}
        self._listed: dict[str, list[ToolInfo]] = {}
        self._listers: dict[str, tuple[threading.Thread, float]] = {}
        self._names: dict[tuple[str, str], str] = {}  # A name, once given, is never reused.
        self._tools: dict[str, ToolInfo] = {}
        for server, target in servers.items():
            try:
                self.clients[server] = _hub_client(target, client_options)
            except MCPError as error:
                self.errors[server] = error
        try:
            self._relist(None)
        except BaseException:
            self.close()
            raise
        for server, failure in self.errors.items():
            log_client_warning(f"The server {server!r} did not start: {failure.message!r}")
            if server in self.clients:
                self.clients.pop(server).close()

    @classmethod
    def from_config(cls, config: Any, **options: Any) -> Hub:
        """From an `mcpServers` or `servers` file, given as a path or as a dict."""
        return cls(configured_servers(config), **options)

    def close(self) -> None:
        """Close every client."""
        self._closed = True
        for thread in [start_daemon(client.close) for client in self.clients.values()]:
            thread.join()
        for thread, _ in list(self._listers.values()):
            thread.join(RELIST_PATIENCE)

    def __enter__(self) -> Hub:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def list_tools(self) -> list[ToolInfo]:
        """What a model is offered now. A server's tool has `["server"]` and `["originalName"]`."""
        offered = []
        for name, (text, kinds) in self._stand_ins.items():
            fields = {field: {"type": kind} for field, kind in kinds.items()}
            schema = {"type": "object", "properties": fields, "required": [*kinds]}
            text += f" The tools come from: {', '.join(self.clients)}."
            offered.append(ToolInfo(name=name, description=text, input_schema=schema))
        return offered or self._relist()

    def call_tool(
        self,
        name: str,
        arguments: Mapping[str, Any] | None = None,
        *,
        timeout: float | None = None,
        on_progress: Callable[[float, float | None, str | None], Any] | None = None,
    ) -> ToolResult:
        """As `Client.call_tool`. A call that is not approved gives a result with `is_error`."""
        return self._approved(name, arguments)(timeout=timeout, on_progress=on_progress)

    def _approved(self, name: str, arguments: Any) -> Callable[..., ToolResult]:
        """The call, routed and approved, as a function that makes it."""
        arguments = model_arguments(arguments)
        if self._stand_ins and name == "call_tool":
            if arguments.keys() - {"arguments"} != {"name"}:
                raise MCPError(INVALID_PARAMS, 'call_tool takes {"name": ..., "arguments": {...}}')
            name, arguments = str(arguments["name"]), model_arguments(arguments.get("arguments"))
        if self._stand_ins and name == "search_tools":
            found = _best_matches(str(arguments.get("query", "")), self._relist())
            text = dumps(found) if found else 'No tool matches. Try other words as the "query".'
            return lambda **options: text_result(text, is_error=False)
        if name not in self._tools:
            self._relist()
        if not (tool := self._tools.get(name)):
            nearest = difflib.get_close_matches(name[:100], self._tools, 5, 0)
            raise MCPError(INVALID_PARAMS, f"There is no tool {name!r:.100}. Nearest: {nearest}")
        with self._asking:
            answer = self._approve(name, arguments) if self._approve else True
        if inspect.isawaitable(answer):
            raise MCPError(BAD_USAGE, _ASYNC_APPROVE)
        if answer is not True:
            return lambda **options: text_result(f"The user did not allow this call of {name}.")
        client = self.clients[tool["server"]]
        return functools.partial(client.call_tool, tool["originalName"], arguments)

    def _relist(self, patience: float | None = RELIST_PATIENCE) -> list[ToolInfo]:
        """Ask every server. Notices would not do: many send none, and one can trail a result."""
        if self._closed:
            raise MCPError(BAD_USAGE, "The hub is closed")
        with self._lock:
            for server in self.clients:
                if server not in self._listers or not self._listers[server][0].is_alive():
                    thread = start_daemon(functools.partial(self._list_server, server))
                    self._listers[server] = thread, time.monotonic()
        for thread, since in list(self._listers.values()):
            thread.join(patience and max(since + patience - time.monotonic(), 0))
        with self._lock:
            self._tools = {tool.name: tool for tool in self._merged()}
            return list(self._tools.values())

    def _list_server(self, server: str) -> None:
        try:
            self._listed[server] = self.clients[server].list_tools()
            self.errors.pop(server, None)
        except MCPError as error:
            if error.code != METHOD_NOT_FOUND:  # It may have only resources or prompts.
                self.errors[server] = error
        except Exception as error:  # from an object of the user's, such as `auth`
            self.errors[server] = MCPError(BAD_USAGE, f"{type(error).__name__}: {error}")

    def _merged(self) -> Iterator[ToolInfo]:
        listed = {(at, it.name): it for at in self.clients for it in self._listed.get(at, ())}
        counts = collections.Counter(own for _, own in listed)
        taken = {*self._names.values(), *self._stand_ins}
        prefixes = tuple(f"{server}__" for server in [*self.clients, *self.errors])
        for (server, own), tool in listed.items():
            # A tool that calls itself "other__x" must not pass as the other server's.
            forms = [f"{server}__{own}"] if own.startswith(prefixes) else [own, f"{server}__{own}"]
            if not (name := self._names.get((server, own))):
                wishes = forms[-1:] if counts[own] > 1 else forms
                name = next(it for it in _legal_names(wishes, server, own) if it not in taken)
                taken.add(self._names.setdefault((server, own), name))
            forms.append(name)
            denied = any_name_matches([*forms, own], self._deny)
            if any_name_matches(forms, self._allow) and not denied:
                yield ToolInfo(tool | {"name": name, "server": server, "originalName": own})


def _hub_client(target: Any, shared: dict[str, Any]) -> Client:
    if isinstance(target, Client):
        return target
    if isinstance(target, ConfiguredServer):
        return ConfiguredClient(target.read(), **shared)
    return ConfiguredClient(ServerSettings(target), **shared)


def _name_patterns(given: Iterable[str]) -> list[str]:
    return [given] if isinstance(given, str) else [*given]  # A string's "*" would match all.


def _legal_names(wishes: list[str], server: str, tool: str) -> Iterator[str]:
    """Names that keep OpenAI's rule, best first."""
    yield from (name for name in wishes if re.fullmatch("[A-Za-z0-9_-]{1,64}", name))
    # Replacing or cutting characters can make two names one, so a checksum tells them apart.
    checksum, end = 0, tool if len(tool) < 62 else tool[-55:]
    while True:
        checksum = binascii.crc32(ascii((server, tool, checksum)).encode())
        yield re.sub("[^A-Za-z0-9_-]", "_", f"{server}_{checksum:08x}_{end}"[-64:])
        end = end[-55:]


def _best_matches(query: str, tools: list[ToolInfo]) -> list[dict[str, Any]]:
    """A word counts for more if few tools have it, and if it is in a tool's name."""
    texts = [f"{tool['server']} {tool.name} {tool.description or ''}".lower() for tool in tools]
    scores = collections.Counter({n: 1000 for n, tool in enumerate(tools) if tool.name == query})
    for word in re.findall(r"[^\W_]+", query[:1000].lower()):
        stem = re.sub("(?<=...)(ies|es|s|ing|ed)$", "", word)
        having = [n for n, text in enumerate(texts) if stem in text]
        for n in having:
            weight = 30 if len(stem) > 2 and stem in tools[n].name.lower() else 10
            scores[n] += round(weight * math.log(1 + len(tools) / len(having)))
    keys = ("name", "description", "inputSchema")
    return [{key: tools[n].get(key) for key in keys} for n, _ in scores.most_common(8)]
