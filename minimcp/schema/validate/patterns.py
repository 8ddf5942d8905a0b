"""ECMA-262 regular expressions, matched without backtracking.

A schema may come from a stranger, and `re` can neither be interrupted nor told to give up. So all
ways through a pattern's tree advance together, one character at a time. Each set of ways becomes
a state that remembers its successors, so that a character usually costs one dict look-up.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from typing import Any, Callable

from .syntax import PatternNode, parse_pattern

_MAX_PATTERN_LENGTH = 20_000
_MAX_PATTERN_WAYS = 200_000  # followed at once, and remembered for one schema


class PatternSet:
    """The patterns of one schema, which share one bounded store of states.

    A state maps each symbol that was met to its outcome, and None to the state's own ways.
    """

    def __init__(self) -> None:
        self.states: dict[Any, dict[Any, Any]] = {}
        self.stored = 0

    def compile(self, source: str) -> Callable[[str, Callable[[], None]], bool]:
        """Give `search(text, tick)`. It calls `tick` often, which may raise to stop it."""
        if len(source) > _MAX_PATTERN_LENGTH:
            raise ValueError(f"the pattern is longer than {_MAX_PATTERN_LENGTH} characters")
        root = parse_pattern(source)

        def search(text: str, tick: Callable[[], None]) -> bool:
            return next(self._scan(root, text, tick), None) is not None

        return search

    def _scan(self, root: PatternNode, text: str, tick: Callable[[], None]) -> Iterator[int]:
        """Yield each position at which a match ends (or begins, when going backward)."""
        tick()
        step = -1 if root.backward else 1
        symbols: Iterable[Any] = itertools.chain(text[::step], [""])
        if root.looks:
            columns = [self._column(look, text, tick)[::step] for look in root.looks]
            symbols = zip(symbols, *columns)
        state = self.states.get(root) or self.states.setdefault(root, {None: None})
        for position, symbol in enumerate(symbols):
            try:
                matched, state = state[symbol]
            except KeyError:
                state[symbol] = self._advance(root, state[None], symbol, tick)
                matched, state = state[symbol]
            if matched:
                yield len(text) - position if root.backward else position

    def _column(
        self,
        look: PatternNode,
        text: str,
        tick: Callable[[], None],
    ) -> bytearray:
        """Whether a lookaround holds at each position of the text. One pass finds them all."""
        column = bytearray(len(text) + 1)
        for position in self._scan(look, text, tick):
            column[position] = True
        return column

    def _advance(
        self,
        root: PatternNode,
        ways: Any,
        symbol: Any,
        tick: Callable[[], None],
    ) -> tuple[bool, Any]:
        """Say whether a match ends before `symbol`, and give the state after it.

        A way is (node, parts or rounds done, the way to go on with); None is the pattern's end.
        `ways` is None at the start of the text, and the symbol's character is "" at its end.
        """
        char, *found = symbol or [""]
        holds: dict[Any, Any] = dict(enumerate(found))
        start, end = "$^" if root.backward else "^$"
        holds[start] = ways is None
        holds[end] = not char
        stack: list[Any] = [(root, 0, None), *(ways or ())]
        visited = set()
        after = set()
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
            node, done, rest = way
            if node.kind == "set":
                if any(low <= char <= high for low, high in node.parts) != node.negated:
                    after.add(rest)
            elif node.kind == "assertion":
                if holds[node.parts] != node.negated:
                    stack.append(rest)
            elif node.kind == "any":
                for option in node.parts:
                    stack.append((option, 0, rest))
            elif node.kind == "repeat":
                body, least, most = node.parts
                if done >= least:
                    stack.append(rest)
                if done != most:
                    rounds = min(done + 1, most or least)  # With no most, counting can stop.
                    stack.append((body, 0, (node, rounds, rest)))
            elif done < len(node.parts):
                part = node.parts[~done if root.backward else done]
                stack.append((part, 0, (node, done + 1, rest)))
            else:
                stack.append(rest)
        self.stored += len(holds) + len(after)
        if self.stored > _MAX_PATTERN_WAYS:
            self.states = {}
            self.stored = 0
        key = frozenset(after)
        return None in visited, self.states.setdefault((root, key), {None: key})
