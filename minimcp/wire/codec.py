"""JSON in and out, with the same results whether or not orjson is installed.

This drives the C half of the json module directly. Importing the Python half loads `re`, which
takes longer than all the rest of a server's start, and it builds a new encoder for each value.
"""

from __future__ import annotations

import _json
import math
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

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


class _ScannerOptions:
    strict = True
    parse_float = float
    parse_int = int
    parse_constant = staticmethod(_refuse_constant)

    def __getattr__(self, hook: str) -> None:
        """No hooks, whichever ones this version of Python asks for."""


_scan_json: Any = _json.make_scanner(_ScannerOptions())  # type: ignore[arg-type]


def _has_digits(data: bytes, in_a_row: int) -> bool:
    return b"0" * in_a_row in data.translate(_DIGITS_TO_ZERO)


def loads(data: bytes) -> Any:
    """Parse UTF-8 JSON, or raise a ValueError that names the fault."""
    try:
        if len(data) >= ORJSON_FROM and (orjson := _orjson_for(len(data))):
            # orjson silently reads an integer past 64 bits as a float. Such a one has 19 digits,
            # so it also leaves 3 in a row among every sixth byte, which is quicker to rule out.
            if not (_has_digits(data[::6], 3) and _has_digits(data, 19)):
                return orjson.loads(data)
        text = data.decode().strip("\ufeff \t\r\n")
        value, end = _scan_json(text, 0)
        if end == len(text):
            return value
    except Exception:
        pass  # The json module has the last word, and words the error.
    import json

    try:
        return json.loads(data.decode("utf-8-sig"), parse_constant=_refuse_constant)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def natural(value: Any) -> Any:
    """The JSON form of a value that JSON has no type for.

    A value of a module's type proves that the module is loaded, so nothing new is imported.
    """

    def is_a(module: str, name: str) -> bool:
        return isinstance(value, getattr(sys.modules.get(module), name, ()))

    if hasattr(type(value), "__dataclass_fields__"):
        import dataclasses

        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if hasattr(type(value), "model_dump"):
        return value.model_dump(mode="json", by_alias=True)
    if hasattr(type(value), "isoformat"):
        return value.isoformat()
    if isinstance(value, (bytes, bytearray, memoryview)):
        import binascii

        return binascii.b2a_base64(value, newline=False).decode()
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if is_a("enum", "Enum"):
        return value.value
    if is_a("decimal", "Decimal") or is_a("uuid", "UUID") or is_a("pydantic", "AnyUrl"):
        return str(value)
    if is_a("datetime", "timedelta"):
        size = abs(value)
        sign = "-" if value.days < 0 else ""
        fraction = f".{size.microseconds:06}" if size.microseconds else ""
        return f"{sign}P{size.days}DT{size.seconds}{fraction}S"
    if hasattr(value, "keys") and hasattr(value, "__getitem__"):  # mappings, sqlite3 rows
        return dict(value)
    if hasattr(value, "tolist"):  # arrays, numpy
        return value.tolist()
    if hasattr(value, "__len__") and hasattr(value, "__iter__"):
        return list(value)
    raise TypeError(f"a value of type {type(value).__name__} has no JSON form")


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
