"""The files in which Claude Desktop, Claude Code, Cursor and VS Code list their servers."""

from __future__ import annotations

import json
import os
import re

from ..base.codes import BAD_USAGE
from ..core.jsonrpc import MCPError
from ..schema.validator import validate

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_CONFIG_SCALAR = {"type": ["string", "number", "boolean", "null"]}
_CONFIG_FIELDS = {
    "type": {"enum": ["stdio", "http", "streamable-http", "streamableHttp", "sse"]},
    "args": {"type": "array", "items": {"type": ["string", "number"]}},
    "disabled": {"type": "boolean"},
    **dict.fromkeys(["command", "cwd", "url"], {"type": "string"}),
    **dict.fromkeys(["env", "headers"], {"type": "object", "additionalProperties": _CONFIG_SCALAR}),
}


class ConfiguredServer:
    """One entry of a config. It is read when its server starts, so a mistake costs no other."""

    def __init__(self, entry: Any, place: str, workspace: str) -> None:
        if isinstance(entry, dict):  # Programs that write these files put null for what is unset.
            entry = {key: value for key, value in entry.items() if value is not None}
        self.entry, self.place, self.workspace = entry, place, workspace

    def read(self) -> tuple[Any, dict[str, Any]]:
        """The target and the options of a Client."""
        entry = self.entry
        if problems := validate(entry, {"type": "object", "properties": _CONFIG_FIELDS}):
            raise MCPError(BAD_USAGE, f"{self.place}: {'; '.join(problems)}")
        # Without these, the server would run with no secrets, or outside its sandbox.
        for key in filter(entry.get, ("envFile", "headersHelper", "sandboxEnabled")):
            raise MCPError(BAD_USAGE, f"{self.place}.{key} is not supported")
        kind = entry.get("type") or ("http" if entry.get("url") else "stdio")
        key, form = ("command", ".") if kind == "stdio" else ("url", "(?i)https?://")
        if not re.match(form, target := self.expand(entry.get(key, ""), key)):
            raise MCPError(BAD_USAGE, f"{self.place}.{key} is missing or malformed")
        if kind != "stdio":
            return target, {**self.table("headers"), "transport": "sse" if kind == "sse" else None}
        words = [self.expand(word, f"args[{n}]") for n, word in enumerate(entry.get("args", ()))]
        cwd = os.path.expanduser(self.expand(entry.get("cwd", ""), "cwd"))
        return [target, *words], {**self.table("env"), "cwd": os.path.join(self.workspace, cwd)}

    def table(self, key: str) -> dict[str, Any]:
        given = [pair for pair in self.entry.get(key, {}).items() if pair[1] is not None]
        return {key: {name: self.expand(value, f"{key}.{name}") for name, value in given}}

    def expand(self, value: Any, field: str) -> str:
        known = {**os.environ, "pathSeparator": os.sep, "userHome": os.path.expanduser("~")}
        known["/"], known["workspaceFolder"] = os.sep, self.workspace
        known["workspaceFolderBasename"] = os.path.basename(self.workspace)

        def lookup(match: re.Match[str]) -> str:
            name, has_default, default = match[1].removeprefix("env:").partition(":-")
            if name.startswith("input:"):  # VS Code would ask for it.
                name = "MCP_" + re.sub(r"\W", "_", name).upper()
            if name in known or name in os.environ or has_default:  # Windows ignores case.
                return known.get(name, os.environ.get(name, default))
            if field.startswith("args") and name in self.entry.get("env", ()):
                return match[0]  # for the child to expand, as a shell and mcp-remote do
            raise MCPError(BAD_USAGE, f"{self.place}.{field} needs the environment variable {name}")

        text = value if isinstance(value, str) else json.dumps(value)
        return re.sub(r"\$\{([^{}]+)\}", lookup, text)


def configured_servers(source: Any) -> dict[str, ConfiguredServer]:
    """The enabled servers of a config, given as a path or as its content."""
    config, path = (source, "config") if isinstance(source, dict) else (None, os.fspath(source))
    if config is None:
        try:
            with open(os.path.expanduser(path), encoding="utf-8-sig") as file:
                text = file.read()
            # Comments, then trailing commas, become spaces, so an error keeps its line and column.
            for extra in (r"//.*|/\*[\s\S]*?(?:\*/|\Z)", r",(?=\s*[]}])"):
                pattern = r'("(?:[^"\\\n]|\\.)*"?)|' + extra
                text = re.sub(pattern, lambda match: match[1] or re.sub(".", " ", match[0]), text)
            config = json.loads(text)
        except (OSError, ValueError, RecursionError) as error:
            raise MCPError(BAD_USAGE, f"Cannot read {path} as JSON in UTF-8: {error}") from None
    key = "mcpServers" if isinstance(config, dict) and "mcpServers" in config else "servers"
    if not (isinstance(config, dict) and isinstance(config.get(key), dict)):
        raise MCPError(BAD_USAGE, f'{path} needs an object under "mcpServers" or "servers"')
    # A project's file names its workspace. The one in the home folder serves every project.
    own_file = r"[/\\](\.mcp|\.(vscode|cursor)[/\\]mcp)\.json$"
    root, found = re.subn(own_file, "", os.path.abspath(os.path.expanduser(path)))
    workspace = root if found and root != os.path.expanduser("~") else os.getcwd()
    return {
        name: ConfiguredServer(entry, f"{path}: {key}.{name}", workspace)
        for name, entry in config[key].items()
        if not (isinstance(entry, dict) and entry.get("disabled") is True)
    }
