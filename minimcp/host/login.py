"""How the hub and the commands log in. It loads only for a server with a URL."""

from __future__ import annotations

import _thread
import shlex
import sys

from ..base.codes import LOGIN_FAILED
from ..client.fetch import WebAddress
from ..client.oauth import OAuth
from ..core.jsonrpc import MCPError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_login_turn = _thread.allocate_lock()  # There is one person, and servers start side by side.


class TerminalLogin(OAuth):
    """Asks the person at the terminal. With nobody there it uses and refreshes a stored login,
    and otherwise says what to do."""

    advice = "Use a terminal, or run `minimcp login {}` and give the hub its token file as auth="

    def __init__(self, **options: Any) -> None:
        present = all(stream and stream.isatty() for stream in (sys.stdin, sys.stderr))
        super().__init__(**{"interactive": present, **options})

    def _ask_person(self, *details: Any, **named: Any) -> tuple[Any, Any]:
        with _login_turn:
            return super()._ask_person(*details, **named)

    def challenged(self, url: str, status: int, *details: Any, **named: Any) -> bool:
        try:
            if self._interactive or status != 401 or self.storage.get(url):
                return super().challenged(url, status, *details, **named)
            problem = "The server needs a login (HTTP 401)"
        except MCPError as error:
            if self._interactive:
                raise
            problem = error.message
        where = shlex.quote(WebAddress(url).label + "?..." * ("?" in url))
        raise MCPError(LOGIN_FAILED, f"{problem}. {self.advice.format(where)}")
