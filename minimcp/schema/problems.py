"""What is wrong with a value, in the same words from the converters and from the validator.

A problem is `(path, what was expected, what came)`, or `(path, a whole message, ...)`. It is
worded only when shown, because a union discards most of them.
"""

from __future__ import annotations

from ..wire.codec import Rounded, dumps

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any

    Problem = tuple[tuple[Any, ...], str, Any]

MAX_PROBLEMS = 5
# Each keyword that sets a limit: the types that it applies to, what it expects, and its test.
LIMIT_KEYWORDS: dict[str, tuple[tuple[type, ...], str, Callable[[Any, Any], bool]]] = {
    "minimum": ((int, float), "at least {}", lambda value, limit: value >= limit),
    "maximum": ((int, float), "at most {}", lambda value, limit: value <= limit),
    "exclusiveMinimum": ((int, float), "more than {}", lambda value, limit: value > limit),
    "exclusiveMaximum": ((int, float), "less than {}", lambda value, limit: value < limit),
    "minLength": ((str,), "{} or more characters", lambda value, limit: len(value) >= limit),
    "maxLength": ((str,), "{} or fewer characters", lambda value, limit: len(value) <= limit),
    "minItems": ((list,), "{} or more items", lambda value, limit: len(value) >= limit),
    "maxItems": ((list,), "{} or fewer items", lambda value, limit: len(value) <= limit),
    "minProperties": ((dict,), "{} or more properties", lambda value, limit: len(value) >= limit),
    "maxProperties": ((dict,), "{} or fewer properties", lambda value, limit: len(value) <= limit),
}


class Invalid(ValueError):
    """A value does not fit its annotation or schema."""

    def __init__(self, *problems: Problem) -> None:
        self.problems = problems[:MAX_PROBLEMS]

    def __str__(self) -> str:
        return "\n".join(worded_problems(self.problems))


def problems_under(key: Any, problems: Sequence[Problem]) -> list[Problem]:
    return [((key, *path), text, value) for path, text, value in problems[:MAX_PROBLEMS]]


def missing_members(names: Sequence[str], value: Any) -> list[Problem]:
    return [((name,), "required, but missing", ...) for name in names if name not in value]


def nearest_miss(failures: list[Sequence[Problem]], value: Any) -> Sequence[Problem]:
    """When no alternative fits: the problems of the one that got furthest into the value, since
    that is probably the one that was meant, or else all that would have been accepted."""
    if near := [found for found in failures if found[0][0] or found[0][2] is ...]:
        return min(near, key=lambda found: (-min(len(path) for path, *_ in found), len(found)))
    expected = " or ".join(dict.fromkeys(found[0][1] for found in failures))
    return [((), expected if len(expected) <= 200 else expected[:197] + "...", value)]


def worded_problems(problems: Sequence[Problem]) -> list[str]:
    lines = []
    for path, text, value in problems[:MAX_PROBLEMS]:
        where = "".join(map(_path_step, path)).removeprefix(".")
        where = where if len(where) <= 120 else f"{where[:40]}...{where[-77:]}"
        what = text if value is ... else f"expected {text}, got {shown_value(value)}"
        lines.append(f"{where}: {what}" if where else what)
    return list(dict.fromkeys(lines))


def _path_step(key: Any) -> str:
    return f".{key}" if isinstance(key, str) and key.isidentifier() else f"[{shown_value(key)}]"


def shown_value(value: Any) -> str:
    """A short, printable form of a value."""
    text = f"a value of type {type(value).__name__}"
    try:
        if type(value) is Rounded:
            text = value.text
        elif type(value) is float:
            text = repr(value)  # JSON would show NaN as null.
        elif value is None or type(value) in (bool, int, str, list, dict):
            text = dumps(value)
    except (TypeError, ValueError, RecursionError):
        pass
    text = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text[:61])
    return text if len(text) <= 60 else text[:57] + "..."
