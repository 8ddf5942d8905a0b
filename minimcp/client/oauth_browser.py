"""The two steps of a login that involve a person: the browser, and its way back (RFC 8252)."""

from __future__ import annotations

import contextlib
import queue
import socket
import sys
import threading
import time
import urllib.parse
import webbrowser

from .oauth_discovery import oauth_error

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


def open_login_page(url: str) -> None:
    print(f"To log in, open this address in a browser:\n{url}", file=sys.stderr, flush=True)
    webbrowser.open(url)


def redirect_parameters(url: str) -> dict[str, str]:
    return dict(urllib.parse.parse_qsl(url.strip().partition("#")[0].partition("?")[2], True))


class RedirectListener:
    """A loopback port that waits for the browser. Port 0 in `uri` picks a free one."""

    def __init__(self, uri: str) -> None:
        parts = urllib.parse.urlsplit(uri)
        if parts.scheme != "http" or parts.hostname not in ("127.0.0.1", "localhost"):
            raise oauth_error(f"cannot listen at {uri}: that needs a callback_handler")
        try:
            self.socket = socket.create_server(
                ("127.0.0.1", 80 if parts.port is None else parts.port)
            )
        except OSError as error:
            raise oauth_error(f"cannot listen at {uri}: {error}") from None
        self.uri = uri.replace(":0/", f":{self.socket.getsockname()[1]}/", 1)
        self.outcomes: queue.Queue[Any] = queue.Queue()

    def wait(self, show: Callable[[], Any], state: str, timeout: float) -> str:
        """Call `show`, and give the address of the first visit that carries `state`."""
        # Threads, since a text browser blocks its caller, and others open idle connections.
        threading.Thread(target=self.run_show, args=(show,), daemon=True).start()
        deadline = time.monotonic() + timeout
        self.socket.settimeout(0.05)
        while self.outcomes.empty():
            if time.monotonic() > deadline:
                raise oauth_error(f"the login was not finished within {timeout:g} s")
            with contextlib.suppress(socket.timeout, ConnectionError):
                visit = self.socket.accept()[0]
                threading.Thread(target=self.answer, args=(visit, state), daemon=True).start()
        outcome = self.outcomes.get()
        if isinstance(outcome, BaseException):
            raise outcome
        return str(outcome)

    def run_show(self, show: Callable[[], Any]) -> None:
        try:
            show()
        except BaseException as error:
            self.outcomes.put(error)

    def answer(self, visit: socket.socket, state: str) -> None:
        visit.settimeout(10)
        with contextlib.suppress(OSError), visit, visit.makefile("rb") as lines:
            target = lines.readline(65536).decode("latin-1").rpartition(" ")[0]
            while lines.readline(65536).strip():
                pass  # closing with headers unread would reset the connection
            status, text = "400 Bad Request", "This is not the login that is being waited for."
            if redirect_parameters(target).get("state") == state:
                status, text = "200 OK", "You can close this page and go back to the program."
                self.outcomes.put(target)
            head = f"HTTP/1.0 {status}\r\nContent-Type: text/plain\r\nCache-Control: no-store"
            visit.sendall(f"{head}\r\n\r\n{text}\n".encode())
