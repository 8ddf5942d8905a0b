"""OAuth for the commands: logins are kept in the user's configuration folder."""

from __future__ import annotations

import os

from ..client.client import Client
from ..client.fetch import WebAddress
from ..client.oauth_storage import FileTokenStorage
from ..host.login import TerminalLogin
from .terminal import hide, show

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def token_file() -> FileTokenStorage:
    folder = os.environ.get("XDG_CONFIG_HOME") or os.environ.get("APPDATA") or "~/.config"
    return FileTokenStorage(os.path.join(folder, "minimcp", "tokens.json"))


class StoredLogin(TerminalLogin):
    advice = "Run `minimcp login {}`, or use --header"

    def authorization(self, url: str) -> str | None:
        hide(header := super().authorization(url))
        return header


def login_command(args: Any) -> None:
    auth = StoredLogin(storage=token_file(), interactive=True)
    with Client(url := WebAddress(args.words[0]).url, auth=auth) as client:
        if "tools" in client.capabilities:  # Some servers ask only now.
            client.list_tools()
    show("Logged in" if auth.storage.get(url) else "The server did not ask for a login")


def logout_command(args: Any) -> None:
    urls = token_file().logout(*(WebAddress(word).url for word in args.words))
    show("\n".join(f"Logged out of {WebAddress(url).label}" for url in urls) or "Not logged in")
