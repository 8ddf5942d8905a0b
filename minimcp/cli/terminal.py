"""All that the commands print goes through here, since most of it is a server's text."""

from __future__ import annotations

import json
import re
import sys

SECRET_NAME = r"(?i:token|secret|password|api[-_]?key|authorization)"
# Control characters, and those that reorder a line.
_ACTIVE = r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]"
_SECRET_MEMBER = rf'("(?!progressToken)[\w-]{{0,40}}{SECRET_NAME}"\s*:\s*")(?:[^"\\]|\\.)+'
_secrets: set[str] = set()


def hide(secret: str | None) -> None:
    """Keep this out of traces and errors, even if a server repeats it."""
    word = (secret or "").strip().rpartition(" ")[2]  # without "Bearer"
    if len(word) >= 6:  # An error may hold only the start of it.
        _secrets.add(rf"{re.escape(word)}|{re.escape(word[:12])}[\w.~+/=-]*")


def inert(text: str) -> str:
    return re.sub(_ACTIVE, lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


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
    causes = [line for line in rest if re.match(r"[\w.]*Error\b", line)] or rest
    note(" ".join([f"{about}: {first}", *causes[-1:]]))
