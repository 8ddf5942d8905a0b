"""How a hub answers a server that asks for a login. It loads only for a server with a URL."""

from __future__ import annotations

import _thread
import sys

from ..client.fetch import WebAddress
from ..client.oauth import OAuth
from ..client.oauth_discovery import oauth_error

_login_turn = _thread.allocate_lock()  # There is one person, and servers start side by side.


class HubLogin(OAuth):
    def _renew(self, url: str, challenge: dict[str, str], step_up: bool, attempt: int) -> bool:
        if not all(stream and stream.isatty() for stream in (sys.stdin, sys.stderr)):
            raise oauth_error(f"a login is needed: run `minimcp login {WebAddress(url).label}`")
        with _login_turn:
            return super()._renew(url, challenge, step_up, attempt)
