"""Strict HTTP/1.1 framing (RFC 9112), for requests and responses alike.

Every fault is a ValueError. What two parsers could frame differently is refused.
"""

from __future__ import annotations

MAX_HEAD_SIZE = 64 * 1024
MAX_HEADERS = 100
CHUNKED = -1
# No cache may keep these past their request.
CREDENTIALS = frozenset(["authorization", "proxy-authorization", "cookie", "set-cookie"])

_TOKEN_CHARACTERS = "!#$%&'*+-.^_`|~0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
_CONTROL_CHARACTERS = frozenset(map(chr, [*range(9), *range(10, 32), 127]))


def is_token(text: str) -> bool:
    """Whether this can be a method or a header's name (RFC 9110, 5.6.2)."""
    return bool(text) and not text.strip(_TOKEN_CHARACTERS)


def is_header_value(text: str) -> bool:
    return text.isprintable() or _CONTROL_CHARACTERS.isdisjoint(text)


class HeadParser(dict[str, tuple[str, str]]):
    """Parses heads.

    A peer repeats most of its header lines, so this maps each line that it has checked to the
    lower-case name and the value.
    """

    def __missing__(self, line: str) -> tuple[str, str]:
        name, colon, value = line.partition(":")
        if not (colon and is_token(name) and is_header_value(value)):
            raise ValueError(f"malformed header {name[:40]!r}")
        field = name.lower(), value.strip(" \t")
        if len(self) >= 256:
            self.clear()
        if len(line) <= 2048 and field[0] not in CREDENTIALS:
            self[line] = field
        return field

    def parse(self, head: bytes | bytearray) -> tuple[str, dict[str, str]]:
        """The first line and the headers, from what stands before the blank line."""
        first, *lines = head.decode("latin-1").split("\r\n")
        if len(lines) > MAX_HEADERS:
            raise ValueError(f"more than {MAX_HEADERS} headers")
        if not first.isprintable() and not is_header_value(first):
            raise ValueError("a control character in the first line")
        headers = dict(map(self.__getitem__, lines))
        if len(headers) < len(lines):
            headers = join_headers([self[line] for line in lines])
        return first, headers


def join_headers(fields: list[tuple[str, str]]) -> dict[str, str]:
    """A repeated header is one comma-separated list (RFC 9110, 5.3), so no value hides."""
    headers: dict[str, str] = {}
    for name, value in fields:
        headers[name] = f"{headers[name]}, {value}" if name in headers else value
    return headers


def body_length(headers: dict[str, str]) -> int | None:
    """The declared size of the body, CHUNKED, or None if nothing is declared (RFC 9112, 6.3)."""
    length = headers.get("content-length")
    if "transfer-encoding" in headers:
        if length is not None or headers["transfer-encoding"].lower() != "chunked":
            raise ValueError("Transfer-Encoding must be chunked, with no Content-Length")
        return CHUNKED
    if length is None:
        return None
    if not (length.isascii() and length.isdigit() and len(length) < 19):
        raise ValueError("Content-Length must be one number")
    return int(length)


class ChunkDecoder:
    """Decodes one chunked body (RFC 9112, 7.1). `done` tells when it has ended."""

    def __init__(self) -> None:
        self.done = False
        self._left = 0
        self._expect = "size"
        self._trailers = 0

    def take(self, buffer: bytearray) -> bytes:
        """Remove all that can be decoded from the front of `buffer`, and return its data."""
        parts = []
        while buffer and not self.done:
            if self._left:
                parts.append(buffer[: self._left])
                del buffer[: self._left]
                self._left -= len(parts[-1])
                continue
            end = buffer.find(b"\r\n", 0, 4096)
            if end < 0:
                if len(buffer) >= 4096:
                    raise ValueError("a chunk's header is too long")
                break
            line = buffer[:end].decode("latin-1")
            del buffer[: end + 2]
            self._read_line(line)
        return b"".join(parts)

    def _read_line(self, line: str) -> None:
        if self._expect == "size":
            size = line.partition(";")[0]
            hexadecimal = 0 < len(size) < 16 and not size.strip("0123456789abcdefABCDEF")
            if not (hexadecimal and is_header_value(line)):
                raise ValueError("malformed chunk size")
            self._left = int(size, 16)
            self._expect = "end of chunk" if self._left else "trailer"
        elif self._expect == "end of chunk":
            if line:
                raise ValueError("a chunk is longer than its size")
            self._expect = "size"
        elif line:
            self._trailers += 1
            name = HeadParser()[line][0]
            if self._trailers > MAX_HEADERS or name in ("content-length", "transfer-encoding"):
                raise ValueError("malformed trailers")
        else:
            self.done = True
