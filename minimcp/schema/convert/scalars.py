"""The shapes of strings, numbers, booleans, null, choices among those, and of any value at all."""

from __future__ import annotations

import json
import math
from collections.abc import Collection
from typing import Any, Callable

from ...wire.codec import Rounded, dumps, loads, significant_digits
from ...wire.natural import natural
from ..problems import JSON_NAMES, Invalid, Problem
from .shape import FiniteFloat, Mode, Shape

# A whole float from here on may have lost digits of the integer that was meant.
_MAX_WHOLE_FLOAT = 1e15
_MAX_LISTED_CHOICES = 20
_SCALAR_TYPES = JSON_NAMES.keys() - {list, dict}
# These give the value of an instance of a subclass, whatever that overrides.
_BASE_VALUES: dict[type, Callable[[Any], Any]] = {
    str: str.__str__,
    int: int.__int__,
    float: float.__float__,
}


def json_form(value: Any) -> Any:
    """A result as a value of one of JSON's types, if it has such a form. NaN stands for null."""
    if type(value) is float and math.isnan(value):
        return None
    if type(value) in JSON_NAMES:
        return value
    for base, base_value in _BASE_VALUES.items():
        if isinstance(value, base):
            return json_form(base_value(value))
    try:
        return json_form(natural(value))
    except TypeError:
        return value


def other_form(mode: Mode, value: Any) -> Any:
    """What a value may stand for: a result's JSON form, or the JSON inside an argument's text."""
    if mode.output:
        return json_form(value)
    if type(value) is not str or not mode.lenient:
        return value
    text = value.lower() if value in ("True", "False") else value
    try:
        parsed = loads(text.encode())
    except ValueError:
        return value
    if type(parsed) is str:
        return value
    if mode.memo is None:
        return parsed
    # The members of a union must see one parse, or the memo would not know its parts again.
    return mode.memo.setdefault(value, parsed)


def retry_or_refuse(
    convert: Callable[[Mode, Any], Any],
    mode: Mode,
    value: Any,
    expected: str,
) -> Any:
    """The last step of a converter that was given the wrong type."""
    other = other_form(mode, value)
    if other is not value:
        try:
            return convert(mode, other)
        except Invalid as error:
            problem = error.args[0]
            if problem.path or problem.text != expected:
                raise  # It has the right type, and something else is wrong.
    raise Invalid(Problem(expected, value))


def _convert_anything(mode: Mode, value: Any) -> Any:
    if Rounded.exists and not mode.output and type(value) in (Rounded, list, dict):
        try:
            return json.loads(json.dumps(value, allow_nan=False))  # Each float becomes a plain one.
        except ValueError:
            raise Invalid(Problem("it holds a number that is too large for a float")) from None
    return value


def _convert_integer(mode: Mode, value: Any) -> Any:
    if type(value) is int:
        return value
    if type(value) is not float or not value.is_integer():
        return retry_or_refuse(_convert_integer, mode, value, "an integer")
    if mode.output or abs(value) < _MAX_WHOLE_FLOAT:
        return int(value)
    raise Invalid(Problem("an integer with no point or exponent, which may lose digits", value))


def _convert_number(mode: Mode, value: Any) -> Any:
    if type(value) in (float, Rounded) and math.isfinite(value):
        return float(value)
    if type(value) is not int:
        return retry_or_refuse(_convert_number, mode, value, "a finite number")
    if mode.output:
        return value
    digits = str(value)
    number = float(digits)  # This is infinite where float(value) would raise.
    # JavaScript writes a large float as its first digits and then zeros.
    if number == value or significant_digits(repr(number)) == significant_digits(digits):
        return number
    raise Invalid(Problem("a number that a float can hold exactly", value))


def _exact_shape(kind: type, expected: str) -> Shape:
    def convert(mode: Mode, value: Any) -> Any:
        if type(value) is kind:
            return value
        return retry_or_refuse(convert, mode, value, expected)

    return Shape({"type": JSON_NAMES[kind]}, convert, [kind])


ANY_SHAPE = Shape({}, _convert_anything, _SCALAR_TYPES)
NULL_SHAPE = _exact_shape(type(None), "null")
SCALAR_SHAPES: dict[type, Shape] = {
    str: _exact_shape(str, "a string"),
    bool: _exact_shape(bool, "true or false"),
    int: Shape({"type": "integer"}, _convert_integer, [int]),
    float: Shape({"type": "number"}, _convert_number, [FiniteFloat]),
    type(None): NULL_SHAPE,
}


def choice_shape(choices: Collection[Any]) -> Shape:
    """The members of an enum, or the values of a Literal."""
    values = list(map(json_form, choices))
    kinds = set(map(type, values))
    if not kinds or not kinds <= _SCALAR_TYPES:
        raise TypeError("the choices must be strings, numbers, booleans or None")
    # Python holds True equal to 1, and JSON does not.
    table = {(type(value) is bool, value): (item, value) for item, value in zip(choices, values)}
    expected = "one of " + ", ".join(map(dumps, values[:_MAX_LISTED_CHOICES]))
    if len(values) > _MAX_LISTED_CHOICES:
        expected += ", ..."

    def convert(mode: Mode, value: Any) -> Any:
        kind = type(value)
        if kind in _SCALAR_TYPES and (found := table.get((kind is bool, value))):
            choice, written = found
            if kind is type(written) or abs(value) < _MAX_WHOLE_FLOAT:
                return written if mode.output else choice
        return retry_or_refuse(convert, mode, value, expected)

    schema = {"type": JSON_NAMES[kinds.pop()]} if len(kinds) == 1 else {}
    return Shape({**schema, "enum": values}, convert)
