"""JSON in and out, with the same results whether or not orjson is installed.

The encoder is the C half of the json module, because the Python half builds one for each value.
"""

from __future__ import annotations

import _json
import json
import math
import re
import sys
from typing import Any

from .natural import natural

JsonObject = dict[str, Any]

MAX_MESSAGE_SIZE = 32 * 1024 * 1024

# orjson gains nothing on a message smaller than this.
ORJSON_FROM = 4096
# Importing it takes as long as it saves on some megabytes, so it waits until those have passed.
_bytes_before_orjson = [4 * 1024 * 1024]
_DIGITS_TO_ZERO = bytes.maketrans(b"123456789", b"000000000")
_ESCAPES = [
    (char, _json.encode_basestring(char)[1:-1]) for char in '\\"' + bytes(range(32)).decode()
]

_optional_modules: dict[str, Any] = {}


def optional_module(name: str) -> Any:
    """The module, or None if it is not installed. Looks only once."""
    if name not in _optional_modules:
        try:
            _optional_modules[name] = __import__(name)
        except ImportError:
            _optional_modules[name] = None
    return _optional_modules[name]


def _orjson_for(size: int) -> Any:
    _bytes_before_orjson[0] -= size
    worthwhile = _bytes_before_orjson[0] < 0 or "orjson" in sys.modules
    return optional_module("orjson") if worthwhile else None


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not JSON")


class Rounded(float):
    """The float nearest to a JSON number that it does not equal, as 5.0 to 5.00000000000000001."""

    text: str  # the number as it was sent
    exists = False  # Until one has been read, nobody need search for any.
    # Checking a float takes longer than reading it, so only whole ones are checked, for `int`,
    # until the program has a parameter that is a Decimal.
    check_fractions = False


def significant_digits(number: str) -> str:
    return number.lower().partition("e")[0].replace(".", "").strip("-0")


def _read_float(text: str) -> float:
    number = float(text)
    if number.is_integer() or Rounded.check_fractions:
        printed = repr(number)
        if printed != text and significant_digits(printed) != significant_digits(text):
            Rounded.exists = True
            number = Rounded(number)
            number.text = text
    return number


_quick_decoder = json.JSONDecoder(parse_constant=_refuse_constant)
_careful_decoder = json.JSONDecoder(parse_constant=_refuse_constant, parse_float=_read_float)


def _needs_care(data: bytes) -> bool:
    """Whether to check each float of a long message."""
    if data[::61].count(b",") < len(data) / 2500:
        return True  # It has few values, so checking them is quicker than searching it.
    if Rounded.check_fractions and _has_digits(data, 8):  # of 16 digits, on one side of the point
        return True
    almost_whole = b".00000000" in data or b".99999999" in data
    return almost_whole or bool(re.search(rb"-(?<=[eE]-)\d{3}", data))  # or almost 0


def _has_digits(data: bytes, in_a_row: int) -> bool:
    return b"0" * in_a_row in data.translate(_DIGITS_TO_ZERO)


def loads(data: bytes) -> Any:
    """Parse UTF-8 JSON, or raise a ValueError that names the fault."""
    decoder = _careful_decoder
    if len(data) >= ORJSON_FROM and not _needs_care(data):
        decoder = _quick_decoder
        orjson = _orjson_for(len(data))
        # orjson silently reads an integer past 64 bits as a float. Such a one has 19 digits,
        # so it also leaves 3 in a row among every sixth byte, which is quicker to rule out.
        if orjson and not (_has_digits(data[::6], 3) and _has_digits(data, 19)):
            try:
                return orjson.loads(data)
            except ValueError:
                pass  # The json module has the last word, and words the error.
    try:
        return decoder.decode(data.decode().removeprefix("\ufeff"))
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def _writable(value: Any) -> Any:
    """A copy without what the encoder refuses: NaN, infinities, and keys such as dates."""
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if value is None or isinstance(value, (str, int)):
        return value
    if isinstance(value, dict):
        if any(isinstance(key, (tuple, frozenset)) for key in value):
            raise TypeError("a key that is a tuple or a set has no JSON form")
        return {_writable(key): _writable(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [_writable(item) for item in value]
    return _writable(natural(value))


def quote(text: str) -> str:
    """A string as JSON.

    Only strings go to orjson, because it spells some floats differently, and JSON that is shown
    to a model as text must not depend on what is installed.
    """
    if len(text) >= ORJSON_FROM:
        if orjson := _orjson_for(len(text)):
            try:
                return str(orjson.dumps(text), "utf-8")
            except TypeError:
                pass  # a lone surrogate
        elif text.isascii():  # Searching for each character beats the encoder's loop threefold.
            for char, escape in _ESCAPES:
                text = text.replace(char, escape) if char in text else text
            return f'"{text}"'
    return _json.encode_basestring(text)


def _json_writer(write_string: Any) -> Any:
    return _json.make_encoder(None, natural, write_string, None, ":", ",", False, False, False)


_write_json, _write_bulky_json = _json_writer(_json.encode_basestring), _json_writer(quote)


def dumps(value: Any, bulky: bool = False) -> str:
    """Compact JSON on one line. Other scripts stay readable, and NaN becomes null.

    `bulky` says that it holds few strings, which may be long.
    """
    write = _write_bulky_json if bulky else _write_json
    try:
        return "".join(write(value, 0))
    except (ValueError, TypeError):
        return "".join(write(_writable(value), 0))


def encode(value: Any) -> bytes:
    """`dumps` as UTF-8. A lone surrogate becomes "?", as strict parsers refuse even its escape."""
    return dumps(value).encode("utf-8", "replace")
