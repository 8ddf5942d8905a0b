"""Reads the command line, runs one command, and turns any failure into one line."""

from __future__ import annotations

import argparse
import importlib
import os
import sys

from ..version import __version__
from .terminal import complain

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn

_CLIENT = "--server --header --env --timeout --trace"
# Each command is the function `<name>_command` of a module that loads only when it is wanted.
COMMANDS = {
    "list": ("calls", "TARGET", f"--json {_CLIENT}", "show tools, resources and prompts"),
    "call": ("calls", "TARGET TOOL [name=value...]", f"--json {_CLIENT}", "call a tool"),
    "read": ("calls", "TARGET URI", f"--json {_CLIENT}", "read a resource"),
    "prompt": ("calls", "TARGET NAME [name=value...]", f"--json {_CLIENT}", "get a prompt"),
    "run": ("serving", "FILE.py[:NAME] [ARG...]", "--transport --host --port", "serve a file"),
    "config": ("serving", "FILE.py [ARG...]", "--for --env", "print the entry for a host"),
    "trace": ("tracing", "COMMAND [ARG...]", "", "log what a host and a stdio server say"),
    "bench": ("bench", "TARGET [TOOL name=value...]", f"--count --json {_CLIENT}", "time a server"),
    "chat": ("chat", "TARGET", f"--base-url --model {_CLIENT}", "let a model use the tools"),
    "login": ("login", "URL", "", "log in to a server with OAuth"),
    "logout": ("login", "[URL]", "", "forget one login, or all"),
    "vendor": ("vendor", "", "-o --only", "write the library as one file"),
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
    "--only": {"action": "append", "choices": ["core", "stdio", "client"], "help": "repeatable"},
}
_TARGET = "TARGET is a URL, a .py file, a quoted command or an mcpServers .json file."


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"minimcp: {message} (see `{self.prog} --help`)\n")


def _parse(argv: list[str]) -> tuple[str, Any]:
    table = "".join(f"{name:7} {row[1]:28} {row[3]}\n" for name, row in COMMANDS.items()) + "\n"
    top = _Parser("minimcp", epilog=table + _TARGET, formatter_class=argparse.RawTextHelpFormatter)
    top.add_argument("command", choices=COMMANDS, metavar="COMMAND", help="each takes --help")
    top.add_argument("--version", action="version", version=__version__)
    name = top.parse_args(argv[:1] or ["--help"]).command

    _, words, options, about = COMMANDS[name]
    usage = f"%(prog)s [options] {'-- ' * (name == 'trace')}{words}"
    parser = _Parser(f"minimcp {name}", usage, about, _TARGET * ("TARGET" in words))
    parser.add_argument("words", nargs="*", help=argparse.SUPPRESS)
    for option in options.split():
        parser.add_argument(option, **OPTIONS[option])
    end = argv.index("--") if "--" in argv else len(argv)
    args = parser.parse_intermixed_args(argv[1:end])
    args.words = [*args.words, *argv[end + 1 :]]
    least = sum(word[0].isupper() for word in words.split(" [")[0].split())
    if len(args.words) < least or "..." not in words and len(args.words) > len(words.split()):
        parser.error(f"{name} takes {words or 'only options'}")
    return name, args


def main() -> int:
    name, args = _parse(sys.argv[1:])
    module = importlib.import_module(f".{COMMANDS[name][0]}", __package__)
    try:
        sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
        return getattr(module, f"{name}_command")(args) or 0
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # as in `minimcp list ... | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    except Exception as error:
        complain(error)
    return 1
