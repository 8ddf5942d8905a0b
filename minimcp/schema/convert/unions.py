"""The shape of a union: the first member that takes the value, and an exact fit before a repair."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Callable

from ..problems import JSON_NAMES, Invalid, Problem, nearest_miss
from .scalars import ANY_SHAPE, NULL_SHAPE, json_form, other_form
from .shape import Mode, Shape


def union_shape(options: list[Shape]) -> Shape:
    if len(options) == 1:
        return options[0]
    if ANY_SHAPE in options:
        return ANY_SHAPE
    plain = {kind for option in options for kind in option.plain}
    nullable = type(None) in plain
    # Null is left out, so that an optional value has the messages and the speed of its type.
    others = [option for option in options if option is not NULL_SHAPE]
    choose = others[0].convert if len(others) == 1 else _choosing(others)

    def convert(mode: Mode, value: Any) -> Any:
        if type(value) in plain:
            return value
        if nullable and mode.output and type(value) not in (list, dict):
            if json_form(value) is None:  # a missing value, such as NaN
                return None
        try:
            return choose(mode, value)
        except Invalid:
            if nullable and other_form(mode, value) is None:  # the text "null"
                return None
            raise

    return Shape({"anyOf": [option.schema for option in options]}, convert, plain)


def _choosing(options: list[Shape]) -> Callable[[Mode, Any], Any]:
    # A number tries its own type first: 5.0 stays a float in `int | float`.
    orders: dict[type, list[Shape]] = {}
    for kind in (int, float):
        name = JSON_NAMES[kind]
        orders[kind] = sorted(options, key=lambda option: option.schema.get("type") != name)

    def choose(mode: Mode, value: Any) -> Any:
        # Without the memo, members that share a recursive part would each check it again.
        memo = {} if mode.memo is None else mode.memo
        key = (choose, id(value), mode.lenient)
        if key not in memo:
            for lenient in (False, True) if mode.lenient else (False,):
                trial = Mode(mode.output, lenient, memo)
                failures: list[Sequence[Problem]] = []
                for option in orders.get(type(value), options):
                    try:
                        result = option.convert(trial, value)
                    except Invalid as error:
                        failures.append(error.args)
                    else:
                        memo[key] = result, (), value  # Holding the value keeps its id unique.
                        return result
            memo[key] = None, nearest_miss(failures, value), value
        result, problems, _ = memo[key]
        if problems:
            raise Invalid(*problems)
        return result

    return choose
