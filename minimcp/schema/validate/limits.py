"""The keywords that limit a number or a length. `Field` uses them without the validator."""

from __future__ import annotations

import math
import operator
from typing import Any, Callable

NUMBER_TYPES = (int, float)


def _is_multiple(value: Any, step: Any) -> bool:
    """Of the decimals as they were written, so that 0.1 divides 0.3."""
    if value == 0:
        return True
    if isinstance(value, int) and isinstance(step, int):
        return value % step == 0
    if not isinstance(value, int) and not 0 < abs(float(value)) < math.inf:
        return False  # A Decimal outside the range of floats would take long.
    import fractions

    if isinstance(value, float):
        value = str(value)
    return fractions.Fraction(value) % fractions.Fraction(str(step)) == 0


LIMIT_KEYWORDS: dict[
    str,
    tuple[
        tuple[type, ...],  # the types that the keyword applies to
        Callable[[Any, Any], bool],  # its test of a number or a length
        str,  # what a problem says was expected
    ],
] = {
    "minimum": (NUMBER_TYPES, operator.ge, "at least {}"),
    "maximum": (NUMBER_TYPES, operator.le, "at most {}"),
    "exclusiveMinimum": (NUMBER_TYPES, operator.gt, "more than {}"),
    "exclusiveMaximum": (NUMBER_TYPES, operator.lt, "less than {}"),
    "multipleOf": (NUMBER_TYPES, _is_multiple, "a multiple of {}"),
    "minLength": ((str,), operator.ge, "{} or more characters"),
    "maxLength": ((str,), operator.le, "{} or fewer characters"),
    "minItems": ((list,), operator.ge, "{} or more items"),
    "maxItems": ((list,), operator.le, "{} or fewer items"),
    "minProperties": ((dict,), operator.ge, "{} or more properties"),
    "maxProperties": ((dict,), operator.le, "{} or fewer properties"),
}
