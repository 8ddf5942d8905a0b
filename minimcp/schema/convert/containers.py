"""The shapes of arrays and objects."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Callable

from ...wire.codec import JsonObject
from ..problems import (
    MAX_PROBLEMS,
    Invalid,
    Problem,
    missing_members,
    problems_under,
)
from .scalars import retry_or_refuse
from .shape import FiniteFloat, Mode, Shape

_MIN_TABLE_ROWS = 9  # Fewer rows are converted more quickly one by one.


def array_shape(item: Shape, make: Callable[[Any], Any] | None = None) -> Shape:
    """Any number of `item`. `make` turns the list into its type."""

    def convert(mode: Mode, value: Any) -> Any:
        if type(value) is not list:
            return retry_or_refuse(convert, mode, value, "an array")
        if not item.all_plain(value):
            table = None
            if item.convert_table and len(value) >= _MIN_TABLE_ROWS:
                table = item.convert_table(value)
            value = table or _convert_items(mode, value, [item] * len(value))
        try:
            return make(value) if make else value
        except TypeError:
            raise Invalid(Problem("items that a set can hold", value)) from None

    return Shape({"type": "array", "items": item.schema}, convert)


def _convert_items(mode: Mode, items: list[Any], shapes: list[Shape]) -> list[Any]:
    result: list[Any] = []
    problems: list[Problem] = []
    for item, shape in zip(items, shapes):
        try:
            result.append(shape.convert(mode, item))
        except Invalid as error:
            problems += problems_under(len(result), error.args)
            if len(problems) >= MAX_PROBLEMS:
                break
            result.append(None)
    if problems:
        raise Invalid(*problems)
    return result


def tuple_shape(items: list[Shape], make: Callable[[Any], Any]) -> Shape:
    """One of each of `items`."""
    count = len(items)

    def convert(mode: Mode, value: Any) -> Any:
        if type(value) is not list or len(value) != count:
            return retry_or_refuse(convert, mode, value, f"an array of {count} items")
        return make(_convert_items(mode, value, items))

    schema = {
        "type": "array",
        "items": {},
        "minItems": count,
        "maxItems": count,
    }
    schemas = [item.schema for item in items]
    if any(other != schemas[0] for other in schemas):
        schema["prefixItems"] = schemas
    elif schemas:
        schema["items"] = schemas[0]
    return Shape(schema, convert)


def object_shape(
    members: dict[str, Shape],
    required: Sequence[str] = (),
    others: Shape | None = None,
    *,
    drop_unknown: bool = False,
    make: Callable[..., Any] | None = None,
    source: type | None = None,
) -> Shape:
    """An object with named members, and perhaps `others`.

    `make` gets the checked members as keywords. A result of the class `source` is read by
    attribute.
    """
    needed = set(required)
    plain_of = {key: shape.plain for key, shape in members.items()}
    # With this many members and no problem, none can be missing.
    complete = None if others else len(members)

    def refuse(mode: Mode, value: Any) -> Any:
        if members:
            raise Invalid(Problem("unknown name; the valid names are " + ", ".join(members)))
        raise Invalid(Problem("unknown name; none is expected"))

    unknown = Shape({}, refuse)
    rest = others or unknown
    other_plain = rest.plain

    def convert(mode: Mode, value: Any) -> Any:
        if type(value) is not dict:
            if type(value) is not source:
                return retry_or_refuse(convert, mode, value, "an object")
            value = {key: getattr(value, key) for key in members}
        result = value
        problems: Sequence[Problem] = ()
        for key, item in value.items():
            if type(item) in plain_of.get(key, other_plain):
                continue
            shape = members.get(key, rest)
            if type(item) is float and FiniteFloat in shape.plain and math.isfinite(item):
                continue
            if result is value:
                result = value.copy()
            try:
                result[key] = shape.convert(mode, item)
            except Invalid as error:
                # Models send null for "not given".
                is_unset = item is None and key in members and key not in needed and not mode.output
                is_dropped = drop_unknown and shape is unknown
                if mode.lenient and (is_unset or is_dropped):
                    del result[key]
                    continue
                problems = [*problems, *problems_under(key, error.args)]
                if len(problems) >= MAX_PROBLEMS:
                    break
        if problems or (needed and len(result) != complete and not result.keys() >= needed):
            raise Invalid(*missing_members(required, value), *problems)
        try:
            return make(**result) if make else result
        except ValueError as error:  # from the class's own checks, as in __post_init__
            raise Invalid(Problem(str(error))) from None

    def convert_table(rows: list[Any]) -> list[Any] | None:
        """Complete rows of plain values are checked by column, which keeps the loops in C."""
        try:
            if {source}.issuperset(map(type, rows)):
                rows = list(map(vars, rows))
            if set(map(type, rows)) != {dict} or set(map(len, rows)) != {len(members)}:
                return None
            for key, shape in members.items():
                if not shape.all_plain([row[key] for row in rows]):
                    return None
            return [make(**row) for row in rows] if make else rows
        except (KeyError, TypeError, ValueError):
            return None  # `convert` goes through the rows and says what is wrong where.

    schema: JsonObject = {"type": "object"}
    if members or not others:
        schema["properties"] = {key: shape.schema for key, shape in members.items()}
    if required:
        schema["required"] = required
    if rest.schema or not (others or drop_unknown):
        schema["additionalProperties"] = rest.schema or False
    whole = Shape(schema, convert)
    whole.convert_table = convert_table
    return whole
