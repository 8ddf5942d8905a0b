"""Types that pydantic defines. The user has imported it, so it is taken from `sys.modules`."""

from __future__ import annotations

import sys

from ..wire.codec import encode, loads
from .converters import (
    ANYTHING,
    SCALAR_SHAPES,
    Shape,
    array_shape,
    object_shape,
    union_shape,
)
from .fields import keyword_check
from .problems import Invalid
from .scalars import choice_shape
from .shapes import ShapeBuilder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .converters import Mode

_REPAIRED_SCALARS = {
    **{shape.schema.get("type"): shape for shape in SCALAR_SHAPES.values()},
    "number": Shape({}, SCALAR_SHAPES[float].convert, [int]),  # For a Decimal, 5 is not 5.0.
}


def pydantic_shape(builder: ShapeBuilder, hint: Any) -> Shape:
    """pydantic converts the value, but only one that fits the schema: alone it takes true for 1."""
    pydantic = sys.modules["pydantic"]
    try:
        adapter = pydantic.TypeAdapter(hint)
        schema = adapter.json_schema(mode="serialization" if builder.output else "validation")
    except (pydantic.PydanticUserError, NameError) as error:
        raise TypeError(str(error).partition("\n")[0]) from None
    definitions = schema.get("$defs", {})
    check, repair = keyword_check(schema), _repairing_shape(schema).convert

    def read(value: Any, mode: Mode) -> Any:
        try:
            check(value)
        except Invalid:
            if not mode[1]:
                raise
            value = check(repair(value, mode))
        try:
            return adapter.validate_json(encode(value))  # a strict model takes dates only so
        except pydantic.ValidationError as error:
            raise Invalid(*[(item["loc"], item["msg"], ...) for item in error.errors()]) from None

    def write(value: Any, mode: Mode) -> Any:
        try:
            result = loads(adapter.dump_json(value, by_alias=True, warnings=False))
        except ValueError as error:
            raise Invalid(((), str(error), ...)) from None
        return check(result)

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
            elif word not in ("$defs", "discriminator") and (word != "$ref" or not result):
                result[word] = item
        if result.get("type") == "array":
            result.setdefault("items", {})
        if builder.output and result.get("format") in ("date-time", "time", "duration"):
            del result["format"]  # as for our own types
        return result

    return Shape(tidy(schema), write if builder.output else read)


def _repairing_shape(schema: dict[str, Any]) -> Shape:
    """Our own converters, for the outline of pydantic's schema. They leave JSON, to be checked."""
    builder = ShapeBuilder(output=False)

    def outline(node: Any) -> Shape:
        if not isinstance(node, dict):
            return ANYTHING
        if (name := node.get("$ref", "").removeprefix("#/$defs/")) in schema.get("$defs", ()):
            return builder.named(name, name, lambda: outline(schema["$defs"][name]))
        if options := node.get("anyOf") or node.get("oneOf"):
            return union_shape([outline(option) for option in options])
        if type(node.get("const")) is str:  # A tag tells the members of a union apart.
            return choice_shape([node["const"]])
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
