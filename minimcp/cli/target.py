"""From TARGET on the command line to a client."""

from __future__ import annotations

import argparse
import logging
import os
import re
import shlex
import sys
import sysconfig
from typing import Any

from ..core.jsonrpc import MCPError
from ..host.clients import ConfiguredClient, ServerSettings
from ..host.config import ConfiguredServer, configured_servers
from ..host.hub import Hub
from .terminal import complain, hide, hide_variables
from .tracing import Tracer

_URL_SECRET = r"[=:]([^/:=&@]+)(?=[&@]|$)"  # a password, or a value in the query


def python_server(script: str, *words: str) -> ServerSettings:
    """How to start a script so that it finds the modules that we find."""
    if not os.path.isfile(script):
        raise ValueError(f"There is no file {script}")
    folders = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    package, _, _ = __name__.partition(".")
    home = os.path.dirname(sys.modules[package].__path__[0])
    site_packages = sysconfig.get_path("purelib")
    if os.path.realpath(home) != os.path.realpath(site_packages):
        folders.append(home)  # a checkout or a zip, not an installed package
    distinct = dict.fromkeys(os.path.abspath(folder) for folder in folders if folder)
    env = {}
    if distinct:
        env["PYTHONPATH"] = os.pathsep.join(distinct)
    return ServerSettings([sys.executable, os.path.abspath(script), *words], env)


def variables_for(settings: ServerSettings, args: argparse.Namespace) -> dict[str, str]:
    """With those of --env. A name alone stands for our own value of it."""
    variables = dict(settings.env)
    for word in args.env or []:
        name, equals, value = word.partition("=")
        if not equals:
            value = os.environ.get(name, "")
        variables[name] = value
    return variables


def _typed_target(text: str) -> ServerSettings:
    if re.match("[^ ]*://", text):
        return ServerSettings(text)
    if os.path.isfile(text):
        words = [text]
    elif re.fullmatch(r"[\w.-]+:\d+(/\S*)?", text):
        raise ValueError("A URL begins with http:// or https://")
    elif sys.platform == "win32":  # A backslash there is part of a path.
        words = shlex.split(text.replace("\\", "\\\\"))
    else:
        words = shlex.split(text)
    if words and words[0].lower().endswith(".py"):
        return python_server(*words)
    return ServerSettings(words)


class Target:
    """The servers of a config file, or else one server whose name is ""."""

    def __init__(self, args: argparse.Namespace, only_one: bool = False) -> None:
        # The library's warnings quote servers, so they are printed like our own.
        logging.getLogger("minimcp").addFilter(_print_record)
        self.args = args
        self.text = text = args.words[0]
        self.entries: dict[str, ConfiguredServer] = {}
        known = [""]
        is_path = os.path.isfile(text) or not re.search("://| ", text)
        if is_path and text.lower().endswith(".json"):
            self.entries = configured_servers(text)
            known = list(self.entries)
        self.names = [name for name in known if args.server in (None, name)]
        needs_one = only_one or args.header  # A token is for one server.
        if not self.names or needs_one and len(self.names) > 1:
            choices = ", ".join(known) or "there is none"
            raise ValueError(f"Choose a server with --server: {choices}")

    def client(self, name: str) -> ConfiguredClient:
        args = self.args
        if self.entries:
            settings = self.entries[name].read()
        else:
            settings = _typed_target(self.text)
        env = variables_for(settings, args)
        hide_variables(env)
        headers = dict(settings.headers)
        for word in args.header or []:
            key, colon, value = word.partition(":")
            if not colon:
                raise ValueError("A header is written as 'Name: value'")
            headers[key.strip().title()] = value.strip()
        auth = None
        if isinstance(settings.target, str):
            for secret in [*headers.values(), *re.findall(_URL_SECRET, settings.target)]:
                hide(secret)
            if "authorization" not in map(str.lower, headers):
                from .login import StoredLogin

                auth = StoredLogin()
        return ConfiguredClient(
            settings._replace(env=env, headers=headers),
            timeout=args.timeout,
            auth=auth,
            trace=Tracer(name) if args.trace else None,
        )

    def hub(self, **options: Any) -> Hub:
        """A server that fails is reported, and costs no other."""
        clients = {}
        for name in self.names:
            try:
                clients[name or "server"] = self.client(name)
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


def one_client(args: argparse.Namespace) -> ConfiguredClient:
    target = Target(args, only_one=True)
    return target.client(target.names[0])


def _print_record(record: logging.LogRecord) -> bool:
    complain(record.msg)
    return False
