"""Quicker ways to read and write long JSON. They give what the codec would give without them."""

from __future__ import annotations

import json
import sys
import types
from typing import Any

from ..base.optional import optional_module
from .codec import Encoded, Rounded, refuse_constant

_DIGITS_TO_ZERO = bytes.maketrans(b"123456789E+", b"000000000e-")
# The backslash goes first, since the other escapes add more.
_ESCAPES = {code: json.dumps(chr(code))[1:-1].encode() for code in (*b'\\"', *range(32))}
_quick_decoder = json.JSONDecoder(parse_constant=refuse_constant)


class _Orjson:
    # Importing it takes as long as it saves on some megabytes, so it waits until those have passed.
    bytes_to_wait = 4 * 1024 * 1024

    @classmethod
    def if_worthwhile(cls, size: int) -> types.ModuleType | None:
        cls.bytes_to_wait -= size
        if cls.bytes_to_wait < 0 or "orjson" in sys.modules:
            return optional_module("orjson")
        return None


def loads_quickly(data: bytes) -> Any:
    """None if the codec must do it: to check each float, or to word an error."""
    if _floats_need_checking(data):
        return None
    orjson = _Orjson.if_worthwhile(len(data))
    # orjson silently reads an integer past 64 bits as a float. Such a one has 19 digits,
    # so it also leaves 3 in a row among every sixth byte, which is quicker to rule out.
    try:
        if orjson and not (_has_digits(data[::6], 3) and _has_digits(data, 19)):
            return orjson.loads(data)
        return _quick_decoder.decode(data.decode())
    except (ValueError, RecursionError, MemoryError):
        return None


def _floats_need_checking(data: bytes) -> bool:
    if data[::61].count(b",") < len(data) / 2500:
        return True  # It has few values, so checking them is quicker than searching it.
    if b".00000000" in data or b".99999999" in data:  # almost whole
        return True
    outline = data.translate(_DIGITS_TO_ZERO)
    if Rounded.check_fractions and b"00000000" in outline:  # of 16 digits, on one side of the point
        return True
    return b"0e000" in outline or b"0e-000" in outline or b"0" * 300 in outline  # out of range


def _has_digits(data: bytes, in_a_row: int) -> bool:
    return b"0" * in_a_row in data.translate(_DIGITS_TO_ZERO)


def quote_quickly(text: str) -> Encoded:
    """Only strings go to orjson, because it spells some floats differently, and JSON that is
    shown to a model as text must not depend on what is installed."""
    if orjson := _Orjson.if_worthwhile(len(text)):
        try:
            return Encoded(orjson.dumps(text))
        except TypeError:
            pass  # a lone surrogate
    # Searching for each character in turn is three times as quick as the encoder's loop.
    data = text.encode("utf-8", "replace")
    for code, escape in _ESCAPES.items():
        if code in data:
            data = data.replace(bytes([code]), escape)
    return Encoded(b'"%b"' % data)
