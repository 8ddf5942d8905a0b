"""From TARGET on the command line to a client."""

from __future__ import annotations

import logging
import os
import re
import shlex
import sys
import sysconfig

from ..core.jsonrpc import MCPError
from ..host.clients import ConfiguredClient, ServerSettings
from ..host.config import configured_servers
from ..host.hub import Hub
from .terminal import SECRET_NAME, complain, hide
from .tracing import Tracer

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def python_command(script: str, *words: str) -> tuple[list[str], dict[str, str]]:
    """The command and the variables with which a script finds the modules that we find."""
    if not os.path.isfile(script):
        raise ValueError(f"There is no file {script}")
    folders = [*filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))]
    home = os.path.dirname(sys.modules[__name__.partition(".")[0]].__path__[0])
    if os.path.realpath(home) != os.path.realpath(sysconfig.get_path("purelib")):
        folders.append(home)  # a checkout or a zip, not an installed package
    path = os.pathsep.join(dict.fromkeys(map(os.path.abspath, folders)))
    return [sys.executable, os.path.abspath(script), *words], {"PYTHONPATH": path} if path else {}


def given_variables(args: Any) -> dict[str, str]:
    """Those of --env. A name alone stands for our own value of it."""
    pairs = (word.partition("=") for word in args.env or ())
    return {name: it if equals else os.environ.get(name, "") for name, equals, it in pairs}


def _typed_target(text: str) -> ServerSettings:
    if "://" in text.partition(" ")[0]:
        return ServerSettings(text)
    escaped = text.replace("\\", "\\\\") if os.sep == "\\" else text
    words = [text] if os.path.isfile(text) else shlex.split(escaped)
    if len(words) == 1 and re.fullmatch(r"[\w.-]+:\d+(/.*)?", text):
        raise ValueError("A URL begins with http:// or https://")
    if not (words and words[0].endswith(".py")):
        return ServerSettings(words)
    command, env = python_command(*words)
    return ServerSettings(command, env)


def servers_of(args: Any, only_one: bool = False) -> dict[str, Any]:
    """The servers of a config file by name. Any other target is one server, named ""."""
    logging.getLogger("minimcp").addFilter(lambda record: complain(record.msg))  # type: ignore
    text = args.words[0]
    is_config = text.endswith(".json") and (os.path.isfile(text) or not re.search("://| ", text))
    servers: dict[str, Any] = configured_servers(text) if is_config else {"": None}
    chosen = {name: it for name, it in servers.items() if args.server in (None, name)}
    if not chosen or len(chosen) > 1 and (only_one or args.header):  # A token is for one server.
        raise ValueError(f"Choose a server with --server: {', '.join(servers) or 'there is none'}")
    return chosen


def client_for(args: Any, name: str, entry: Any) -> ConfiguredClient:
    settings = entry.read() if entry else _typed_target(args.words[0])
    target, auth = settings.target, None
    env = {**settings.env, **given_variables(args)}
    headers = dict(settings.headers)
    for key, colon, value in (word.partition(":") for word in args.header or ()):
        if not colon:
            raise ValueError("A header is written as 'Name: value'")
        headers[key.strip().title()] = value.strip()
    in_url = re.findall(r"[=:]([^/:=&@]+)(?=[&@]|$)", target) if isinstance(target, str) else []
    in_env = [env[key] for key in env if re.search(SECRET_NAME, key)]
    for secret in [*headers.values(), *in_url, *in_env]:
        hide(secret)
    if isinstance(target, str) and "authorization" not in map(str.lower, headers):
        from .login import StoredLogin, token_file

        auth = StoredLogin(storage=token_file())
    settings = settings._replace(env=env, headers=headers)
    trace = Tracer(name) if args.trace else None
    return ConfiguredClient(settings, timeout=args.timeout, auth=auth, trace=trace)


def one_client(args: Any) -> ConfiguredClient:
    return client_for(args, *servers_of(args, only_one=True).popitem())


def open_hub(args: Any, **options: Any) -> Hub:
    """A server that fails is reported, and costs no other."""
    clients = {}
    for name, entry in servers_of(args).items():
        try:
            clients[name or "server"] = client_for(args, name, entry)
        except MCPError as error:
            complain(error)
    logging.disable()  # The hub would warn of each failure at length.
    hub = Hub(clients, **options)
    logging.disable(logging.NOTSET)
    for name, failure in hub.errors.items():
        complain(failure, name)
    if not hub.clients:
        raise SystemExit(1)
    return hub
