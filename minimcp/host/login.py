"""How the hub and the commands log in. It loads only for a server with a URL."""

from __future__ import annotations

import shlex
import sys
import threading
from typing import Any

from ..base.codes import LOGIN_FAILED
from ..client.http.address import WebAddress
from ..client.oauth.login import OAuth
from ..core.jsonrpc import MCPError

_login_turn = threading.Lock()  # There is one person, and servers start side by side.


class TerminalLogin(OAuth):
    """Asks the person at the terminal. With nobody there it uses and refreshes a stored login,
    and otherwise says what to do."""

    advice = "Use a terminal, or run `minimcp login {}` and give the hub its token file as auth="

    def __init__(self, **options: Any) -> None:
        present = all(stream and stream.isatty() for stream in (sys.stdin, sys.stderr))
        options.setdefault("interactive", present)
        super().__init__(**options)

    def login_turn(self) -> threading.Lock:
        return _login_turn

    def challenged(self, url: str, status: int, *details: Any, **named: Any) -> bool:
        try:
            if self.interactive or status != 401 or self.storage.get(url):
                return super().challenged(url, status, *details, **named)
            problem = "The server needs a login (HTTP 401)"
        except MCPError as error:
            if self.interactive:
                raise
            problem = error.message
        label = WebAddress(url).label
        if "?" in url:  # The query may hold a key.
            label += "?..."
        advice = self.advice.format(shlex.quote(label))
        raise MCPError(LOGIN_FAILED, f"{problem}. {advice}")
