"""Descriptions, defaults and limits, from our `Field`, from pydantic's and from annotated_types."""

from __future__ import annotations

import math
import sys

from ..wire.codec import encode, loads
from .converters import JSON_NAMES, WRITING, Shape, other_form
from .hints import is_subclass
from .problems import LIMIT_KEYWORDS, Invalid

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .converters import Mode

# The attribute of a marker, and the keywords that it becomes for the types that it applies to.
_RULE_KEYWORDS = {
    "ge": ["minimum"],
    "gt": ["exclusiveMinimum"],
    "le": ["maximum"],
    "lt": ["exclusiveMaximum"],
    "multiple_of": ["multipleOf"],
    "min_length": ["minLength", "minItems", "minProperties"],
    "max_length": ["maxLength", "maxItems", "maxProperties"],
    "pattern": ["pattern"],
}
_REMARK_KEYWORDS = ("title", "description", "examples", "default", "format", "deprecated")
_KNOWN_MARKERS = ("Ge", "Gt", "Le", "Lt", "Interval", "MultipleOf", "MinLen", "MaxLen", "Len")


class FieldSettings:
    """What `Field` returns."""

    default: Any

    def __init__(self, settings: dict[str, Any]) -> None:
        vars(self).update(settings)


def Field(
    default: Any = ...,
    *,
    description: str | None = None,
    ge: float | None = None,
    gt: float | None = None,
    le: float | None = None,
    lt: float | None = None,
    multiple_of: float | None = None,
    min_length: int | None = None,
    max_length: int | None = None,
    pattern: str | None = None,
    examples: list[Any] | None = None,
    json_schema_extra: dict[str, Any] | None = None,
) -> Any:
    """Describe and limit a parameter or a dataclass field, in `Annotated` or as its default."""
    return FieldSettings(locals())


class Notes:
    """All that a list of `Annotated` markers says. A later marker overrides an earlier one."""

    def __init__(self, markers: list[Any]) -> None:
        self.rules: dict[str, Any] = {}
        self.keywords: dict[str, Any] = {}
        self.default: Any = ...
        self.factory: Any = None
        self.alias: str | None = None
        self.for_pydantic: list[Any] = []  # markers whose meaning only pydantic knows
        for marker in markers:
            self._read(marker)

    def _read(self, marker: Any) -> None:
        kind = type(marker)
        package = kind.__module__.partition(".")[0]
        if isinstance(text := getattr(marker, "documentation", marker), str):
            self.keywords["description"] = text
        elif kind is FieldSettings or is_subclass(kind, "pydantic.fields", "FieldInfo"):
            self._read_field(marker)
        elif package == "annotated_types" and kind.__name__ != "Unit":
            if kind.__name__ not in _KNOWN_MARKERS:
                raise TypeError(f"{marker!r} cannot be expressed in JSON Schema")
            self._read_rules(marker)
        elif package == "pydantic" and list(getattr(marker, "__dict__", ())) == ["pattern"]:
            self._read_rules(marker)
        elif package == "pydantic" or hasattr(marker, "__get_pydantic_core_schema__"):
            self.for_pydantic.append(marker)

    def _read_rules(self, marker: Any) -> None:
        for name in _RULE_KEYWORDS:
            if (limit := getattr(marker, name, None)) not in (None, math.inf, -math.inf):
                self.rules[name] = getattr(limit, "pattern", limit)

    def _read_field(self, field: Any) -> None:
        self._read_rules(field)
        for marker in getattr(field, "metadata", ()):
            self._read(marker)
        for name in "title", "description", "examples":
            if getattr(field, name, None) is not None:
                self.keywords[name] = getattr(field, name)
        if callable(extra := field.json_schema_extra or {}):
            extra(self.keywords)
        else:
            self.keywords.update(extra)
        if type(field) is FieldSettings:
            self.default = self.default if field.default is ... else field.default
            return
        if not field.is_required():
            self.default = ... if field.default_factory else field.default
            self.factory = field.default_factory
        if isinstance(field.validation_alias, str):
            self.alias = field.validation_alias
        if isinstance(tag := field.discriminator, str):
            tag = sys.modules["pydantic"].Discriminator(tag)
        self.for_pydantic += [tag] if tag else []

    def applied_to(self, shape: Shape) -> Shape:
        """The shape with these notes in its schema, and with their limits enforced."""
        keywords = loads(encode(self.keywords))
        kinds = _json_types_of(shape.schema)
        for name, limit in self.rules.items():
            words = [word for word in _RULE_KEYWORDS[name] if _applies(word, kinds)]
            if not words:
                raise TypeError(f"{name} does not apply to {' or '.join(kinds)} values")
            written = limit if name == "pattern" else loads(str(limit).encode())  # a Decimal, too
            keywords.update(dict.fromkeys(words, written))
        return _enforcing(shape.plus(**keywords), keywords)


def _json_types_of(schema: dict[str, Any]) -> list[str]:
    if "anyOf" in schema:
        return [kind for option in schema["anyOf"] for kind in _json_types_of(option)]
    return [schema["type"]] if "type" in schema else list(JSON_NAMES.values())


def _applies(keyword: str, kinds: list[str]) -> bool:
    others = {"pattern": (str,), "multipleOf": (int, float)}
    types = others.get(keyword) or LIMIT_KEYWORDS[keyword][0]
    return any(JSON_NAMES[each] in kinds for each in types)


def _enforcing(shape: Shape, keywords: dict[str, Any]) -> Shape:
    """Plain limits are tested here, so that most servers never load the validator."""
    limits, rest = [], {}
    for word, item in keywords.items():
        if word in LIMIT_KEYWORDS and type(item) in (int, float):
            limits.append((item, *LIMIT_KEYWORDS[word]))
        elif word not in _REMARK_KEYWORDS and not word.startswith("x-"):
            rest[word] = item
    if not limits and not rest:
        return shape
    check = None
    if rest:
        from .validate.validator import keyword_check

        check = keyword_check(rest)
    step = rest.get("multipleOf")

    def convert(value: Any, mode: Mode) -> Any:
        result = seen = shape.convert(value, mode)
        exact = type(seen) not in JSON_NAMES and is_subclass(type(seen), "decimal", "Decimal")
        if type(seen) not in JSON_NAMES and not exact:  # limits speak of the JSON form
            seen = other_form(result, WRITING)
            seen = value if type(seen) is type(value) is str else seen
        for limit, types, expected, within in limits:
            if (float if exact else type(seen)) in types:
                if not within(seen, type(seen)(str(limit)) if exact else limit):
                    raise Invalid(((), expected.format(limit), value))
        if check:
            nested = type(seen) in (list, dict)
            if exact and step and not _divides(step, seen):
                raise Invalid(((), f"a multiple of {step}", value))
            check(float(seen) if exact else loads(encode(seen)) if nested else seen)
        return result

    return Shape(shape.schema, convert)


def _divides(step: float, number: Any) -> bool:
    import fractions

    if number and abs(number.adjusted()) > 400:  # It would take long.
        return False
    return bool(fractions.Fraction(number) % fractions.Fraction(str(step)) == 0)
