"""OAuth for the commands: logins are kept in the user's configuration folder."""

from __future__ import annotations

import argparse
import os
from typing import Any

from ..client.client import Client
from ..client.http.address import WebAddress
from ..client.oauth.storage import FileTokenStorage
from ..host.login import TerminalLogin
from .terminal import hide, show


def _token_file() -> FileTokenStorage:
    folder = os.environ.get("XDG_CONFIG_HOME") or os.environ.get("APPDATA") or "~/.config"
    return FileTokenStorage(os.path.join(folder, "minimcp", "tokens.json"))


class StoredLogin(TerminalLogin):
    advice = "Run `minimcp login {}`, or use --header"

    def __init__(self, **options: Any) -> None:
        super().__init__(storage=_token_file(), **options)

    def authorization(self, url: str) -> str | None:
        header = super().authorization(url)
        hide(header or "")
        return header


def login_command(args: argparse.Namespace) -> None:
    url = WebAddress(args.words[0]).url
    auth = StoredLogin(interactive=True)
    with Client(url, auth=auth) as client:
        if "tools" in client.capabilities:  # Some servers ask only now.
            client.list_tools()
    if auth.storage.get(url):
        show("Logged in")
    else:
        show("The server did not ask for a login")


def logout_command(args: argparse.Namespace) -> None:
    urls = [WebAddress(word).url for word in args.words]
    forgotten = _token_file().logout(*urls)
    for url in forgotten:
        show(f"Logged out of {WebAddress(url).label}")
    if not forgotten:
        show("Not logged in")
