"""OAuth for the commands: logins are kept in the user's configuration folder."""

from __future__ import annotations

import os
import shlex

from ..client.client import Client
from ..client.fetch import WebAddress
from ..client.oauth import OAuth
from ..client.oauth_discovery import LOGIN_FAILED
from ..client.oauth_storage import FileTokenStorage
from ..core.jsonrpc import MCPError
from ..host.login import _login_turn
from .terminal import hide, show

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def token_file() -> FileTokenStorage:
    folder = os.environ.get("XDG_CONFIG_HOME") or os.environ.get("APPDATA") or "~/.config"
    return FileTokenStorage(os.path.join(folder, "minimcp", "tokens.json"))


class StoredLogin(OAuth):
    """With nobody present it uses and refreshes a stored login, and otherwise says what to do."""

    def authorization(self, url: str) -> str | None:
        hide(header := super().authorization(url))
        return header

    def challenged(self, url: str, status: int, *details: Any, **named: Any) -> bool:
        try:
            if self._interactive or status != 401 or self.storage.get(url):
                with _login_turn:
                    return super().challenged(url, status, *details, **named)
            problem = "The server needs a login (HTTP 401)"
        except MCPError as error:
            if self._interactive:
                raise
            problem = error.message
        where = shlex.quote(WebAddress(url).label + "?..." * ("?" in url))
        raise MCPError(LOGIN_FAILED, f"{problem}. Run `minimcp login {where}`, or use --header")


def login_command(args: Any) -> None:
    auth = StoredLogin(storage=token_file())
    with Client(url := WebAddress(args.words[0]).url, auth=auth) as client:
        if "tools" in client.capabilities:  # Some servers ask only now.
            client.list_tools()
    show("Logged in" if auth.storage.get(url) else "The server did not ask for a login")


def logout_command(args: Any) -> None:
    urls = token_file().logout(*(WebAddress(word).url for word in args.words))
    show("\n".join(f"Logged out of {WebAddress(url).label}" for url in urls) or "Not logged in")
