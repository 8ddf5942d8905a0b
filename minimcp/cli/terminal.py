"""All that the commands print goes through here, since most of it is a server's text."""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Mapping

_SECRET_NAME = r"(?i:token|secret|password|api[-_]?key|authorization)"
# Control characters, and those that reorder a line.
_ACTIVE = r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]"
_SECRET_MEMBER = rf'("(?!progressToken)[\w-]{{0,40}}{_SECRET_NAME}"\s*:\s*")(?:[^"\\]|\\.)+'
_secrets: set[str] = set()


def hide(secret: str) -> None:
    """Keep this out of traces and errors, even if a server repeats it."""
    _, _, word = secret.strip().rpartition(" ")  # without "Bearer"
    if len(word) >= 6:
        start = re.escape(word[:12])  # An error may hold only the start of it.
        _secrets.add(rf"{re.escape(word)}|{start}[\w.~+/=-]*")


def hide_variables(variables: Mapping[str, str]) -> None:
    for name, value in variables.items():
        if re.search(_SECRET_NAME, name):
            hide(value)


def inert(text: str) -> str:
    text = text.replace("\r\n", "\n")
    return re.sub(_ACTIVE, lambda found: ascii(found[0]).strip("'"), text)


def show(text: str) -> None:
    print(inert(text), flush=True)


def show_json(value: object) -> None:
    print(json.dumps(value, indent=2), flush=True)


def note(text: str, end: str = "\n") -> None:
    """A trace, a warning or an error."""
    for pattern in _secrets.copy():
        text = re.sub(pattern, "[hidden]", text)
    text = re.sub(_SECRET_MEMBER, r"\1[hidden]", text)
    print(inert(text) + end, end="", file=sys.stderr, flush=True)


def complain(error: object, about: str = "minimcp") -> None:
    """One line. Of a child's last words, which are often a traceback, it keeps the cause."""
    first, *rest = str(error).strip().splitlines() or [repr(error)]
    causes = [line for line in rest if re.match(r"[\w.]*Error\b", line)]
    if rest:
        first += " " + (causes or rest)[-1]
    note(f"{about}: {first}")
