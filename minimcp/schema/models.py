"""Types that pydantic defines. The user has imported it, so it is taken from `sys.modules`."""

from __future__ import annotations

import json
import re
import sys

from ..wire.codec import Rounded, encode, loads
from .converters import (
    ANYTHING,
    SCALAR_SHAPES,
    Shape,
    array_shape,
    object_shape,
    retry_or_refuse,
    union_shape,
)
from .problems import Invalid
from .scalars import choice_shape
from .shapes import ShapeBuilder
from .validate.validator import keyword_check

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .converters import Mode

_REPAIRED_SCALARS = {shape.schema.get("type"): shape for shape in SCALAR_SHAPES.values()}


def _marking_decimals(pydantic: Any) -> type:
    class Generator(pydantic.json_schema.GenerateJsonSchema):  # type: ignore[misc]
        def decimal_schema(self, schema: Any) -> Any:
            return {**super().decimal_schema(schema), "x-decimal": True}

    return Generator


def _exact_decimal(value: Any, mode: Mode) -> Any:
    if type(value) is Rounded:
        raise Invalid(((), "a string, since a float cannot hold these digits", value))
    if type(value) in (int, float, str):
        return value
    return retry_or_refuse(_exact_decimal, value, mode, "a decimal number")


def _exact_time(value: Any, mode: Mode) -> Any:
    if re.search("[.,][0-9]{6}0*[1-9]", str(value)):
        raise Invalid(((), "a fraction of a second cannot be finer than a microsecond", ...))
    return value


def _without_gaps(value: Any) -> Any:
    """A copy without the values of numpy and pandas, such as NaT, that pydantic cannot write."""
    if type(value) in (list, tuple):
        return type(value)(map(_without_gaps, value))
    if type(value) is dict:
        return {key: _without_gaps(item) for key, item in value.items()}
    if hasattr(value, "model_copy"):
        return value.model_copy(update=_without_gaps(dict(vars(value))))
    if type(value).__module__.startswith(("numpy", "pandas")):
        return loads(encode(value))
    return value


def pydantic_shape(builder: ShapeBuilder, hint: Any) -> Shape:
    """pydantic converts the value, but only one that fits the schema: alone it takes true for 1."""
    pydantic = sys.modules["pydantic"]
    try:
        adapter = pydantic.TypeAdapter(hint)
        purpose = "serialization" if builder.output else "validation"
        schema = adapter.json_schema(mode=purpose, schema_generator=_marking_decimals(pydantic))
    except (pydantic.PydanticUserError, NameError) as error:
        raise TypeError(str(error).partition("\n")[0]) from None
    definitions = schema.get("$defs", {})
    check, repair = keyword_check(schema), _repairing_shape(schema, builder.output).convert

    def read(value: Any, mode: Mode) -> Any:
        repaired = repair(value, mode)  # It also refuses what pydantic would round.
        try:
            check(value)
        except Invalid:
            if not mode[1]:
                raise
            value = check(repaired)
        try:
            return adapter.validate_json(json.dumps(value))  # a strict model takes dates only so
        except pydantic.ValidationError as error:
            raise Invalid(*[(item["loc"], item["msg"], ...) for item in error.errors()]) from None

    def write(value: Any, mode: Mode) -> Any:
        options = {"by_alias": True, "warnings": False}
        try:
            try:
                text = adapter.dump_json(value, **options)
            except ValueError:
                text = adapter.dump_json(_without_gaps(value), **options)
        except ValueError as error:
            raise Invalid(((), str(error), ...)) from None
        return check(loads(text))

    def tidy(node: Any, name: str | None = None) -> dict[str, Any]:
        """A copy with references inlined, and without what pydantic adds and hosts refuse."""
        if not isinstance(node, dict):
            return {} if node else {"not": {}}
        result: dict[str, Any] = {}
        if (target := node.get("$ref", "").removeprefix("#/$defs/")) in definitions:
            inlined = builder.named(
                (read, target), target, lambda: Shape(tidy(definitions[target]), read)
            )
            result.update(inlined.schema)
        for word, item in node.items():
            if word in ("properties", "patternProperties"):
                result[word] = {key: tidy(member, key) for key, member in item.items()}
            elif word in ("anyOf", "oneOf", "allOf", "prefixItems"):
                result[word] = [tidy(member) for member in item]
            elif word in ("items", "propertyNames", "additionalProperties", "contentSchema"):
                if word != "additionalProperties" or item is not True:
                    result[word] = item and tidy(item)
            elif word == "title":
                if name and item != name.title().replace("_", " ").strip():
                    result[word] = item
            elif word not in ("$defs", "discriminator", "x-decimal") and (
                word != "$ref" or not result
            ):
                result[word] = item
        if result.get("type") == "array":
            result.setdefault("items", {})
        if builder.output and result.get("format") in ("date-time", "time", "duration"):
            del result["format"]  # as for our own types
        return result

    return Shape(tidy(schema), write if builder.output else read)


def _repairing_shape(schema: dict[str, Any], output: bool) -> Shape:
    """Our own converters, for the outline of pydantic's schema. They leave JSON, to be checked."""
    builder = ShapeBuilder(output=False)

    def outline(node: Any) -> Shape:
        if not isinstance(node, dict):
            return ANYTHING
        if (name := node.get("$ref", "").removeprefix("#/$defs/")) in schema.get("$defs", ()):
            return builder.named(name, name, lambda: outline(schema["$defs"][name]))
        if "x-decimal" in node:
            Rounded.check_fractions |= not output
            return Shape({}, _exact_decimal, [int, str])
        if node.get("format") in ("date-time", "time", "duration"):
            return Shape({}, _exact_time)
        if options := node.get("anyOf") or node.get("oneOf"):
            return union_shape([outline(option) for option in options])
        choices = [node["const"]] if "const" in node else node.get("enum")
        if choices and {str, int, float, bool}.issuperset(map(type, choices)):
            return choice_shape(choices)
        if node.get("type") == "object":
            members = {key: outline(item) for key, item in node.get("properties", {}).items()}
            others = outline(node.get("additionalProperties"))
            return object_shape(members, node.get("required", []), others)
        if node.get("type") == "array":
            items = [outline(item) for item in node.get("prefixItems", ())]
            if items and len(items) == node.get("minItems") == node.get("maxItems"):
                return array_shape(items, True)
            return array_shape([ANYTHING if items else outline(node.get("items"))], False)
        return _REPAIRED_SCALARS.get(str(node.get("type")), ANYTHING)

    return outline(schema)
