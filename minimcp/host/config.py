"""The files in which Claude Desktop, Claude Code, Cursor and VS Code list their servers."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from ..base.codes import BAD_USAGE
from ..core.jsonrpc import MCPError
from ..schema.validate.validator import validate
from .clients import ServerSettings

_CONFIG_TEXT = {"type": "string"}
_CONFIG_NAMES = {"type": "array", "items": _CONFIG_TEXT}
_CONFIG_TABLE = {
    "type": "object",
    "additionalProperties": {"type": ["string", "number", "boolean", "null"]},
}
_CONFIG_ENTRY = {
    "type": "object",
    "properties": {
        "type": {"enum": ["stdio", "http", "streamable-http", "streamableHttp", "sse"]},
        "command": _CONFIG_TEXT,
        "args": {"type": "array", "items": {"type": ["string", "number"]}},
        "env": _CONFIG_TABLE,
        "cwd": _CONFIG_TEXT,
        "url": _CONFIG_TEXT,
        "headers": _CONFIG_TABLE,
        "disabled": {"type": "boolean"},
        "disabledTools": _CONFIG_NAMES,
        "excludeTools": _CONFIG_NAMES,
        "includeTools": _CONFIG_NAMES,
    },
}
_JSONC_STRING = r'("(?:[^"\\\n]|\\.)*"?)'
_JSONC_COMMENT = r"//.*|/\*[\s\S]*?(?:\*/|\Z)"
_JSONC_LAST_COMMA = r",(?=\s*[]}])"
_PROJECT_CONFIG = r"[/\\](\.mcp|\.(vscode|cursor)[/\\]mcp)\.json$"


class ConfiguredServer(NamedTuple):
    """One entry of a config. It is read when its server starts, so a mistake costs no other."""

    entry: Any
    place: str
    workspace: str

    def read(self) -> ServerSettings:
        entry = self.entry
        if problems := validate(entry, _CONFIG_ENTRY):
            raise MCPError(BAD_USAGE, f"{self.place}: {'; '.join(problems)}")
        # Without these, the server would run with no secrets, or outside its sandbox.
        for key in ("envFile", "headersHelper", "sandboxEnabled"):
            if entry.get(key):
                raise self._mistake(key, "is not supported")
        kind = entry.get("type", "http" if entry.get("url") else "stdio")
        if kind == "stdio":
            settings = self._read_command()
        else:
            settings = ServerSettings(
                self._required("url", form="(?i)https?://"),
                headers=self._table("headers"),
                transport="sse" if kind == "sse" else None,  # None falls back to SSE.
            )
        return settings._replace(
            include=entry.get("includeTools", ["*"]),
            exclude=entry.get("disabledTools", []) + entry.get("excludeTools", []),
        )

    def _read_command(self) -> ServerSettings:
        command = [self._required("command", form=".")]
        env = self._table("env")
        for index, word in enumerate(self.entry.get("args", [])):
            command.append(self._expand(word, f"args[{index}]", env))
        folder = os.path.expanduser(self._expand(self.entry.get("cwd", ""), "cwd"))
        return ServerSettings(command, env, cwd=os.path.join(self.workspace, folder))

    def _mistake(self, field: str, problem: str) -> MCPError:
        return MCPError(BAD_USAGE, f"{self.place}.{field} {problem}")

    def _required(self, field: str, form: str) -> str:
        text = self._expand(self.entry.get(field, ""), field)
        if not re.match(form, text):
            raise self._mistake(field, "is missing or malformed")
        return text

    def _table(self, field: str) -> dict[str, str]:
        table = _without_nulls(self.entry.get(field, {}))
        for name, value in table.items():
            table[name] = self._expand(value, f"{field}.{name}")
        return table

    def _expand(self, value: Any, field: str, child_env: Mapping[str, str] = {}) -> str:
        built_in = {
            "/": os.sep,
            "pathSeparator": os.sep,
            "userHome": os.path.expanduser("~"),
            "workspaceFolder": self.workspace,
            "workspaceFolderBasename": os.path.basename(self.workspace),
        }

        def look_up(match: re.Match[str]) -> str:
            name, has_default, default = match[1].partition(":-")
            if name.startswith("input:"):  # VS Code would ask for it.
                name = "MCP_" + re.sub(r"\W", "_", name).upper()
            found = built_in.get(name) or os.environ.get(name)
            if child_env.get(name, found) != found:
                # Our value is not meant. A shell or mcp-remote will expand the child's own.
                return f"${{{name}}}"
            if found is not None:
                return found
            if has_default:
                return default
            raise self._mistake(field, f"needs the environment variable {name}")

        if not isinstance(value, str):
            return json.dumps(value)
        return re.sub(r"\$\{(?:env:)?([^{}]+)\}", look_up, value)


def _without_nulls(members: dict[str, Any]) -> dict[str, Any]:
    """Programs that write these files put null for what is unset."""
    return {name: value for name, value in members.items() if value is not None}


def _read_jsonc(path: str) -> Any:
    def blank_unless_string(match: re.Match[str]) -> str:
        # Spaces, so that an error keeps its line and column.
        return match[1] or re.sub(".", " ", match[0])

    try:
        with open(os.path.expanduser(path), encoding="utf-8-sig") as file:
            text = file.read()
        for extra in (_JSONC_COMMENT, _JSONC_LAST_COMMA):
            text = re.sub(f"{_JSONC_STRING}|{extra}", blank_unless_string, text)
        return json.loads(text)
    except (OSError, ValueError, RecursionError) as error:
        raise MCPError(BAD_USAGE, f"Cannot read {path} as JSON in UTF-8: {error}") from None


def _workspace_of(path: str) -> str:
    """A project's file names its workspace. The one in the home folder serves every project."""
    path = os.path.abspath(os.path.expanduser(path))
    root = re.sub(_PROJECT_CONFIG, "", path)
    if root in (path, os.path.expanduser("~")):
        return os.getcwd()
    return root


def configured_servers(config: Any) -> dict[str, ConfiguredServer]:
    """The enabled servers of a config, given as a path or as its content."""
    path = "config"
    if not isinstance(config, dict):
        path = os.fspath(config)
        config = _read_jsonc(path)
    for key in ("mcpServers", "servers"):
        if isinstance(config, dict) and isinstance(config.get(key), dict):
            break
    else:
        raise MCPError(BAD_USAGE, f'{path} needs an object under "mcpServers" or "servers"')
    workspace = _workspace_of(path)
    servers = {}
    for name, entry in config[key].items():
        if isinstance(entry, dict):
            if entry.get("disabled") is True:
                continue
            entry = _without_nulls(entry)
        servers[name] = ConfiguredServer(entry, f"{path}: {key}.{name}", workspace)
    return servers
