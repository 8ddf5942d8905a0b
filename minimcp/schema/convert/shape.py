"""A shape is a JSON Schema together with the function that enforces it."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any, Callable

from ...wire.codec import JsonObject


class Mode:
    """How a value is being converted.

    - `output`: the value is a tool's result and becomes JSON, not the other way round.
    - `lenient`: repairs that lose nothing are allowed. A union first tries without them.
    - `memo`: what the enclosing unions have worked out so far, or None outside any union.
    """

    def __init__(
        self,
        output: bool,
        lenient: bool = True,
        memo: dict[Any, Any] | None = None,
    ) -> None:
        self.output = output
        self.lenient = lenient
        self.memo = memo


class FiniteFloat:
    """Among the plain types of a shape, this stands for every float but NaN and the infinities."""


class Shape:
    """`convert(mode, value)` gives the converted value, or raises `Invalid`.

    A value whose type is in `plain` is known to pass unchanged, so callers may skip the call.
    """

    # Converts a long list at once if that is simple, and otherwise gives None.
    convert_table: Callable[[list[Any]], list[Any] | None] | None = None

    def __init__(
        self,
        schema: JsonObject,
        convert: Callable[[Mode, Any], Any],
        plain: Iterable[type] = (),
    ) -> None:
        self.schema = schema
        self.convert = convert
        self.plain = frozenset(plain)

    def all_plain(self, values: list[Any]) -> bool:
        if self.plain.issuperset(map(type, values)):
            return True
        if FiniteFloat in self.plain and {float}.issuperset(map(type, values)):
            return math.isfinite(sum(values))
        return False

    def plus(self, /, **keywords: Any) -> Shape:
        """The same shape, with more keywords in its schema."""
        return Shape({**self.schema, **keywords}, self.convert, self.plain)


class Definitions:
    """The named types of one schema. A type is inlined, unless it contains itself."""

    def __init__(self) -> None:
        self.schemas: JsonObject = {}  # the `$defs`
        self.shapes: dict[Any, Shape] = {}
        self.unfinished: dict[Any, str] = {}  # each with its name in `$defs`, once it needs one

    def shape(self, key: Any, name: str, build: Callable[[], Shape]) -> Shape:
        """Build the type that `key` stands for, once."""
        if key in self.shapes:
            return self.shapes[key]
        if key in self.unfinished:
            return self._reference(key, name)
        self.unfinished[key] = ""
        shape = build()
        if name := self.unfinished.pop(key):
            self.schemas[name] = shape.schema
            self.shapes[key].convert = shape.convert
        return self.shapes.setdefault(key, shape)

    def _reference(self, key: Any, name: str) -> Shape:
        name = "".join(char for char in name if char.isalnum() and char.isascii()) or "Type"
        while name in self.schemas:
            name += "_"
        self.schemas[name] = None
        self.unfinished[key] = name

        def convert(mode: Mode, value: Any) -> Any:
            return self.shapes[key].convert(mode, value)

        self.shapes[key] = Shape({"$ref": f"#/$defs/{name}"}, convert)
        return self.shapes[key]
