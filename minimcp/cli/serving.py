"""run and config: for the author of a server."""

from __future__ import annotations

import contextlib
import os
import pathlib
import sys
import traceback
import types

from .terminal import show_json

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def _load(path: str, words: list[str]) -> dict[str, Any]:
    """Run the file as `python` would, but for its `if __name__ == "__main__"` block."""
    module = types.ModuleType(pathlib.Path(path).stem)
    sys.modules.setdefault(module.__name__, module)  # Its other files may import it.
    module.__file__ = path = os.path.abspath(path)
    sys.argv[:], sys.path[:0] = [path, *words], [os.path.dirname(path)]
    with open(path, "rb") as file, contextlib.redirect_stdout(sys.stderr):
        try:
            exec(compile(file.read(), path, "exec", dont_inherit=True), vars(module))
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            lines = [f":{frame.lineno}" for frame in frames if frame.filename == path] or [""]
            raise ValueError(f"{path}{lines[-1]}: {type(error).__name__}: {error}") from None
    return vars(module)


def _is_server(value: Any) -> bool:
    """By name, since the file may have its own copy of the library."""
    return any(kind.__name__ in ("MCPServer", "FastMCP") for kind in type(value).__mro__)


def run_command(args: Any) -> None:
    settings = {key: value for key in ("host", "port") if (value := vars(args)[key]) is not None}
    if settings and args.transport == "stdio":
        raise ValueError("--host and --port need --transport http")
    path, _, name = args.words[0].partition(".py:")
    names = _load(path + ".py" if name else path, args.words[1:])
    found = {id(it): key for key, it in names.items() if _is_server(it) and name in ("", key)}
    if len(found) != 1:
        choice = f"Choose one with FILE.py:NAME: {', '.join(found.values())}"
        raise ValueError(choice if found else f"{args.words[0]} holds no global MCPServer")
    names[found.popitem()[1]].run(args.transport, **settings)


def config_command(args: Any) -> None:
    from .target import given_variables, python_command

    # A host starts the server in a folder of its own choosing.
    words = [os.path.abspath(word) if os.path.exists(word) else word for word in args.words]
    command, env = python_command(*words)
    env.update(given_variables(args))
    entry = {"command": command[0], "args": command[1:], **({"env": env} if env else {})}
    key, kind = ("servers", {"type": "stdio"}) if args.host == "vscode" else ("mcpServers", {})
    show_json({key: {pathlib.Path(words[0]).stem: {**kind, **entry}}})
