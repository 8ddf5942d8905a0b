"""Values that JSON carries as one string or number: choices, dates, paths, decimals and bytes."""

from __future__ import annotations

from ..wire.codec import dumps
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
            if found := table.get((type(value) is bool, value)):
                return found[mode[0]]
        return retry_or_refuse(convert, value, mode, expected)

    kind = {"type": kinds.pop()} if len(kinds) == 1 else {}
    return Shape({**kind, "enum": values}, convert)


def _parse_moment(cls: Any, text: str) -> Any:
    import re

    # Before 3.11, fromisoformat knows neither "Z" nor most lengths of fraction.
    text = text.upper().replace("Z", "+00:00")
    return cls.fromisoformat(re.sub(r"\.\d+", lambda found: found[0].ljust(7, "0")[:7], text))


def _groups_of(pattern: str, text: str) -> tuple[str, ...]:
    import re

    if found := re.match(pattern, text):
        return found.groups("0")
    raise ValueError


def _parse_duration(cls: Any, text: str) -> Any:
    sign, *parts = _groups_of(_DURATION_PATTERN, text)
    size = cls(**dict(zip(("weeks", "days", "hours", "minutes", "seconds"), map(float, parts))))
    return -size if sign else size


def _parse_decimal(cls: Any, text: str) -> Any:
    _groups_of(_DECIMAL_PATTERN, text)  # Decimal itself takes "NaN" and "1_0"
    return cls(text)


def _parse_base64(cls: Any, text: str) -> Any:
    import base64

    return cls(base64.b64decode("".join(text.split()), validate=True))


def _parse_by_call(cls: Any, text: str) -> Any:
    return cls(text)


# Module, class, keywords of the schema, what an error says is expected, and the parser.
_TEXT_TYPES: list[tuple[str, str, dict[str, Any], str, Any]] = [
    ("datetime", "datetime", {"format": "date-time"}, "an ISO 8601 date and time", _parse_moment),
    ("datetime", "date", {"format": "date"}, "a date as YYYY-MM-DD", _parse_moment),
    ("datetime", "time", {"format": "time"}, "a time as HH:MM:SS", _parse_moment),
    (
        "datetime",
        "timedelta",
        {"format": "duration", "pattern": _DURATION_PATTERN},
        "an ISO 8601 duration such as P1DT2H30M",
        _parse_duration,
    ),
    ("decimal", "Decimal", {"pattern": _DECIMAL_PATTERN}, "a decimal number", _parse_decimal),
    ("uuid", "UUID", {"format": "uuid"}, "a UUID", _parse_by_call),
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
    numbers = (int, float) if name == "Decimal" else ()

    def convert(value: Any, mode: Mode) -> Any:
        if type(value) is not str and type(value) not in numbers:
            return retry_or_refuse(convert, value, mode, expected)
        try:
            parsed = parse(cls, str(value))
        except (ValueError, ArithmeticError):
            raise Invalid(((), expected, value)) from None
        return value if output else parsed

    return Shape({"anyOf": [{"type": "number"}, schema]} if numbers else schema, convert)
