"""Classes whose values JSON carries as a string: dates, times, decimals, ids, paths and bytes."""

from __future__ import annotations

import re
from typing import Any, Callable

from ...wire.codec import JsonObject, Rounded
from ..problems import Invalid, Problem
from .scalars import retry_or_refuse
from .shape import Mode, Shape

_DECIMAL_PATTERN = r"^[-+]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]{1,6})?$"
# ISO 8601 without years and months, which have no fixed length.
_DURATION_PATTERN = (
    r"^(-?)P(?:([0-9]{1,7})W)?(?:([0-9]{1,8})D)?"
    r"(?:T(?:([0-9]{1,9})H)?(?:([0-9]{1,9})M)?(?:([0-9]{1,9}(?:\.[0-9]+)?)S)?)?$"
)
_DATE_SYNTAX = "[0-9]{4}-[0-9]{2}-[0-9]{2}"
_TIME_SYNTAX = (
    "(?P<clock>(?:[01][0-9]|2[0-3]):[0-9]{2})"
    "(?::(?P<seconds>[0-9]{2})(?:[.,](?P<fraction>[0-9]+))?)?"
    "(?P<zone>[Zz]|(?P<hours>[-+][0-9]{2})(?::?(?P<rest>[0-5][0-9](?::[0-5][0-9])?))?)?"
)
_MOMENT_SYNTAX = f"(?P<day>{_DATE_SYNTAX})(?:[Tt ]{_TIME_SYNTAX})?"
_UUID_SYNTAX = r"(?:urn:uuid:)?\{?[-0-9a-fA-F]+\}?"


def _microseconds(fraction: str) -> str:
    if fraction[6:].strip("0"):
        raise Invalid(Problem("a fraction of a second cannot be finer than a microsecond"))
    return fraction[:6].ljust(6, "0")


def _parse_time(cls: Any, match: re.Match[str]) -> Any:
    """A time or a datetime, by way of the one form that every Python's `fromisoformat` reads."""
    parts = match.groupdict("00")
    text = match.groupdict().get("day", "") + "T"
    if match["clock"]:
        text += f"{parts['clock']}:{parts['seconds']}.{_microseconds(parts['fraction'])}"
    if match["zone"]:
        text += f"{match['hours'] or '+00'}:{parts['rest']}"
    return cls.fromisoformat(text.strip("T"))


def _parse_date(cls: Any, match: re.Match[str]) -> Any:
    return cls.fromisoformat(match.string)


def _parse_duration(cls: Any, match: re.Match[str]) -> Any:
    sign, weeks, days, hours, minutes, last = match.groups("0")
    seconds, _, fraction = last.partition(".")
    size = cls(
        weeks=int(weeks),
        days=int(days),
        hours=int(hours),
        minutes=int(minutes),
        seconds=int(seconds),
        microseconds=int(_microseconds(fraction)),
    )
    return -size if sign else size


def _parse_base64(cls: Any, match: re.Match[str]) -> Any:
    import base64

    return cls(base64.b64decode("".join(match.string.split()), validate=True))


def _parse_by_call(cls: Any, match: re.Match[str]) -> Any:
    return cls(match.string)


_ANY_TEXT = "(?s).*"
_BASE64_TYPE = ({"contentEncoding": "base64"}, "base64 text", _ANY_TEXT, _parse_base64)
# By package and class: keywords of the schema, what an error says is expected, the syntax and the
# parser. Decimal and UUID have a syntax because they would take "NaN", or "_" as a digit.
_TEXT_TYPES: dict[str, tuple[JsonObject, str, str, Callable[[Any, re.Match[str]], Any]]] = {
    "datetime.datetime": (
        {"format": "date-time"},
        "an ISO 8601 date and time",
        _MOMENT_SYNTAX,
        _parse_time,
    ),
    "datetime.date": ({"format": "date"}, "a date as YYYY-MM-DD", _DATE_SYNTAX, _parse_date),
    "datetime.time": ({"format": "time"}, "a time as HH:MM:SS", _TIME_SYNTAX, _parse_time),
    "datetime.timedelta": (
        {"format": "duration", "pattern": _DURATION_PATTERN},
        "an ISO 8601 duration such as P1DT2H30M",
        _DURATION_PATTERN,
        _parse_duration,
    ),
    "decimal.Decimal": (
        {"pattern": _DECIMAL_PATTERN},
        "a decimal number",
        _DECIMAL_PATTERN,
        _parse_by_call,
    ),
    "uuid.UUID": ({"format": "uuid"}, "a UUID", _UUID_SYNTAX, _parse_by_call),
    "pathlib.PurePath": ({}, "a path", _ANY_TEXT, _parse_by_call),
    "builtins.bytes": _BASE64_TYPE,
    "builtins.bytearray": _BASE64_TYPE,
}


def text_shape(cls: Any, output: bool) -> Shape | None:
    """The shape of a class that travels as a string, or None if this is not one."""
    for base in getattr(cls, "__mro__", ()):
        name = f"{base.__module__.partition('.')[0]}.{base.__name__}"
        if name in _TEXT_TYPES:
            break
    else:
        return None
    keywords, expected, syntax, parse = _TEXT_TYPES[name]
    fullmatch = re.compile(syntax).fullmatch
    schema = {"type": "string", **keywords}
    if output and parse in (_parse_time, _parse_duration):
        # Clients that check formats refuse a time with no zone, and a duration with a fraction.
        del schema["format"]
    accepted: list[type] = [str]
    if name == "decimal.Decimal":
        accepted += [int, float, Rounded]
        schema = {"anyOf": [{"type": "number"}, schema]}
        Rounded.check_fractions |= not output

    def convert(mode: Mode, value: Any) -> Any:
        if type(value) not in accepted:
            return retry_or_refuse(convert, mode, value, expected)
        try:
            if match := fullmatch(getattr(value, "text", str(value))):
                parsed = parse(cls, match)
                return value if output else parsed
        except Invalid:
            if output:  # As text, a result keeps its nanoseconds.
                return value
            raise
        except (ValueError, ArithmeticError):
            pass
        raise Invalid(Problem(expected, value))

    return Shape(schema, convert)
