"""The two steps of a login that involve a person: the browser, and its way back (RFC 8252)."""

from __future__ import annotations

import contextlib
import socket
import sys
import time
import urllib.parse
import webbrowser
from typing import Callable

from ...wire.http1 import MAX_HEAD_SIZE, HeadParser
from ..threads import ClientThreads
from .discovery import oauth_error

_VISITOR_REPLY = "HTTP/1.0 {}\r\nContent-Type: text/plain\r\nCache-Control: no-store\r\n\r\n{}\n"


def open_login_page(url: str) -> None:
    print(f"To log in, open this address in a browser:\n{url}", file=sys.stderr, flush=True)
    webbrowser.open(url)


def redirect_parameters(url: str) -> dict[str, str]:
    query = url.strip().partition("#")[0].partition("?")[2]
    return dict(urllib.parse.parse_qsl(query, keep_blank_values=True))


class RedirectListener:
    """A loopback port that waits for the browser. Port 0 in `uri` picks a free one."""

    _target = ""  # of the visit that ends the wait

    def __init__(self, uri: str) -> None:
        parts = urllib.parse.urlsplit(uri)
        if parts.scheme != "http" or parts.hostname not in ("127.0.0.1", "localhost"):
            raise oauth_error(f"cannot listen at {uri}: that needs a callback_handler")
        port = 80 if parts.port is None else parts.port
        try:
            self.socket = socket.create_server(("127.0.0.1", port))
        except OSError as error:
            raise oauth_error(f"cannot listen at {uri}: {error}") from None
        port = self.socket.getsockname()[1]
        self.uri = uri.replace(":0/", f":{port}/", 1)

    def wait(self, show: Callable[[str], object], page: str, state: str, timeout: float) -> str:
        """Show the page, and give the address of the first visit that carries `state`."""
        deadline = time.monotonic() + timeout
        self.socket.settimeout(0.05)
        # Threads, since a text browser blocks its caller, and others open idle connections.
        threads = ClientThreads(is_async=False)
        showing = threads.submit(show, page)
        while not self._target:
            if showing.done():
                showing.result()
            if time.monotonic() > deadline:
                raise oauth_error(f"the login was not finished within {timeout:g} s")
            with contextlib.suppress(socket.timeout, ConnectionError):
                threads.spawn(self._answer, self.socket.accept()[0], state)
        return self._target

    def _answer(self, visit: socket.socket, state: str) -> None:
        with contextlib.suppress(OSError, ValueError), visit:
            visit.settimeout(10)
            data = b""
            while (end := data.find(b"\r\n\r\n")) < 0:
                part = visit.recv(MAX_HEAD_SIZE - len(data))
                if not part:
                    return
                data += part
            first, _ = HeadParser().parse(data[:end])
            target = first.rpartition(" ")[0]
            if redirect_parameters(target).get("state") == state:
                self._target = target
                reply = "200 OK", "You can close this page and go back to the program."
            else:
                reply = "400 Bad Request", "This is not the login that is being waited for."
            visit.sendall(_VISITOR_REPLY.format(*reply).encode())
