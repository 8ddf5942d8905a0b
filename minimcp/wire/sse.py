"""Server-sent events (the HTML standard, "Parsing an event stream")."""

from __future__ import annotations

SSE_KEEP_ALIVE = b": keep-alive\n\n"


def sse_event(data: bytes, name: bytes = b"message") -> bytes:
    """One event. `data` holds no line break, and JSON from the codec never does."""
    return b"event: %b\ndata: %b\n\n" % (name, data)


class SSEParser:
    """Cuts a byte stream into `(name, data)` events, and remembers how to resume it."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.last_id: str | None = None
        self.retry: float | None = None  # seconds
        self._id: str | None = None
        self._name = ""
        self._data: list[bytes] = []
        self._partial: list[bytes] = []
        self._size = 0
        self._after_cr = False

    def feed(self, chunk: bytes) -> list[tuple[str, bytes]]:
        """The events that this chunk completes. Raises ValueError on one past the limit."""
        events = []
        for piece in chunk.splitlines(keepends=True):
            split_crlf = self._after_cr and piece == b"\n"
            self._after_cr = piece.endswith(b"\r")
            if split_crlf:
                continue
            self._size += len(piece)
            if self._size > self.limit + 1024:  # room for the field names
                raise ValueError(f"an event is over max_message_size ({self.limit} bytes)")
            self._partial.append(piece)
            if not piece.endswith((b"\n", b"\r")):
                continue
            line = b"".join(self._partial).rstrip(b"\r\n").removeprefix(b"\xef\xbb\xbf")
            self._partial.clear()
            if line:
                self._read_field(line)
                continue
            if self._data:
                events.append((self._name or "message", b"\n".join(self._data)))
            # An id counts only once its event is whole, or resuming would skip the event.
            self.last_id = self.last_id if self._id is None else self._id
            self._name, self._data, self._size = "", [], 0
        return events

    def _read_field(self, line: bytes) -> None:
        field, _, value = line.partition(b":")
        value = value.removeprefix(b" ")
        if field == b"data":
            self._data.append(value)
        elif field == b"event":
            self._name = value.decode("utf-8", "replace")
        elif field == b"id" and b"\0" not in value:
            self._id = value.decode("utf-8", "replace")
        elif field == b"retry" and value.isdigit() and len(value) < 10:
            self.retry = int(value) / 1000
        elif not field and not self._data:
            self._size = 0  # Keep-alive comments may go on for ever.
