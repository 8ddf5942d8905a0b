"""The functions that check a value and convert it, each paired with the schema that it enforces.

A converter is `convert(value, mode)`. The mode is `(output, lenient, memo)`:

- `output`: the value is a tool's result and becomes JSON, not the other way round.
- `lenient`: repairs that lose nothing are allowed. A union first tries its members without them.
- `memo`: what the enclosing unions have worked out so far, or None outside any union.
"""

from __future__ import annotations

import json
import math

from ..wire.codec import Rounded, loads, significant_digits
from ..wire.natural import natural
from .problems import MAX_PROBLEMS, Invalid, missing_members, nearest_miss, problems_under

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any, Optional

    from .problems import Problem

    Mode = tuple[bool, bool, Optional[dict[Any, Any]]]
    Convert = Callable[[Any, Mode], Any]

READING: Mode = (False, True, None)
WRITING: Mode = (True, True, None)
JSON_NAMES: dict[type, str] = {
    str: "string",
    int: "integer",
    float: "number",
    bool: "boolean",
    type(None): "null",
    list: "array",
    dict: "object",
}


class Shape:
    """A schema and its converter. Values of the `plain` types need no call to the converter."""

    # Converts a long list at once if that is simple, and otherwise gives None.
    convert_table: Callable[[list[Any]], list[Any] | None] | None = None

    def __init__(self, schema: dict[str, Any], convert: Convert, plain: Any = ()) -> None:
        self.schema = schema
        self.convert = convert
        self.plain = frozenset(plain)

    def all_plain(self, values: list[Any]) -> bool:
        """Whether all of these are sure to pass unchanged, found without a call for each."""
        if self.convert is _convert_number:
            return {float}.issuperset(map(type, values)) and math.isfinite(sum(values))
        return self.plain.issuperset(map(type, values))

    def plus(self, /, **keywords: Any) -> Shape:
        return Shape({**self.schema, **keywords}, self.convert, self.plain)


def _convert_anything(value: Any, mode: Mode) -> Any:
    if Rounded.exists and not mode[0] and type(value) in (Rounded, list, dict):
        return json.loads(json.dumps(value))  # Each float in it becomes a plain one.
    return value


ANYTHING = Shape({}, _convert_anything, JSON_NAMES.keys() - {list, dict})


def other_form(value: Any, mode: Mode) -> Any:
    """What a value may stand for: a result's JSON form, or the JSON inside an argument's text."""
    output, lenient, memo = mode
    if output and type(value) is float and math.isnan(value):
        return None
    if output and type(value) not in JSON_NAMES:
        for base, exact in (str, str.__str__), (int, int.__int__), (float, float.__float__):
            if isinstance(value, base):
                return other_form(exact(value), mode)  # type: ignore[arg-type]
        try:
            return other_form(natural(value), mode)
        except TypeError:
            return value
    if output or not lenient or type(value) is not str:
        return value
    # The members of a union must see one parse, or the memo would not know its parts again.
    memo = {} if memo is None else memo
    if value not in memo:
        try:
            parsed = loads((value.lower() if value in ("True", "False") else value).encode())
        except ValueError:
            return value
        memo[value] = parsed
    return value if type(memo[value]) is str else memo[value]


def retry_or_refuse(convert: Convert, value: Any, mode: Mode, expected: str) -> Any:
    """The last step of a converter that was given the wrong type."""
    other = other_form(value, mode)
    try:
        if other is not value:
            return convert(other, mode)
    except Invalid as error:
        if error.problems[0][:2] != ((), expected):
            raise  # It has the right type, and something else is wrong.
    raise Invalid(((), expected, value))


def _convert_integer(value: Any, mode: Mode) -> Any:
    if type(value) is int:
        return value
    if type(value) is float and value.is_integer():
        if mode[0] or abs(value) < 1e15:
            return int(value)
        raise Invalid(((), "an integer with no point or exponent, which may lose digits", value))
    return retry_or_refuse(_convert_integer, value, mode, "an integer")


def _convert_number(value: Any, mode: Mode) -> Any:
    if type(value) in (float, Rounded) and math.isfinite(value):
        return float(value)
    if type(value) is not int:
        return retry_or_refuse(_convert_number, value, mode, "a finite number")
    if mode[0]:
        return value
    number = float(str(value))  # infinite, where float(value) would raise
    # JavaScript writes a large float as its first digits and then zeros.
    if number == value or significant_digits(repr(number)) == significant_digits(str(value)):
        return number
    raise Invalid(((), "a number that a float can hold exactly", value))


def _exact_shape(kind: type, expected: str) -> Shape:
    def convert(value: Any, mode: Mode) -> Any:
        return value if type(value) is kind else retry_or_refuse(convert, value, mode, expected)

    return Shape({"type": JSON_NAMES[kind]}, convert, [kind])


SCALAR_SHAPES: dict[type, Shape] = {
    str: _exact_shape(str, "a string"),
    bool: _exact_shape(bool, "true or false"),
    type(None): _exact_shape(type(None), "null"),
    int: Shape({"type": "integer"}, _convert_integer, [int]),
    float: Shape({"type": "number"}, _convert_number),
    object: ANYTHING,
}


