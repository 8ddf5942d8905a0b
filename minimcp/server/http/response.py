"""The parts of an HTTP response, whichever web server sends it."""

from __future__ import annotations

import queue
from typing import Callable

from ...base.codes import SERVER_BUSY
from ...core.jsonrpc import INVALID_REQUEST, MCPError

HeaderList = tuple[tuple[str, str], ...]
# output(status, headers, body, more) must not block. Later pieces of a stream have status 0.
# It returns False if the client has fallen too far behind.
Output = Callable[[int, HeaderList, bytes, bool], bool]

STATUS_LINES = {
    200: "200 OK",
    202: "202 Accepted",
    204: "204 No Content",
    400: "400 Bad Request",
    401: "401 Unauthorized",
    403: "403 Forbidden",
    404: "404 Not Found",
    405: "405 Method Not Allowed",
    413: "413 Content Too Large",
    415: "415 Unsupported Media Type",
    431: "431 Request Header Fields Too Large",
    500: "500 Internal Server Error",
    503: "503 Service Unavailable",
}


class Refusal(MCPError):
    """An error that has an HTTP status of its own."""

    def __init__(self, status: int, message: str, headers: HeaderList = ()) -> None:
        super().__init__(SERVER_BUSY if status == 503 else INVALID_REQUEST, message)
        self.status = status
        self.headers = headers


class Outbox:
    """An Output for web servers that pull the response from us, piece by piece."""

    def __init__(self, limit: int, wake: Callable[[], object] | None = None) -> None:
        self.pieces: queue.SimpleQueue[tuple[int, HeaderList, bytes, bool]] = queue.SimpleQueue()
        self._limit = limit
        self._wake = wake
        self._put = 0
        self._taken = 0

    def put(self, status: int, headers: HeaderList, body: bytes, more: bool) -> bool:
        kept_up = self._put - self._taken <= self._limit
        self._put += len(body)
        self.pieces.put((status, headers, body if kept_up else b"", more and kept_up))
        if self._wake:
            self._wake()
        return kept_up

    def take(self) -> tuple[int, HeaderList, bytes, bool]:
        status, headers, body, more = self.pieces.get()
        self._taken += len(body)
        if status not in (0, 204) and not more:
            headers += (("Content-Length", str(len(body))),)
        return status, headers, body, more
