"""Newline framing, as stdio uses it (basic/transports/stdio)."""

from __future__ import annotations

from .codec import loads

_EDGE = 256
_ID_VALUE = rb'"id"\s*:\s*(-?\d+|"[^"\\]*")\s*'
_PLAIN_MEMBER = rb'"(?:jsonrpc|method)"\s*:\s*"[^"\\]*"\s*'


class Oversized:
    """Stands for a line past the size limit, of which only the two ends were kept."""

    def __init__(self, start: bytes) -> None:
        self.start = start[:_EDGE]
        self.end = start[-_EDGE:]

    def message_id(self) -> str | int | None:
        """The message's id, if it stands before or after the bulk, as every SDK writes it."""
        import re

        first = re.match(rb"\s*\{\s*(?:%b,\s*)*%b," % (_PLAIN_MEMBER, _ID_VALUE), self.start)
        last = re.search(rb",\s*%b(?:,\s*%b)*\}\s*$" % (_ID_VALUE, _PLAIN_MEMBER), self.end)
        found = first or last
        try:
            return loads(found[1]) if found else None
        except ValueError:
            return None


class LineSplitter:
    """Cuts a byte stream into its non-blank lines, never holding more than `limit` bytes."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.parts: list[bytes] = []
        self.size = 0
        self.oversized: Oversized | None = None

    def feed(self, chunk: bytes) -> list[bytes | Oversized]:
        """The lines that this chunk completes. At the end of the stream, feed a newline."""
        # Most chunks are exactly one message.
        if not self.size and chunk.find(b"\n") + 1 == len(chunk) <= self.limit:
            if chunk.startswith(b"{"):
                return [chunk[:-1]]
        lines: list[bytes | Oversized] = []
        start = 0
        while start < len(chunk):
            end = chunk.find(b"\n", start)
            if end < 0:
                self._hold(chunk[start:])
                break
            line = chunk[start:end]
            start = end + 1
            if self.size or len(line) > self.limit:
                self._hold(line)
                if self.oversized:
                    lines.append(self.oversized)
                line = b"".join(self.parts)
                self.parts, self.size, self.oversized = [], 0, None
            # What a blank line can hold: white space, and the BOM of a file.
            if len(line) > 16 and not line.isspace() or line.strip(b"\xef\xbb\xbf \t\r"):
                lines.append(line)
        return lines

    def _hold(self, part: bytes) -> None:
        self.parts.append(part)
        self.size += len(part)
        if self.size > self.limit:
            if self.oversized is None:
                self.oversized = Oversized(b"".join(p[:_EDGE] for p in self.parts[:_EDGE]))
            tail = b"".join(p[-_EDGE:] for p in self.parts[-_EDGE:])
            self.oversized.end = (self.oversized.end + tail)[-_EDGE:]
            self.parts.clear()
