"""The client that the hub and the commands make for a server."""

from __future__ import annotations

import fnmatch
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from ..client.client import Client
from ..client.results import ToolInfo, ToolResult
from ..core.jsonrpc import INVALID_PARAMS, MCPError


class ServerSettings(NamedTuple):
    """How to reach one server, and which of its tools to use."""

    target: Any
    env: Mapping[str, str] = {}
    headers: Mapping[str, str] = {}
    cwd: str | None = None
    transport: str | None = None
    include: Sequence[str] = ["*"]
    exclude: Sequence[str] = []


def any_name_matches(names: list[str], patterns: Iterable[str]) -> bool:
    return any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns for name in names)


class ConfiguredClient(Client):
    """Neither lists nor calls a tool that its settings leave out. They win over `options`."""

    def __init__(self, configured: ServerSettings, **options: Any) -> None:
        self.configured = configured
        target = configured.target
        env = dict(options.get("env") or {}, **configured.env)
        headers = dict(options.get("headers") or {}, **configured.headers)
        options.update(
            env=env,
            headers=headers,
            cwd=configured.cwd or options.get("cwd"),
            transport=configured.transport or options.get("transport"),
        )
        if isinstance(target, str):
            auth = options.get("auth")
            has_token = options.get("token") or "authorization" in map(str.lower, headers)
            if callable(auth):
                options["auth"] = auth(target)
            elif not (auth or has_token):
                from .login import TerminalLogin

                options["auth"] = TerminalLogin(ssl_context=options.get("ssl_context"))
        super().__init__(target, **options)

    def _offers(self, name: str) -> bool:
        if any_name_matches([name], self.configured.exclude):
            return False
        return any_name_matches([name], self.configured.include)

    def check_offered(self, name: str) -> None:
        if not self._offers(name):
            raise MCPError(INVALID_PARAMS, f"The config switches off the tool {name!r}")

    def list_tools(self) -> list[ToolInfo]:
        return [tool for tool in super().list_tools() if self._offers(tool.name)]

    def call_tool(self, name: str, *arguments: Any, **options: Any) -> ToolResult:
        self.check_offered(name)
        return super().call_tool(name, *arguments, **options)
