"""Reads the command line, runs one command, and turns any failure into one line."""

from __future__ import annotations

import argparse
import importlib
import os
import sys
from typing import Any, NamedTuple, NoReturn

from ..version import __version__
from .parts import PARTS
from .terminal import complain


class Command(NamedTuple):
    """It runs as the function `<name>_command` of a module that loads only when it is wanted."""

    module: str
    about: str
    words: str = ""  # as the usage shows them
    options: str = ""


_CLIENT = "--server --header --env --timeout --trace"
COMMANDS = {
    "list": Command(
        module="calls",
        about="show tools, resources and prompts",
        words="TARGET",
        options=f"--json {_CLIENT}",
    ),
    "call": Command(
        module="calls",
        about="call a tool",
        words="TARGET TOOL [name=value...]",
        options=f"--json {_CLIENT}",
    ),
    "read": Command(
        module="calls",
        about="read a resource",
        words="TARGET URI",
        options=f"--json {_CLIENT}",
    ),
    "prompt": Command(
        module="calls",
        about="get a prompt",
        words="TARGET NAME [name=value...]",
        options=f"--json {_CLIENT}",
    ),
    "run": Command(
        module="serving",
        about="serve a file",
        words="FILE.py[:NAME] [ARG...]",
        options="--transport --host --port",
    ),
    "config": Command(
        module="serving",
        about="print the entry for a host",
        words="FILE.py [ARG...]",
        options="--for --env",
    ),
    "trace": Command(
        module="tracing",
        about="log what a host and a stdio server say",
        words="COMMAND [ARG...]",
    ),
    "bench": Command(
        module="bench",
        about="time a server",
        words="TARGET [TOOL name=value...]",
        options=f"--count --json {_CLIENT}",
    ),
    "chat": Command(
        module="chat",
        about="let a model use the tools",
        words="TARGET",
        options=f"--base-url --model {_CLIENT}",
    ),
    "login": Command(module="login", about="log in to a server with OAuth", words="URL"),
    "logout": Command(module="login", about="forget one login, or all", words="[URL]"),
    "vendor": Command(
        module="vendor",
        about="write the library as one file",
        options="-o --only",
    ),
}
OPTIONS: dict[str, dict[str, Any]] = {
    "--json": {"action": "store_true", "help": "print JSON, for scripts"},
    "--server": {"metavar": "NAME", "help": "use only this server of a config file"},
    "--header": {"action": "append", "metavar": "'NAME: VALUE'", "help": "send an HTTP header"},
    "--env": {"action": "append", "metavar": "NAME[=VALUE]", "help": "give the server a variable"},
    "--timeout": {"type": float, "default": 60, "metavar": "SECONDS", "help": "default: 60"},
    "--trace": {"action": "store_true", "help": "log each message to stderr"},
    "--transport": {"choices": ["stdio", "http", "streamable-http", "sse"], "default": "stdio"},
    "--host": {"help": "for HTTP; default: 127.0.0.1"},
    "--port": {"type": int, "help": "for HTTP; default: 8000"},
    "--for": {"choices": ["claude", "cursor", "vscode"], "default": "claude", "dest": "host"},
    "--count": {"type": int, "default": 1000, "help": "the most requests to time; default: 1000"},
    "--base-url": {"required": True, "help": "of an OpenAI-style API; key: $MINIMCP_API_KEY"},
    "--model": {"required": True},
    "-o": {"metavar": "FILE", "help": "default: stdout"},
    "--only": {"action": "append", "choices": list(PARTS), "help": "repeatable"},
}
_TARGET = "TARGET is a URL, a .py file, a quoted command or an mcpServers .json file."


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"minimcp: {message} (see `{self.prog} --help`)\n")


def _parse_name(argv: list[str]) -> str:
    table = ""
    for name, command in COMMANDS.items():
        table += f"{name:7} {command.words:28} {command.about}\n"
    parser = _Parser("minimcp", formatter_class=argparse.RawTextHelpFormatter)
    parser.epilog = f"{table}\n{_TARGET}"
    parser.add_argument("command", choices=COMMANDS, metavar="COMMAND", help="each takes --help")
    parser.add_argument("--version", action="version", version=__version__)
    args = parser.parse_args(argv[:1] or ["--help"])
    return str(args.command)


def _parse_rest(name: str, argv: list[str]) -> argparse.Namespace:
    """The options by name, and all else as `words`."""
    command = COMMANDS[name]
    words = command.words
    separator = "-- " if name == "trace" else ""
    parser = _Parser(
        prog=f"minimcp {name}",
        usage=f"%(prog)s [options] {separator}{words}",
        description=command.about,
    )
    if "TARGET" in words:
        parser.epilog = _TARGET
    parser.add_argument("words", nargs="*", help=argparse.SUPPRESS)
    for option in command.options.split():
        parser.add_argument(option, **OPTIONS[option])
    # What argparse does with "--" depends on the version of Python.
    end = [*argv, "--"].index("--")
    args = parser.parse_intermixed_args(argv[:end])
    args.words = args.words + argv[end + 1 :]
    required, _, _ = words.partition("[")
    too_few = len(args.words) < len(required.split())
    too_many = "..." not in words and len(args.words) > len(words.split())
    if too_few or too_many:
        parser.error(f"{name} takes {words or 'only options'}")
    return args


def main() -> int:
    name = _parse_name(sys.argv[1:])
    args = _parse_rest(name, sys.argv[2:])
    module = importlib.import_module(f".{COMMANDS[name].module}", __package__)
    run = getattr(module, f"{name}_command")
    try:
        sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
        return run(args) or 0
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # as in `minimcp list ... | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    except Exception as error:
        complain(error)
    return 1
