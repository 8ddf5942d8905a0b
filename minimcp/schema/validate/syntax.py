"""Parse an ECMA-262 regular expression into a tree."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

_ATOM_SYNTAX = r"""
    \\u[dD][89abAB]\w\w \\u[dD][c-fC-F]\w\w  # a surrogate pair
    | \\u\{ 0* [0-9a-fA-F]{1,6} \}
    | \\u [0-9a-fA-F]{4}
    | \\x [0-9a-fA-F]{2}
    | \\c [a-zA-Z]
    | \\0 \d?
    | \\? .
"""
_TOKEN_SYNTAX = rf"""(?sx)
    (?P<repeat> [*+?] | \{{ \d+ ,? \d* \}} ) \??
    | \(\? (?: <?[=!] | : | P?<\w+> )?
    | \[ (?P<negated>\^)? (?P<members> (?: \\. | [^\]\\] )* ) \]
    | {_ATOM_SYNTAX}
"""
_RANGE_SYNTAX = f"(?sx) ({_ATOM_SYNTAX}) (?: (-) ({_ATOM_SYNTAX}) )?"
_REPEAT_SIGNS = {
    "*": "{0,}",
    "+": "{1,}",
    "?": "{0,1}",
}
_CONTROL_ESCAPES = {
    "t": "\t",
    "n": "\n",
    "v": "\v",
    "f": "\f",
    "r": "\r",
    "b": "\b",
    "0": "\0",
}
_CLASS_ESCAPES = {
    r"\d": "0-9",
    r"\D": "\0-/:-\U0010ffff",
    r"\w": "0-9A-Z_a-z",
    r"\W": "\0-/:-@[-^`{-\U0010ffff",
    r"\s": "\t-\r \xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000\ufeff",
    r"\S": (
        "\0-\x08\x0e-\x1f!-\x9f\xa1-\u167f\u1681-\u1fff\u200b-\u2027\u202a-\u202e"
        "\u2030-\u205e\u2060-\u2fff\u3001-\ufefe\uff00-\U0010ffff"
    ),
}
_PATTERN_SHORTHANDS = {
    ".": "[^\n\r\u2028\u2029]",
    r"\b": r"(?<=\w)(?!\w)|(?<!\w)(?=\w)",
    r"\B": r"(?<=\w)(?=\w)|(?<!\w)(?!\w)",
}


class PatternNode:
    """`parts` depends on `kind`:

    - "any" or "all": the nodes, of which one or each in turn must match.
    - "repeat": the node, and the least and most rounds. There may be no most.
    - "set": ranges of characters.
    - "assertion": "^", "$", or the index of a lookaround.
    """

    # The root of a pattern or of a lookaround has the roots of the lookarounds inside it.
    looks: Sequence[PatternNode] = ()
    backward = False  # A lookahead is matched from the end of the text.

    def __init__(self, kind: str, parts: Any, negated: bool = False) -> None:
        self.kind = kind
        self.parts = parts
        self.negated = negated


def parse_pattern(source: str) -> PatternNode:
    tokens = _tokens_of(source)
    root = _parse_root(tokens)
    if next(tokens, None):
        raise ValueError("a parenthesis is not opened")
    return root


def _tokens_of(source: str) -> Iterator[re.Match[str]]:
    return re.finditer(_TOKEN_SYNTAX, source + ")")


def _parse_root(tokens: Iterator[re.Match[str]]) -> PatternNode:
    looks: list[PatternNode] = []
    root = _parse_group(tokens, looks)
    root.looks = looks
    return root


def _parse_group(tokens: Iterator[re.Match[str]], looks: list[PatternNode]) -> PatternNode:
    """Read up to the closing parenthesis. Lookarounds are appended to `looks`."""
    parts: list[PatternNode] = []
    options = [PatternNode("all", parts)]
    for match in tokens:
        token = match[0]
        if token == ")":
            return PatternNode("any", options)
        if token == "|":
            parts = []
            options.append(PatternNode("all", parts))
            continue
        if match["repeat"]:
            if not parts or parts[-1].kind == "repeat" or parts[-1].parts in ("^", "$"):
                raise ValueError(f"{token} has nothing to repeat")
            node = _repeated(parts.pop(), match["repeat"])
        elif token in ("(?=", "(?!", "(?<=", "(?<!"):
            node = PatternNode("assertion", len(looks), "!" in token)
            look = _parse_root(tokens)
            look.backward = "<" not in token
            looks.append(look)
        elif token == "(?":
            raise ValueError("inline flags such as (?i) are not supported")
        elif token[0] == "(":
            node = _parse_group(tokens, looks)
        elif token in _PATTERN_SHORTHANDS:
            node = _parse_group(_tokens_of(_PATTERN_SHORTHANDS[token]), looks)
        elif token in ("^", "$"):
            node = PatternNode("assertion", token)
        elif token == "[":
            break
        else:
            members = match["members"] if token[0] == "[" else token
            node = PatternNode("set", _class_ranges(members), bool(match["negated"]))
        parts.append(node)
    raise ValueError("a bracket, parenthesis or escape is not finished")


def _repeated(node: PatternNode, sign: str) -> PatternNode:
    bounds = _REPEAT_SIGNS.get(sign, sign).strip("{}").split(",")
    least = int(bounds[0])
    most = int(bounds[-1]) if bounds[-1] else None
    if most is not None and most < least:
        raise ValueError(f"{sign} is out of order")
    return PatternNode("repeat", (node, least, most))


def _class_ranges(members: str) -> list[tuple[str, str]]:
    """The first and last character of each range in the class `[members]`."""
    ranges = []
    for first, dash, last in re.findall(_RANGE_SYNTAX, members):
        if first in _CLASS_ESCAPES or last in _CLASS_ESCAPES:
            for atom in (first, dash, last):  # In [\w-.] the dash stands for itself.
                ranges += _class_ranges(_CLASS_ESCAPES.get(atom, atom))
            continue
        low = _character_of(first)
        high = _character_of(last or first)
        if low > high:
            raise ValueError("a range is out of order")
        ranges.append((low, high))
    return ranges


def _character_of(atom: str) -> str:
    if atom[0] != "\\":
        return atom
    escaped = atom[1:]
    digits = atom[2:].strip("{}")
    if escaped in _CONTROL_ESCAPES:
        return _CONTROL_ESCAPES[escaped]
    if "\\" in digits:
        return str(json.loads(f'"{atom}"'))
    if digits and escaped[0] == "c":
        return chr(ord(digits) % 32)
    if digits and escaped[0] in "ux":
        return chr(int(digits, 16))
    if escaped.isalnum():  # \p{..}, back-references, and other dialects' escapes such as \Z
        raise ValueError(f"the escape {atom} is not supported")
    return escaped
