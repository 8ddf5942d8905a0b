"""The optional part `field`: what our `Field`, pydantic's and annotated_types say of a value."""

from __future__ import annotations

import functools
import math
import sys
from typing import Annotated, Any, Callable

from ...wire.codec import JsonObject, encode, loads
from ..hints.members import NO_DEFAULT, UNSHOWN_DEFAULT, Member, is_field
from ..hints.scope import Scope
from ..problems import JSON_NAMES, Invalid, Problem
from ..validate.limits import LIMIT_KEYWORDS, NUMBER_TYPES
from .defaults import fresh_copy
from .scalars import json_form
from .shape import Mode, Shape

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
_REMARK_KEYWORDS = "title description examples default format deprecated".split()
_KNOWN_MARKERS = "Ge Gt Le Lt Interval MultipleOf MinLen MaxLen Len Unit".split()


class FieldSettings:
    """What `Field` returns."""

    default: Any
    json_schema_extra = None  # `is_field` knows the class by this.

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


class FieldNotes:
    """All that a list of `Annotated` markers says. A later marker overrides an earlier one."""

    alias = ""

    def __init__(self, markers: list[Any], member: Member, output: bool) -> None:
        """An argument that has no default of its own gets that of the last `Field` with one."""
        self.member = member
        self.output = output
        self.takes_default = member.default is NO_DEFAULT and not output
        self.rules: dict[str, Any] = {}
        self.keywords: JsonObject = {}
        self.for_pydantic: list[Any] = []  # markers whose meaning only pydantic knows
        for marker in markers:
            self._read(marker)

    def _read(self, marker: Any) -> None:
        package = type(marker).__module__.partition(".")[0]
        text = getattr(marker, "documentation", marker)
        if isinstance(text, str):
            self.keywords["description"] = text
        elif is_field(marker):
            self._read_field(marker)
        elif package == "annotated_types":
            if type(marker).__name__ not in _KNOWN_MARKERS:
                raise TypeError(f"{marker!r} cannot be expressed in JSON Schema")
            self._read_rules(marker)
        elif package == "pydantic" and list(getattr(marker, "__dict__", ())) == ["pattern"]:
            self._read_rules(marker)
        elif package == "pydantic" or hasattr(marker, "__get_pydantic_core_schema__"):
            self.for_pydantic.append(marker)

    def _read_rules(self, marker: Any) -> None:
        for name in _RULE_KEYWORDS:
            limit = getattr(marker, name, None)
            if limit not in (None, math.inf, -math.inf):
                self.rules[name] = getattr(limit, "pattern", limit)

    def _read_field(self, field: Any) -> None:
        self._read_rules(field)
        for marker in getattr(field, "metadata", ()):
            self._read(marker)
        for name in ("title", "description", "examples"):
            remark = getattr(field, name, None)
            if remark is not None:
                self.keywords[name] = remark
        extra = field.json_schema_extra or {}
        if callable(extra):
            extra(self.keywords)
        else:
            self.keywords.update(extra)
        is_ours = type(field) is FieldSettings
        has_default = field.default is not ... if is_ours else not field.is_required()
        if has_default and self.takes_default:
            factory = getattr(field, "default_factory", None)
            self.member.default = UNSHOWN_DEFAULT if factory else field.default
            self.member.factory = factory or functools.partial(fresh_copy, field.default)
        if is_ours:
            return
        if isinstance(field.validation_alias, str) and not self.output:
            self.alias = field.validation_alias
        tag = field.discriminator
        if isinstance(tag, str):
            tag = sys.modules["pydantic"].Discriminator(tag)
        if tag:
            self.for_pydantic.append(tag)

    def shape(
        self,
        hint: Any,
        shape_of: Callable[[Any, Scope], Shape],
        pydantic_shape_of: Callable[[Any], Shape],
    ) -> Shape:
        """The member's shape, with these notes in its schema and their limits enforced."""
        member = self.member
        member.key = self.alias or member.name
        if self.for_pydantic:
            hint = member.scope.resolve(hint)
            shape = pydantic_shape_of(Annotated[(hint, *self.for_pydantic)])
        else:
            shape = shape_of(hint, member.scope)
        keywords = loads(encode(self.keywords))
        names = _json_types_of(shape.schema)
        try:
            for rule, limit in self.rules.items():
                words = [word for word in _RULE_KEYWORDS[rule] if _applies(word, names)]
                if not words:
                    raise TypeError(f"{rule} does not apply to {' or '.join(names)} values")
                if rule != "pattern":
                    limit = loads(str(limit).encode())  # It may be a Decimal.
                keywords.update(dict.fromkeys(words, limit))
            return _enforcing(shape.plus(**keywords), keywords)
        except ValueError as error:  # a limit or a pattern that cannot be enforced
            raise TypeError(str(error)) from None


def _json_types_of(schema: JsonObject) -> list[str]:
    if "anyOf" in schema:
        return [name for option in schema["anyOf"] for name in _json_types_of(option)]
    if "type" in schema:
        return [schema["type"]]
    return list(JSON_NAMES.values())


def _applies(keyword: str, names: list[str]) -> bool:
    kinds = LIMIT_KEYWORDS[keyword][0] if keyword in LIMIT_KEYWORDS else [str]
    return any(JSON_NAMES[kind] in names for kind in kinds)


def _enforcing(shape: Shape, keywords: JsonObject) -> Shape:
    """Plain limits are tested here, so that most servers never load the validator."""
    limits = []
    rest = {}
    for word, limit in keywords.items():
        is_limit = word in LIMIT_KEYWORDS and type(limit) in NUMBER_TYPES
        if is_limit and (word != "multipleOf" or limit > 0):
            limits.append((limit, *LIMIT_KEYWORDS[word]))
        elif word not in _REMARK_KEYWORDS and not word.startswith("x-"):
            rest[word] = limit
    check = None
    if rest:
        from ..validate.validator import keyword_check

        check = keyword_check(rest)
    elif not limits:
        return shape

    def convert(mode: Mode, value: Any) -> Any:
        result = seen = shape.convert(mode, value)
        kind = type(result)
        is_decimal = kind not in JSON_NAMES and hasattr(result, "quantize")
        if is_decimal:
            kind = float
        elif kind not in JSON_NAMES:  # Limits speak of the JSON form, and of text as it was sent.
            seen = json_form(result)
            kind = type(seen)
            if kind is str and type(value) is str:
                seen = value
        for limit, kinds, within, wording in limits:
            if kind not in kinds:
                continue
            size = seen if kinds is NUMBER_TYPES else len(seen)
            if not within(size, type(seen)(str(limit)) if is_decimal else limit):
                raise Invalid(Problem(wording.format(limit), value))
        if check and kind in (list, dict):
            check(loads(encode(seen)))
        elif check:
            check(float(seen) if is_decimal else seen)
        return result

    return Shape(shape.schema, convert)
