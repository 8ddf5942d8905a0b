"""Newline framing, as stdio uses it (basic/transports/stdio)."""

from __future__ import annotations

from .raw import EDGE

_BLANK = b"\xef\xbb\xbf \t\r"  # white space, and the BOM of a file


class LineSplitter:
    """Cuts a byte stream into its non-blank lines.

    A line past the limit loses its middle as it arrives. What is left of it is still past the
    limit, and has the edges in which an id may stand.
    """

    def __init__(self, limit: int) -> None:
        self._room = limit + EDGE
        self._held = bytearray()

    def feed(self, chunk: bytes) -> list[bytes]:
        """The lines that this chunk completes. At the end of the stream, feed a newline."""
        lines = []
        start = 0
        while (end := chunk.find(b"\n", start)) >= 0:
            line = chunk[start:end]
            start = end + 1
            if self._held:
                line = b"".join([self._held, line])
                self._held.clear()
            if line.strip(_BLANK):
                lines.append(line)
        if rest := chunk[start:]:
            self._held += rest
            del self._held[self._room : -EDGE]
        return lines
