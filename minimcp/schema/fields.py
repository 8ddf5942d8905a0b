"""Descriptions, defaults and limits, from our `Field`, from pydantic's and from annotated_types."""

from __future__ import annotations

import sys

from ..wire.codec import encode, loads
from .converters import JSON_NAMES, WRITING, Invalid, Shape, other_form
from .hints import is_subclass

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from .converters import Mode, Problem

_NUMBER_RULES = {
    "ge": "minimum",
    "gt": "exclusiveMinimum",
    "le": "maximum",
    "lt": "exclusiveMaximum",
    "multiple_of": "multipleOf",
}
# The attribute of a marker, and its keyword for each JSON type that it applies to.
_RULE_KEYWORDS = {
    **{name: {"integer": word, "number": word} for name, word in _NUMBER_RULES.items()},
    "min_length": {"string": "minLength", "array": "minItems", "object": "minProperties"},
    "max_length": {"string": "maxLength", "array": "maxItems", "object": "maxProperties"},
    "pattern": {"string": "pattern"},
}
# These are checked here, so that a server with plain bounds does not load the validator.
_RULE_TESTS: dict[str, tuple[str, Callable[[Any, Any], bool]]] = {
    "ge": ("at least {}", lambda value, limit: value >= limit),
    "gt": ("more than {}", lambda value, limit: value > limit),
    "le": ("at most {}", lambda value, limit: value <= limit),
    "lt": ("less than {}", lambda value, limit: value < limit),
    "min_length": ("a length of at least {}", lambda value, limit: len(value) >= limit),
    "max_length": ("a length of at most {}", lambda value, limit: len(value) <= limit),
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
            if (limit := getattr(marker, name, None)) is not None:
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
            self.factory = field.default_factory or field.get_default  # which copies it
        if isinstance(field.validation_alias, str):
            self.alias = field.validation_alias
        if isinstance(tag := field.discriminator, str):
            tag = sys.modules["pydantic"].Discriminator(tag)
        self.for_pydantic += [tag] if tag else []

    def applied_to(self, shape: Shape) -> Shape:
        """The shape with these notes in its schema, and with their limits enforced."""
        keywords = loads(encode(self.keywords))
        tests = []
        rest = {
            word: item
            for word, item in keywords.items()
            if word not in _REMARK_KEYWORDS and not word.startswith("x-")
        }
        for name, limit in self.rules.items():
            words = _RULE_KEYWORDS[name]
            kinds = [kind for kind in words if kind in _json_types_of(shape.schema)]
            if not kinds:
                raise TypeError(f"{name} applies only to {' and '.join(words)} types")
            written = loads(str(limit).encode()) if name in _NUMBER_RULES else limit
            added = {words[kind]: written for kind in kinds}
            keywords.update(added)
            if name in _RULE_TESTS:
                tests.append((words, limit, *_RULE_TESTS[name]))
            else:
                rest.update(added)
        schema = {**shape.schema, **keywords}
        if not tests and not rest:
            return Shape(schema, shape.convert, shape.plain)
        check = keyword_check(rest) if rest else None

        def convert(value: Any, mode: Mode) -> Any:
            result = seen = shape.convert(value, mode)
            kind = JSON_NAMES.get(type(seen))
            exact = kind is None and is_subclass(type(seen), "decimal", "Decimal")
            if exact:
                kind = "number"
            elif kind is None:  # limits speak of the JSON form
                seen = other_form(result, WRITING)
                seen = value if type(seen) is type(value) is str else seen
                kind = JSON_NAMES.get(type(seen))
            for applies, limit, expected, test in tests:
                if kind in applies and not test(seen, type(seen)(str(limit)) if exact else limit):
                    raise Invalid(((), expected.format(limit), value))
            if check:
                nested = kind in ("array", "object")
                check(float(seen) if exact else loads(encode(seen)) if nested else seen)
            return result

        return Shape(schema, convert)


def _json_types_of(schema: dict[str, Any]) -> list[str]:
    if "anyOf" in schema:
        return [kind for option in schema["anyOf"] for kind in _json_types_of(option)]
    return [schema["type"]] if "type" in schema else list(JSON_NAMES.values())


def keyword_check(schema: dict[str, Any]) -> Callable[[Any], None]:
    """A function that raises `Invalid` for a JSON value that breaks the schema."""
    from .validator import compile_schema

    problems_of = compile_schema(schema)

    def check(value: Any) -> None:
        if problems := problems_of(value):
            raise Invalid(*map(_split_problem, problems))

    return check


def _split_problem(text: str) -> Problem:
    where, _, what = text.partition(": ")
    return (([where],), what, ...) if what and " " not in where else ((), text, ...)
