"""The optional part `pydantic`. It loads only for a handler that has one of pydantic's types."""

from __future__ import annotations

import json
import re
from typing import Any

from ...wire.codec import JsonObject, Rounded, encode, loads
from ..problems import Invalid, Problem
from ..validate.validator import keyword_check
from .containers import array_shape, object_shape, tuple_shape
from .scalars import ANY_SHAPE, SCALAR_SHAPES, choice_shape, retry_or_refuse
from .shape import Definitions, Mode, Shape
from .unions import union_shape

_TIME_FORMATS = ("date-time", "time", "duration")
_SCHEMA_MAPS = ("properties", "patternProperties")
_SCHEMA_LISTS = ("anyOf", "oneOf", "allOf", "prefixItems")
_SINGLE_SCHEMAS = ("items", "propertyNames", "additionalProperties", "contentSchema")
_DROPPED_KEYWORDS = ("$defs", "discriminator", "x-decimal", "title")


def pydantic_shape(hint: Any, output: bool, definitions: Definitions) -> Shape:
    """pydantic converts the value, but only one that fits the schema: alone it takes true for 1."""
    pydantic = __import__("pydantic.json_schema")  # pydantic loads its modules only on demand.

    class MarkingDecimals(pydantic.json_schema.GenerateJsonSchema):  # type: ignore[name-defined,misc]
        def decimal_schema(self, schema: Any) -> Any:
            Rounded.check_fractions |= not output
            return {**super().decimal_schema(schema), "x-decimal": True}

    purpose = "serialization" if output else "validation"
    try:
        adapter = pydantic.TypeAdapter(hint)
        schema = adapter.json_schema(mode=purpose, schema_generator=MarkingDecimals)
        check = keyword_check(schema)
    except (pydantic.PydanticUserError, NameError, ValueError) as error:
        raise TypeError(str(error).partition("\n")[0]) from None
    named = schema.get("$defs", {})
    repair = _outline_shape(schema, named, Definitions())

    def read(mode: Mode, value: Any) -> Any:
        repaired = repair.convert(mode, value)  # It also refuses what pydantic would round.
        try:
            check(value)
        except Invalid:
            if not mode.lenient:
                raise
            value = check(repaired)
        try:
            return adapter.validate_json(json.dumps(value))  # A strict model takes dates only so.
        except pydantic.ValidationError as error:
            problems = [Problem(item["msg"], path=item["loc"]) for item in error.errors()]
            raise Invalid(*problems) from None

    def write(mode: Mode, value: Any) -> Any:
        try:
            try:
                text = adapter.dump_json(value, by_alias=True, warnings=False)
            except ValueError:
                text = adapter.dump_json(_without_gaps(value), by_alias=True, warnings=False)
        except ValueError as error:
            raise Invalid(Problem(str(error))) from None
        return check(loads(text))

    def tidy(node: Any, name: str = "") -> JsonObject:
        """A copy with references inlined, and without what pydantic adds and hosts refuse."""
        if not isinstance(node, dict):
            return {} if node else {"not": {}}
        result = {}
        target = _referred_name(node)
        if target in named:
            inner = definitions.shape(
                (read, target),
                target,
                lambda: Shape(tidy(named[target]), read),
            )
            result.update(inner.schema)
        for word, item in node.items():
            if word in _SCHEMA_MAPS:
                result[word] = {key: tidy(member, key) for key, member in item.items()}
            elif word in _SCHEMA_LISTS:
                result[word] = list(map(tidy, item))
            elif word == "additionalProperties" and item is True:
                continue
            elif word in _SINGLE_SCHEMAS:
                result[word] = item and tidy(item)
            elif word == "title" and name and item != name.title().replace("_", " ").strip():
                result[word] = item
            elif word not in _DROPPED_KEYWORDS and not (word == "$ref" and target in named):
                result[word] = item
        if result.get("type") == "array":
            result.setdefault("items", {})
        if output and result.get("format") in _TIME_FORMATS:
            del result["format"]  # as for our own types
        return result

    return Shape(tidy(schema), write if output else read)


def _referred_name(node: JsonObject) -> str:
    return str(node.get("$ref")).removeprefix("#/$defs/")


def _without_gaps(value: Any) -> Any:
    """A copy without the values of numpy and pandas, such as NaT, that pydantic cannot write."""
    kind = type(value)
    if kind in (list, tuple):
        return kind(map(_without_gaps, value))
    if kind is dict:
        return {key: _without_gaps(item) for key, item in value.items()}
    if hasattr(value, "model_copy"):
        return value.model_copy(update=_without_gaps(vars(value)))
    if kind.__module__.startswith(("numpy", "pandas")):
        return loads(encode(value))
    return value


def _outline_shape(node: Any, named: JsonObject, definitions: Definitions) -> Shape:
    """Our own converters for the outline of pydantic's schema. They leave JSON, to be checked."""

    def outline(inner: Any) -> Shape:
        return _outline_shape(inner, named, definitions)

    if not isinstance(node, dict):
        return ANY_SHAPE
    target = _referred_name(node)
    if target in named:
        return definitions.shape(target, target, lambda: outline(named[target]))
    if "x-decimal" in node:
        return Shape({}, _exact_decimal, [int, str])
    if node.get("format") in _TIME_FORMATS:
        return Shape({}, _exact_time)
    if options := node.get("anyOf") or node.get("oneOf"):
        return union_shape(list(map(outline, options)))
    choices = node.get("enum")
    if "const" in node:
        choices = [node["const"]]
    if choices and {str, int, float, bool}.issuperset(map(type, choices)):
        return choice_shape(choices)
    kind = node.get("type")
    if kind == "object":
        members = {key: outline(item) for key, item in node.get("properties", {}).items()}
        others = outline(node.get("additionalProperties"))
        return object_shape(members, node.get("required", ()), others)
    if kind == "array":
        items = list(map(outline, node.get("prefixItems", ())))
        if items and len(items) == node.get("minItems") == node.get("maxItems"):
            return tuple_shape(items, list)
        if items:
            return array_shape(ANY_SHAPE)
        return array_shape(outline(node.get("items")))
    for shape in SCALAR_SHAPES.values():
        if shape.schema["type"] == kind:
            return shape
    return ANY_SHAPE


def _exact_decimal(mode: Mode, value: Any) -> Any:
    if type(value) is Rounded:
        raise Invalid(Problem("a string, since a float cannot hold these digits", value))
    if type(value) in (int, float, str):
        return value
    return retry_or_refuse(_exact_decimal, mode, value, "a decimal number")


def _exact_time(mode: Mode, value: Any) -> Any:
    if re.search("[.,][0-9]{6}0*[1-9]", str(value)):
        raise Invalid(Problem("a fraction of a second cannot be finer than a microsecond"))
    return value
