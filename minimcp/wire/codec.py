"""JSON in and out. A value passes exactly, or is refused."""

from __future__ import annotations

import json
import math
import os
from typing import Any, Callable

from .natural import natural

JsonObject = dict[str, Any]

MAX_MESSAGE_SIZE = 32 * 1024 * 1024
BULKY = 4096  # From this size on, it pays to read or write text in a special way.


class Rounded(float):
    """The float nearest to a JSON number that it does not equal, as 5.0 to 5.00000000000000001."""

    text: str  # the number as it was sent
    exists = False  # Until one has been read, nobody need search for any.
    # Checking a float takes longer than reading it, so only whole ones are checked, for `int`,
    # until the program has a parameter that is a Decimal.
    check_fractions = False


def significant_digits(number: str) -> str:
    mantissa = number.lower().partition("e")[0]
    return mantissa.replace(".", "").strip("-0")


def _read_float(text: str) -> float:
    number = float(text)
    if number.is_integer() or math.isinf(number) or Rounded.check_fractions:
        printed = repr(number)
        if printed != text and significant_digits(printed) != significant_digits(text):
            Rounded.exists = True
            number = Rounded(number)
            number.text = text
    return number


def refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not JSON")


_decoder = json.JSONDecoder(parse_constant=refuse_constant, parse_float=_read_float)


def loads(data: bytes) -> Any:
    """Parse UTF-8 JSON, or raise a ValueError that names the fault."""
    if len(data) >= BULKY:
        from .bulk import loads_quickly

        value = loads_quickly(data)
        if value is not None:
            return value
    text = data.decode().removeprefix("\ufeff").lstrip(" \t\r\n")
    try:
        value, end = _decoder.raw_decode(text)  # `decode` takes a third longer over a small call.
    except (RecursionError, MemoryError):
        raise ValueError("it is nested too deeply, or too large") from None
    if text[end:].strip(" \t\r\n"):
        raise json.JSONDecodeError("Extra data", text, end)
    return value


class Encoded:
    """JSON that is already written. It may stand anywhere in a value that is to be encoded."""

    def __init__(self, data: bytes) -> None:
        self.data = data


def quoted(text: str) -> str | Encoded:
    """A string that may be long, ready to be encoded."""
    if len(text) >= BULKY:
        from .bulk import quote_quickly

        return quote_quickly(text)
    return text


def compact_encoder(default: Callable[[Any], Any]) -> json.JSONEncoder:
    """It refuses NaN, and asks `default` about each value that JSON has no type for."""
    return json.JSONEncoder(
        ensure_ascii=False,
        check_circular=False,
        allow_nan=False,
        separators=(",", ":"),
        default=default,
    )


_encoder = compact_encoder(natural)
_GAP = os.urandom(16).hex()  # Holds the place of an Encoded. It is never sent, so nobody knows it.


def encode(value: Any, surrogates: str = "replace") -> bytes:
    """Compact JSON on one line, in UTF-8.

    NaN becomes null. A lone surrogate becomes "?", as strict parsers refuse even its escape.
    """
    if type(value) is int:  # Setting the encoder up would take ten times as long.
        return b"%d" % value
    try:
        return _encoder.encode(value).encode("utf-8", surrogates)
    except (ValueError, TypeError):
        fillings: list[bytes] = []
        frame = _encoder.encode(_writable(value, fillings)).encode("utf-8", surrogates)
    pieces = []
    for piece in frame.split(f'"{_GAP}"'.encode()):
        pieces.append(piece)
        if fillings:
            pieces.append(fillings.pop(0))
    return b"".join(pieces)


def dumps(value: Any) -> str:
    return encode(value, "surrogatepass").decode("utf-8", "surrogatepass")


def _writable(value: Any, fillings: list[bytes]) -> Any:
    """A copy without what the encoder refuses: NaN, infinities, Encoded, and keys such as dates."""
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if value is None or isinstance(value, (str, int)):
        return value
    if isinstance(value, Encoded):
        fillings.append(value.data)
        return _GAP
    if isinstance(value, (list, tuple)):
        return [_writable(item, fillings) for item in value]
    if not isinstance(value, dict):
        return _writable(natural(value), fillings)
    members = {}
    for key, item in value.items():
        if isinstance(key, (tuple, frozenset)):
            raise TypeError("a key that is a tuple or a set has no JSON form")
        members[_writable(key, fillings)] = _writable(item, fillings)
    return members
