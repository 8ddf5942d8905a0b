"""Values that JSON carries as one string or number: choices, dates, paths, decimals and bytes."""

from __future__ import annotations

import re

from ..wire.codec import Rounded, dumps
from .converters import JSON_NAMES, WRITING, Shape, other_form, retry_or_refuse
from .hints import is_subclass
from .problems import Invalid

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .converters import Mode

_DECIMAL_PATTERN = r"^[-+]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]{1,6})?$"
# ISO 8601 without years and months, which have no fixed length.
_DURATION_PATTERN = (
    r"^(-?)P(?:([0-9]{1,7})W)?(?:([0-9]{1,8})D)?"
    r"(?:T(?:([0-9]{1,9})H)?(?:([0-9]{1,9})M)?(?:([0-9]{1,9}(?:\.[0-9]+)?)S)?)?$"
)
_DATE_SYNTAX = "([0-9]{4})-([0-9]{2})-([0-9]{2})"
_TIME_SYNTAX = (
    "([0-9]{2}):([0-9]{2})(?::([0-9]{2})(?:[.,]([0-9]+))?)?"
    "([Zz]|[-+][0-9]{2}(?::?[0-5][0-9](?::[0-5][0-9])?)?|)"
)
_UUID_SYNTAX = r"(?:urn:uuid:)?\{?[-0-9a-fA-F]+\}?"


def choice_shape(choices: list[Any]) -> Shape:
    """The members of an enum or the values of a Literal."""
    values = [other_form(choice, WRITING) for choice in choices]
    kinds = {JSON_NAMES.get(type(value), "object") for value in values}
    if not kinds or kinds & {"array", "object"}:
        raise TypeError("the choices must be strings, numbers, booleans or None")
    # Python holds True equal to 1, and JSON does not.
    table = {(type(value) is bool, value): (item, value) for item, value in zip(choices, values)}
    expected = "one of " + ", ".join(map(dumps, values[:20])) + (", ..." if values[20:] else "")

    def convert(value: Any, mode: Mode) -> Any:
        if type(value) in (str, int, float, bool, type(None)):
            found = table.get((type(value) is bool, value))
            if found and (type(found[1]) is type(value) or abs(value) < 1e15):
                return found[mode[0]]
        return retry_or_refuse(convert, value, mode, expected)

    kind = {"type": kinds.pop()} if len(kinds) == 1 else {}
    return Shape({**kind, "enum": values}, convert)


def _groups_of(pattern: str, text: str) -> tuple[str, ...]:
    if found := re.fullmatch(pattern, text):
        return found.groups("0")
    raise ValueError


def _microseconds(fraction: str) -> int:
    if fraction[6:].strip("0"):
        raise Invalid(((), "a fraction of a second cannot be finer than a microsecond", ...))
    return int(fraction[:6].ljust(6, "0"))


def _time_parts(text: str) -> list[Any]:
    import datetime

    *clock, fraction, offset = _groups_of(_TIME_SYNTAX, text)
    zone = None
    if offset:
        digits = offset[1:].replace(":", "").ljust(6, "0")
        shift = datetime.timedelta(0, int(digits[4:]), 0, 0, int(digits[2:4]), int(digits[:2]))
        zone = datetime.timezone(-shift if offset[0] == "-" else shift)
    return [*map(int, clock), _microseconds(fraction), zone]


def _parse_date(cls: Any, text: str) -> Any:
    return cls(*map(int, _groups_of(_DATE_SYNTAX, text)))


def _parse_time(cls: Any, text: str) -> Any:
    return cls(*_time_parts(text))


def _parse_moment(cls: Any, text: str) -> Any:
    *day, time = _groups_of(_DATE_SYNTAX + "(?:[Tt ](.+))?", text)
    return cls(*map(int, day), *(_time_parts(time) if text[10:] else ()))


def _parse_duration(cls: Any, text: str) -> Any:
    sign, *parts, last = _groups_of(_DURATION_PATTERN, text)
    seconds, _, fraction = last.partition(".")
    units = dict(zip(("weeks", "days", "hours", "minutes"), map(int, parts)))
    size = cls(**units, seconds=int(seconds), microseconds=_microseconds(fraction))
    return -size if sign else size


def _parse_decimal(cls: Any, text: str) -> Any:
    _groups_of(_DECIMAL_PATTERN, text)  # Decimal itself takes "NaN" and "1_0"
    return cls(text)


def _parse_uuid(cls: Any, text: str) -> Any:
    _groups_of(_UUID_SYNTAX, text)  # UUID itself takes "_" and "+" as digits
    return cls(text)


def _parse_base64(cls: Any, text: str) -> Any:
    import base64

    return cls(base64.b64decode("".join(text.split()), validate=True))


def _parse_by_call(cls: Any, text: str) -> Any:
    return cls(text)


# Module, class, keywords of the schema, what an error says is expected, and the parser.
_TEXT_TYPES: list[tuple[str, str, dict[str, Any], str, Any]] = [
    ("datetime", "datetime", {"format": "date-time"}, "an ISO 8601 date and time", _parse_moment),
    ("datetime", "date", {"format": "date"}, "a date as YYYY-MM-DD", _parse_date),
    ("datetime", "time", {"format": "time"}, "a time as HH:MM:SS", _parse_time),
    (
        "datetime",
        "timedelta",
        {"format": "duration", "pattern": _DURATION_PATTERN},
        "an ISO 8601 duration such as P1DT2H30M",
        _parse_duration,
    ),
    ("decimal", "Decimal", {"pattern": _DECIMAL_PATTERN}, "a decimal number", _parse_decimal),
    ("uuid", "UUID", {"format": "uuid"}, "a UUID", _parse_uuid),
    ("pathlib", "PurePath", {}, "a path", _parse_by_call),
    ("builtins", "bytes", {"contentEncoding": "base64"}, "base64 text", _parse_base64),
    ("builtins", "bytearray", {"contentEncoding": "base64"}, "base64 text", _parse_base64),
]


def text_shape(cls: type, output: bool) -> Shape | None:
    """The shape of a class that travels as a string, or None if this is not one."""
    row = next((row for row in _TEXT_TYPES if is_subclass(cls, row[0], row[1])), None)
    if row is None:
        return None
    _, name, keywords, expected, parse = row
    schema = {"type": "string", **keywords}
    if output and name in ("datetime", "time", "timedelta"):
        # Clients that check formats refuse a time with no zone, and a duration with a fraction.
        del schema["format"]
    numbers = (int, float, Rounded) if name == "Decimal" else ()
    Rounded.check_fractions |= bool(numbers) and not output

    def convert(value: Any, mode: Mode) -> Any:
        if type(value) is not str and type(value) not in numbers:
            return retry_or_refuse(convert, value, mode, expected)
        try:
            parsed = parse(cls, getattr(value, "text", str(value)))
        except Invalid:
            if not output:  # As text, a result keeps its nanoseconds.
                raise
        except (ValueError, ArithmeticError):
            raise Invalid(((), expected, value)) from None
        return value if output else parsed

    return Shape({"anyOf": [{"type": "number"}, schema]} if numbers else schema, convert)
