"""run and config: for the author of a server."""

from __future__ import annotations

import argparse
import contextlib
import os
import pathlib
import sys
import traceback
import types
from typing import Any

from .terminal import show_json

# By name, since the file may have its own copy of the library, or use the official SDK.
_SERVER_CLASSES = ("MiniServer", "MCPServer", "FastMCP")


def _load(path: str, words: list[str]) -> dict[str, Any]:
    """Run the file as `python` would, but for its `if __name__ == "__main__"` block."""
    path = os.path.abspath(path)
    file = pathlib.Path(path)
    source = file.read_bytes()
    module = types.ModuleType(file.stem)
    module.__file__ = path
    sys.modules.setdefault(file.stem, module)  # Its other files may import it.
    sys.argv[:] = [path, *words]
    sys.path.insert(0, str(file.parent))
    try:
        with contextlib.redirect_stdout(sys.stderr):
            exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    except Exception as error:
        place = path
        for frame in traceback.extract_tb(error.__traceback__):
            if frame.filename == path:
                place = f"{path}:{frame.lineno}"
        raise ValueError(f"{place}: {type(error).__name__}: {error}") from None
    return vars(module)


def run_command(args: argparse.Namespace) -> None:
    options = {}
    if args.host is not None:
        options["host"] = args.host
    if args.port is not None:
        options["port"] = args.port
    if options and args.transport == "stdio":
        raise ValueError("--host and --port need --transport http")
    target, *words = args.words
    stem, _, wanted = target.partition(".py:")
    variables = _load(f"{stem}.py" if wanted else target, words)
    names = {}  # by the server's id, since one server may have two names
    for name, value in variables.items():
        is_server = any(kind.__name__ in _SERVER_CLASSES for kind in type(value).__mro__)
        if is_server and wanted in ("", name):
            names[id(value)] = name
    if not names:
        raise ValueError(f"{target} holds no global MCPServer or MiniServer")
    if len(names) > 1:
        raise ValueError(f"Choose one with FILE.py:NAME: {', '.join(names.values())}")
    [name] = names.values()
    variables[name].run(args.transport, **options)


def config_command(args: argparse.Namespace) -> None:
    from .target import python_server, variables_for  # `run` starts sooner without the client.

    # A host starts the server in a folder of its own choosing.
    words = []
    for word in args.words:
        if os.path.exists(word):
            word = os.path.abspath(word)
        words.append(word)
    settings = python_server(*words)
    command, *arguments = settings.target
    entry = {"command": command, "args": arguments}
    if env := variables_for(settings, args):
        entry["env"] = env
    name = pathlib.Path(words[0]).stem
    if args.host == "vscode":
        show_json({"servers": {name: {"type": "stdio", **entry}}})
    else:
        show_json({"mcpServers": {name: entry}})
