"""Server-sent events (the HTML standard, "Parsing an event stream")."""

from __future__ import annotations

import re

SSE_KEEP_ALIVE = b": keep-alive\n\n"
_SSE_BOM = b"\xef\xbb\xbf"


def sse_event(data: bytes, name: bytes = b"message") -> bytes:
    """One event. `data` holds no line break, and JSON from the codec never does."""
    return b"event: %b\ndata: %b\n\n" % (name, data)


class SSEParser:
    """Cuts a byte stream into `(name, data)` events, and remembers how to resume it."""

    retry: float | None = None  # seconds
    _name = ""
    _size = 0  # of the event so far
    _after_cr = False

    def __init__(self, limit: int, last_id: str | None = None) -> None:
        self.limit = limit
        self.last_id = last_id
        self._id = last_id
        self._data: list[bytes] = []
        self._partial: list[bytes] = []

    def feed(self, chunk: bytes) -> list[tuple[str, bytes]]:
        """The events that this chunk completes. Raises ValueError on one past the limit."""
        if self._after_cr:  # A CRLF may be cut in two.
            chunk = chunk.removeprefix(b"\n")
        self._after_cr = chunk.endswith(b"\r")
        events = []
        for piece in chunk.splitlines(keepends=True):
            self._size += len(piece)
            if self._size > self.limit + 1024:  # room for the field names
                raise ValueError(f"an event is over max_message_size ({self.limit} bytes)")
            text = piece.rstrip(b"\r\n")
            self._partial.append(text)
            if text == piece:  # The line goes on in the next chunk.
                break
            line = b"".join(self._partial)
            self._partial.clear()
            if line := line.removeprefix(_SSE_BOM):
                self._read_field(line)
                continue
            if self._data:
                name = self._name or "message"
                data = b"\n".join(self._data)
                events.append((name, data))
            # An id counts only once its event is whole, or resuming would skip the event.
            self.last_id = self._id
            self._name = ""
            self._data = []
            self._size = 0
        return events

    def _read_field(self, line: bytes) -> None:
        field, _, value = line.partition(b":")
        value = value.removeprefix(b" ")
        if field == b"data":
            self._data.append(value)
        elif field == b"event":
            self._name = value.decode(errors="replace")
        elif field == b"id" and b"\0" not in value:
            self._id = value.decode(errors="replace")
        elif field == b"retry" and re.fullmatch(rb"\d{1,9}", value):
            self.retry = int(value) / 1000
        elif not field and not self._data:
            self._size = 0  # Keep-alive comments may go on for ever.
