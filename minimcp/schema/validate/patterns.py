"""ECMA-262 regular expressions, matched without backtracking.

A schema may come from a stranger, and `re` can neither be interrupted nor told to give up. So a
pattern is parsed into a tree and all ways through the tree advance together, one character at a
time. Each set of ways becomes a state that remembers its successors, so that a character
usually costs one dict look-up.
"""

from __future__ import annotations

import itertools

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator
    from typing import Any, Callable

    _Ranges = list[tuple[int, int]]

_MAX_PATTERN_LENGTH = 20_000
_MAX_PATTERN_WAYS = 200_000  # followed at once, and remembered for one schema

_ESCAPE_SYNTAX = (
    r"\\(?:u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w|u\{[0-9a-fA-F]+\}|u[0-9a-fA-F]{4}"
    r"|x[0-9a-fA-F]{2}|c[a-zA-Z]|0\d?|.)"
)
_TOKEN_SYNTAX = (
    r"(?s)(?P<repeat>[*+?]|\{\d+,?\d*\})\??|\(\?(?:<?[=!]|:|P?<\w+>)?"
    rf"|\[(?:\\.|[^\]\\])*\]|{_ESCAPE_SYNTAX}|."
)
_REPEAT_SIGNS = {"*": "{0,}", "+": "{1,}", "?": "{0,1}"}
_CONTROL_ESCAPES = {"t": 9, "n": 10, "v": 11, "f": 12, "r": 13, "b": 8, "0": 0}
_CLASS_ESCAPES = {
    "d": "0-9",
    "w": "0-9A-Z_a-z",
    "s": "\t-\r \xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000\ufeff",
}
_PATTERN_SHORTHANDS = {
    ".": "[^\n\r\u2028\u2029]",
    r"\b": r"(?<=\w)(?!\w)|(?<!\w)(?=\w)",
    r"\B": r"(?<=\w)(?=\w)|(?<!\w)(?!\w)",
}


def _atom_ranges(atom: str) -> _Ranges:
    """The code points that one character or escape stands for."""
    if atom[0] != "\\":
        return [(ord(atom), ord(atom))]
    letter, digits = atom[1:2], atom[2:].strip("{}")
    if letter.lower() in _CLASS_ESCAPES:
        return _class_ranges("^" * letter.isupper() + _CLASS_ESCAPES[letter.lower()])
    if letter == "c" and digits:
        code = ord(digits) % 32
    elif "\\" in digits:  # a surrogate pair
        code = ord(bytes.fromhex(digits.replace("\\u", "")).decode("utf-16-be"))
    elif letter in "ux" and digits:
        code = int(digits, 16)
    elif atom[1:] in _CONTROL_ESCAPES:
        code = _CONTROL_ESCAPES[letter]
    elif letter and not letter.isalnum():
        code = ord(letter)
    else:  # \p{..}, back-references, and other dialects' escapes such as \Z
        raise ValueError(f"the escape {atom} is not supported")
    return [(code, code)]


def _class_ranges(body: str) -> _Ranges:
    """The code points of the class `[body]`."""
    import re

    atom = f"({_ESCAPE_SYNTAX}|.)"
    ranges: _Ranges = []
    for first, last in re.findall(f"(?s){atom}(?:-{atom})?", body.removeprefix("^")):
        low, high = _atom_ranges(first), _atom_ranges(last or first)
        if not last:
            ranges += low
        elif any(start != end for start, end in low + high):  # in [\w-.] the dash is itself
            ranges += low + high + _atom_ranges("-")
        elif low > high:
            raise ValueError("a range is out of order")
        else:
            ranges.append((low[0][0], high[0][0]))
    if not body.startswith("^"):
        return ranges
    gaps, free = [], 0
    for start, end in sorted(ranges):
        gaps.append((free, start - 1))
        free = max(free, end + 1)
    return [*gaps, (free, 0x10FFFF)]


