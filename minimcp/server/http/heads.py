"""The heads of requests and responses, for the built-in server (RFC 9112).

Traffic repeats a few heads over and over, so each is read or written once and then looked up.
"""

from __future__ import annotations

import time

from ...wire.http1 import CHUNKED, CREDENTIALS, HeadParser, body_length, is_token
from .endpoint import Route
from .response import STATUS_LINES, HeaderList

_HEADS_KEPT = 1024


class RequestHead:
    def __init__(self, line: str, headers: dict[str, str]) -> None:
        parts = line.split(" ")
        if len(parts) != 3 or parts[2] not in ("HTTP/1.1", "HTTP/1.0"):
            raise ValueError("the request line must be METHOD /path HTTP/1.1")
        self.method, target, version = parts
        if not (is_token(self.method) and target and target.isascii() and target.isprintable()):
            raise ValueError("the request line has an illegal character")
        self.path, _, self.query = target.partition("?")
        self.headers = headers
        self.route: Route | None = None  # once the endpoint has found it
        self.old = version == "HTTP/1.0"
        self.last = self.old or "close" in headers.get("connection", "").lower()
        self.length = body_length(headers) or 0
        if "," in headers.get("host", "") or "host" not in headers and not self.old:
            raise ValueError("a request needs one Host header")
        if self.old and self.length == CHUNKED:
            raise ValueError("HTTP/1.0 has no chunks")


# Stands for a request that could not be read. Nothing is read after it.
NO_HEAD = RequestHead("GET / HTTP/1.0", {})


class RequestHeads(dict[bytes, RequestHead]):
    """What stands before the blank line, checked and parsed. A fault is a ValueError."""

    def __init__(self) -> None:
        self._parser = HeadParser()

    def __missing__(self, data: bytes) -> RequestHead:
        head = RequestHead(*self._parser.parse(data.removeprefix(b"\r\n")))
        if len(self) >= _HEADS_KEPT:
            self.clear()
        if len(data) <= 4096 and CREDENTIALS.isdisjoint(head.headers):
            self[data] = head
        return head


class ResponseHeads(dict[tuple[int, HeaderList, bool, int], bytes]):
    """A head but for its framing, by status, headers, whether it is the last, and the time."""

    def __missing__(self, key: tuple[int, HeaderList, bool, int]) -> bytes:
        status, headers, last, second = key
        lines = [f"HTTP/1.1 {STATUS_LINES[status]}\r\n"]
        for name, value in headers:
            lines.append(f"{name}: {value}\r\n")
        day, month, number, clock, year = time.asctime(time.gmtime(second)).split()  # no locale
        lines.append(f"Date: {day}, {number:0>2} {month} {year} {clock} GMT\r\n")
        if last:
            lines.append("Connection: close\r\n")
        if len(self) >= 64:
            self.clear()
        head = "".join(lines).encode("latin-1", "replace")
        self[key] = head
        return head