def array_shape(items: Sequence[Shape], fixed: bool, make: Any = None) -> Shape:
    """Any number of `items[0]`, or if `fixed` one of each. `make` turns the list into its type."""
    schemas = [item.schema for item in items]
    same = bool(items) and schemas.count(schemas[0]) == len(schemas)
    schema: dict[str, Any] = {"type": "array", "items": schemas[0] if same else {}}
    expected = f"an array of {len(items)} items" if fixed else "an array"
    if fixed:
        schema.update(minItems=len(items), maxItems=len(items))
    if items and not same:
        schema["prefixItems"] = schemas
    at_once = None if fixed else items[0].convert_table

    def convert(value: Any, mode: Mode) -> Any:
        if type(value) is not list or (fixed and len(value) != len(items)):
            return retry_or_refuse(convert, value, mode, expected)
        if at_once and len(value) > 8 and (table := at_once(value)):
            value = table
        elif fixed or not items[0].all_plain(value):
            result: list[Any] = []
            problems: list[Problem] = []
            for item, shape in zip(value, items if fixed else [items[0]] * len(value)):
                try:
                    result.append(shape.convert(item, mode))
                except Invalid as error:
                    problems += problems_under(len(result), error.problems)
                    result.append(None)
                    if len(problems) >= MAX_PROBLEMS:
                        break
            if problems:
                raise Invalid(*problems)
            value = result
        try:
            return make(value) if make else value
        except TypeError:
            raise Invalid(((), "items that a set can hold", value)) from None

    return Shape(schema, convert)


def object_shape(
    members: dict[str, Shape],
    required: list[str],
    others: Shape | None = None,
    drop_unknown: bool = False,
    make: Any = None,
    source: type | None = None,
) -> Shape:
    """An object with named members, and perhaps `others`.

    `make` gets the checked members as keywords. A result of the class `source` is read by
    attribute.
    """
    schema: dict[str, Any] = {"type": "object"}
    if members or others is None:
        schema["properties"] = {key: shape.schema for key, shape in members.items()}
    if required:
        schema["required"] = required
    if others is not ANYTHING and (others or not drop_unknown):
        schema["additionalProperties"] = others.schema if others else False
    plain_of = {key: shape.plain for key, shape in members.items()}.get
    other_plain = others.plain if others else ()
    needed = frozenset(required)
    full = -1 if others else len(members)
    unknown = "unknown name; " + (
        f"the valid names are {', '.join(members)}" if members else "none is expected"
    )

    def convert(value: Any, mode: Mode) -> Any:
        if type(value) is not dict:
            if type(value) is not source:
                return retry_or_refuse(convert, value, mode, "an object")
            value = {key: getattr(value, key) for key in members}
        result = value
        problems: Any = ()
        for key, item in value.items():
            if type(item) in plain_of(key, other_plain):
                continue
            shape = members.get(key, others)
            try:
                if shape is None:
                    raise Invalid(((), unknown, ...))
                converted = shape.convert(item, mode)
                if converted is not item:
                    result = dict(value) if result is value else result
                    result[key] = converted
            except Invalid as error:
                # Models send null for "not given".
                unset = item is None and key in members and key not in needed and not mode[0]
                if mode[1] and (unset or (shape is None and drop_unknown)):
                    result = dict(value) if result is value else result
                    del result[key]
                else:
                    problems = (*problems, *problems_under(key, error.problems))
                    if len(problems) >= MAX_PROBLEMS:
                        break
        if problems or (len(result) != full and not result.keys() >= needed):
            raise Invalid(*missing_members(required, value), *problems)
        if make is None:
            return result
        try:
            return make(**result)
        except ValueError as error:  # the class's own checks, as in __post_init__
            raise Invalid(((), str(error), ...)) from None

    def convert_table(rows: list[Any]) -> list[Any] | None:
        """Complete rows of plain values are checked by column, which keeps the loops in C."""
        try:
            if {source}.issuperset(map(type, rows)):
                rows = list(map(vars, rows))
            if {dict}.issuperset(map(type, rows)) and sum(map(len, rows)) == full * len(rows):
                if all(members[key].all_plain([row[key] for row in rows]) for key in members):
                    return [make(**row) for row in rows] if make else rows
        except (KeyError, TypeError, ValueError):
            pass  # `convert` goes through the rows and says what is wrong where
        return None

    shape = Shape(schema, convert)
    shape.convert_table = convert_table
    return shape


def union_shape(options: list[Shape]) -> Shape:
    plain = frozenset().union(*[option.plain for option in options])
    schema = {"anyOf": [option.schema for option in options]}
    if ANYTHING in options:
        return ANYTHING
    tried = [option for option in options if option is not SCALAR_SHAPES[type(None)]]
    # An exact match wins: 5.0 stays a float in `int | float`.
    order = {
        kind: sorted(tried, key=lambda option: option.schema.get("type") != JSON_NAMES[kind])
        for kind in (int, float)
    }

    def convert(value: Any, mode: Mode) -> Any:
        if type(value) in plain:
            return value
        if mode[0] and type(None) in plain and type(value) not in (list, dict):
            value = value if other_form(value, mode) is not None else None
            if value is None:
                return None
        may_be_null = type(value) is str and value == "null"
        likely = options if may_be_null else order.get(type(value), tried)
        if len(likely) == 1:
            return likely[0].convert(value, mode)
        output, lenient, memo = mode
        # Without the memo, members that share a recursive part would each check it again.
        memo = {} if memo is None else memo
        key = (convert, id(value), lenient)
        if key not in memo:
            for repair in (False, True)[: 1 + lenient]:
                errors: list[Sequence[Problem]] = []
                for option in likely:
                    try:
                        result = option.convert(value, (output, repair, memo))
                    except Invalid as error:
                        errors.append(error.problems)
                    else:
                        memo[key] = result, (), value  # holding the value keeps its id unique
                        return result
            memo[key] = None, nearest_miss(errors, value), value
        result, problems, _ = memo[key]
        if problems:
            raise Invalid(*problems)
        return result

    return Shape(schema, convert, plain)
