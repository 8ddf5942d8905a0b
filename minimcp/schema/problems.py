"""What is wrong with a value, in the same words from the converters and from the validator."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..wire.codec import Rounded, dumps

MAX_PROBLEMS = 5
_MAX_SHOWN_VALUE = 60
_MAX_SHOWN_PATH = 120
_MAX_SHOWN_CHOICES = 200

JSON_NAMES: dict[type, str] = {
    str: "string",
    int: "integer",
    float: "number",
    bool: "boolean",
    type(None): "null",
    list: "array",
    dict: "object",
}


class Problem:
    """What was expected, and what came. Without a `value`, `text` is the whole message.

    It is worded only when it is shown, because a union discards most problems.
    """

    def __init__(self, text: str, value: Any = ..., path: tuple[Any, ...] = ()) -> None:
        self.text = text
        self.value = value
        self.path = path

    def __str__(self) -> str:
        text = self.text
        if self.value is not ...:
            text = f"expected {text}, got {shown_value(self.value)}"
        where = ""
        for key in self.path:
            if str(key).isidentifier():
                where += f".{key}"
            else:
                where += f"[{shown_value(key)}]"
        where = where.removeprefix(".")
        if len(where) > _MAX_SHOWN_PATH:
            where = f"{where[:40]}...{where[-77:]}"
        return f"{where}: {text}" if where else text


class Invalid(ValueError):
    """A value does not fit its annotation or schema. The `args` are its problems."""

    def __str__(self) -> str:
        return "\n".join(worded_problems(self.args))


def worded_problems(problems: Sequence[Problem]) -> list[str]:
    lines = map(str, problems[:MAX_PROBLEMS])
    return list(dict.fromkeys(lines))


def problems_under(key: Any, problems: Sequence[Problem]) -> list[Problem]:
    """The problems of a member, as problems of the object or array that holds it."""
    return [
        Problem(problem.text, problem.value, (key, *problem.path))
        for problem in problems[:MAX_PROBLEMS]
    ]


def missing_members(names: Sequence[str], value: Any) -> list[Problem]:
    return [Problem("required, but missing", path=(name,)) for name in names if name not in value]


def nearest_miss(failures: list[Sequence[Problem]], value: Any) -> Sequence[Problem]:
    """The problems to report when no alternative fits.

    The alternative that got furthest into the value is probably the one that was meant. If each
    refused the value as a whole, the report lists all that would have been accepted.
    """
    near = []
    expected = []
    for problems in failures:
        first = problems[0]
        expected.append(first.text)
        if first.path or first.value is ...:
            near.append(problems[:MAX_PROBLEMS])
    if near:
        return max(near, key=_progress_of)
    text = " or ".join(dict.fromkeys(expected))
    return [Problem(_cut_short(text, _MAX_SHOWN_CHOICES), value)]


def _progress_of(problems: Sequence[Problem]) -> tuple[int, int]:
    depth = min(len(problem.path) for problem in problems)
    return depth, -len(problems)


def shown_value(value: Any) -> str:
    """A short, printable form of a value."""
    kind = type(value)
    text = f"a value of type {kind.__name__}"
    if kind in (float, Rounded):
        text = getattr(value, "text", repr(value))  # JSON would show NaN as null.
    elif kind in JSON_NAMES:
        try:
            text = dumps(value)
        except (TypeError, ValueError, RecursionError):
            pass
    shown = ""
    for char in _cut_short(text, _MAX_SHOWN_VALUE):
        shown += char if char.isprintable() else ascii(char)[1:-1]
    return _cut_short(shown, _MAX_SHOWN_VALUE)


def _cut_short(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    return text[: limit - 3] + "..."
