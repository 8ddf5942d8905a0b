"""Strict HTTP/1.1 framing (RFC 9112), for requests and responses alike.

Every fault is a ValueError. What two parsers could frame differently is refused.
"""

from __future__ import annotations

import re

MAX_HEAD_SIZE = 64 * 1024
MAX_HEADERS = 100
CHUNKED = -1
# No cache may keep these past their request.
CREDENTIALS = frozenset(["authorization", "proxy-authorization", "cookie", "set-cookie"])

_TOKEN_CHARACTERS = "!#$%&'*+-.^_`|~0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
_CONTROL_CHARACTER = r"[\x00-\x08\x0a-\x1f\x7f]"  # A tab is allowed.
_MAX_CHUNK_LINE = 4096
_MAX_KEPT_LINES = 256
_MAX_KEPT_LENGTH = 2048


def is_token(text: str) -> bool:
    """Whether this can be a method or a header's name (RFC 9110, 5.6.2)."""
    return bool(text) and not text.strip(_TOKEN_CHARACTERS)


def is_header_value(text: str) -> bool:
    if text.isprintable():  # This is far quicker than the search.
        return True
    return not re.search(_CONTROL_CHARACTER, text)


def _header_field(line: str) -> tuple[str, str]:
    """The name in lower case, and the value."""
    name, colon, value = line.partition(":")
    if not (colon and is_token(name) and is_header_value(value)):
        raise ValueError(f"malformed header {name[:40]!r}")
    return name.lower(), value.strip(" \t")


class HeadParser(dict[str, tuple[str, str]]):
    """Parses heads.

    A peer repeats most of its header lines, so this maps each line that it has checked to its
    field.
    """

    def __missing__(self, line: str) -> tuple[str, str]:
        field = _header_field(line)
        if len(self) >= _MAX_KEPT_LINES:
            self.clear()
        if len(line) <= _MAX_KEPT_LENGTH and field[0] not in CREDENTIALS:
            self[line] = field
        return field

    def parse(self, head: bytes | bytearray) -> tuple[str, dict[str, str]]:
        """The first line and the headers, from what stands before the blank line."""
        first, *lines = head.decode("latin-1").split("\r\n")
        if len(lines) > MAX_HEADERS:
            raise ValueError(f"more than {MAX_HEADERS} headers")
        if not is_header_value(first):
            raise ValueError("a control character in the first line")
        fields = list(map(self.__getitem__, lines))
        headers = dict(fields)
        if len(headers) < len(fields):
            headers = join_headers(fields)
        return first, headers


def join_headers(fields: list[tuple[str, str]]) -> dict[str, str]:
    """A repeated header is one comma-separated list (RFC 9110, 5.3), so no value hides."""
    headers: dict[str, str] = {}
    for name, value in fields:
        if name in headers:
            value = f"{headers[name]}, {value}"
        headers[name] = value
    return headers


def body_length(headers: dict[str, str]) -> int | None:
    """The declared size of the body, CHUNKED, or None if nothing is declared (RFC 9112, 6.3)."""
    length = headers.get("content-length")
    encoding = headers.get("transfer-encoding")
    if encoding is not None:
        if length is not None:
            raise ValueError("Transfer-Encoding must come with no Content-Length")
        if encoding.lower() != "chunked":
            raise ValueError("Transfer-Encoding must be chunked")
        return CHUNKED
    if length is None:
        return None
    if not re.fullmatch("[0-9]{1,18}", length):
        raise ValueError("Content-Length must be one number")
    return int(length)


class ChunkDecoder:
    """Decodes one chunked body (RFC 9112, 7.1). `done` tells when it has ended."""

    done = False
    _size: int | None = None  # of this chunk, once its header has come. The last has 0.
    _left = 0  # of this chunk's data
    _trailers = 0

    def take(self, buffer: bytearray) -> bytes:
        """Remove all that can be decoded from the front of `buffer`, and return its data."""
        parts = []
        while buffer and not self.done:
            if self._left:
                part = buffer[: self._left]
                del buffer[: self._left]
                self._left -= len(part)
                parts.append(part)
            elif (end := buffer.find(b"\r\n", 0, _MAX_CHUNK_LINE)) >= 0:
                line = buffer[:end].decode("latin-1")
                del buffer[: end + 2]
                self._read_line(line)
            elif len(buffer) < _MAX_CHUNK_LINE:
                break
            else:
                raise ValueError("a chunk's header is too long")
        return b"".join(parts)

    def _read_line(self, line: str) -> None:
        if self._size is None:
            size, _, extensions = line.partition(";")
            is_number = re.fullmatch("[0-9a-fA-F]{1,15}", size)
            if not (is_number and is_header_value(extensions)):
                raise ValueError("malformed chunk size")
            self._size = int(size, 16)
            self._left = self._size
        elif self._size:
            if line:
                raise ValueError("a chunk is longer than its size")
            self._size = None
        elif line:
            self._trailers += 1
            if self._trailers > MAX_HEADERS:
                raise ValueError("too many trailers")
            name, _ = _header_field(line)
            if name in ("content-length", "transfer-encoding"):
                raise ValueError("a trailer may not frame the body")
        else:
            self.done = True