class PatternSet:
    """The patterns of one schema, which share one bounded store of states."""

    def __init__(self) -> None:
        self.nodes: list[tuple[Any, ...]] = []  # (kind, details...); a child is an index
        self.states: dict[Any, dict[Any, Any]] = {}
        self.stored = 0

    def compile(self, source: str) -> Callable[[str, Callable[[], None]], bool]:
        """Give `search(text, tick)`. It calls `tick` often, which may raise to stop it."""
        if len(source) > _MAX_PATTERN_LENGTH:
            raise ValueError(f"the pattern is longer than {_MAX_PATTERN_LENGTH} characters")
        looks: list[Any] = []
        root = self.parse(source, looks)
        return lambda text, tick: next(self.scan(root, looks, False, text, tick), -1) >= 0

    def add(self, *node: Any) -> int:
        self.nodes.append(node)
        return len(self.nodes) - 1

    def parse(self, source: str, looks: list[Any]) -> int:
        import re

        tokens = re.finditer(_TOKEN_SYNTAX, source + ")")
        root = self.parse_group(tokens, looks)
        if next(tokens, None):
            raise ValueError("a parenthesis is not opened")
        return root

    def parse_group(self, tokens: Iterator[Any], looks: list[Any]) -> int:
        """Read up to the closing parenthesis. Lookarounds are appended to `looks`."""
        options: list[list[int]] = [[]]
        for match in tokens:
            token, parts = match[0], options[-1]
            if token == ")":
                return self.add("any", [self.add("all", option) for option in options])
            if token == "|":
                options.append([])
            elif match["repeat"]:
                if not parts or self.nodes[parts[-1]][0] in ("repeat", "^", "$"):
                    raise ValueError(f"{token} has nothing to repeat")
                bounds = _REPEAT_SIGNS.get(match["repeat"], match["repeat"])[1:-1].split(",")
                least, most = int(bounds[0]), int(bounds[-1]) if bounds[-1] else None
                if most is not None and most < least:
                    raise ValueError(f"{token} is out of order")
                parts.append(self.add("repeat", parts.pop(), least, most))
            elif token in ("(?=", "(?!", "(?<=", "(?<!"):
                inner: list[Any] = []
                looks.append((self.parse_group(tokens, inner), inner, "<" not in token))
                parts.append(self.add("look", len(looks), "=" in token))
            elif token == "(?":
                raise ValueError("inline flags such as (?i) are not supported")
            elif token[0] == "(":
                parts.append(self.parse_group(tokens, looks))
            elif token in _PATTERN_SHORTHANDS:
                parts.append(self.parse(_PATTERN_SHORTHANDS[token], looks))
            elif token in ("^", "$"):
                parts.append(self.add(token))
            elif token == "[":
                break
            else:
                ranges = _class_ranges(token[1:-1]) if token[0] == "[" else _atom_ranges(token)
                parts.append(self.add("set", ranges))
        raise ValueError("a bracket, parenthesis or escape is not finished")

    def scan(
        self, root: int, looks: list[Any], backward: bool, text: str, tick: Callable[[], None]
    ) -> Iterator[int]:
        """Yield each position at which a match ends (or begins, when going backward)."""
        tick()
        symbols: Iterable[Any] = itertools.chain(reversed(text) if backward else text, [""])
        if looks:
            # One pass for each lookaround finds every position at which it holds.
            columns = []
            for inner_root, inner_looks, ahead in looks:
                column = bytearray(len(text) + 1)
                for position in self.scan(inner_root, inner_looks, ahead, text, tick):
                    column[position] = True
                columns.append(column[::-1] if backward else column)
            symbols = zip(symbols, *columns)
        state = self.states.get(root) or self.states.setdefault(root, {None: None})
        for position, symbol in enumerate(symbols):
            try:
                matched, state = state[symbol]
            except KeyError:
                state[symbol] = found = self.advance(root, backward, state[None], symbol, tick)
                matched, state = found
            if matched:
                yield len(text) - position if backward else position

    def advance(
        self, root: int, backward: bool, ways: Any, symbol: Any, tick: Callable[[], None]
    ) -> tuple[bool, Any]:
        """Say whether a match ends before `symbol`, and give the state after it.

        A way is (node, parts or rounds done, the way to go on with); None is the pattern's end.
        `ways` is None at the start of the text, and the symbol's character is "" at its end.
        """
        code = ord(symbol[0]) if symbol and symbol[0] else -1
        edges = {"$" if backward else "^": ways is None, "^" if backward else "$": code < 0}
        stack: list[Any] = [(root, 0, None), *(ways or ())]
        visited, after = set(), set()
        while stack:
            way = stack.pop()
            if way in visited:
                continue
            visited.add(way)
            if way is None:
                continue
            tick()
            if len(visited) > _MAX_PATTERN_WAYS:
                raise ValueError("a pattern is too costly to match")
            index, done, rest = way
            kind, *details = self.nodes[index]
            if kind == "set":
                if any(start <= code <= end for start, end in details[0]):
                    after.add(rest)
            elif kind == "any":
                stack += [(option, 0, rest) for option in details[0]]
            elif kind == "all" and done < len(details[0]):
                part = details[0][-1 - done if backward else done]
                stack.append((part, 0, (index, done + 1, rest)))
            elif kind == "repeat":
                body, least, most = details
                if done >= least:
                    stack.append(rest)
                if done != most:
                    rounds = min(done + 1, least if most is None else most)
                    stack.append((body, 0, (index, rounds, rest)))
            elif symbol[details[0]] == details[1] if kind == "look" else edges.get(kind, True):
                stack.append(rest)
        self.stored += len(symbol) + len(after) + 1
        if self.stored > _MAX_PATTERN_WAYS:
            self.states, self.stored = {}, 0
        key = frozenset(after)
        return None in visited, self.states.setdefault((root, key), {None: key})
