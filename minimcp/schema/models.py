"""Types that pydantic defines. The user has imported it, so it is taken from `sys.modules`."""

from __future__ import annotations

import sys

from ..wire.codec import encode, loads
from .converters import READING, Invalid, Shape, other_form
from .fields import keyword_check

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .converters import Mode
    from .shapes import ShapeBuilder


def pydantic_shape(builder: ShapeBuilder, hint: Any) -> Shape:
    """pydantic converts the value, but only one that fits the schema: alone it takes true for 1."""
    pydantic = sys.modules["pydantic"]
    try:
        adapter = pydantic.TypeAdapter(hint)
        schema = adapter.json_schema(mode="serialization" if builder.output else "validation")
    except (pydantic.PydanticUserError, NameError) as error:
        raise TypeError(str(error).partition("\n")[0]) from None
    definitions = schema.get("$defs", {})
    check = keyword_check(schema)

    def read(value: Any, mode: Mode) -> Any:
        try:
            check(value)
        except Invalid:
            if not mode[1]:
                raise
            check(value := _repaired(value, schema, definitions))
        try:
            return adapter.validate_json(encode(value))  # a strict model takes dates only so
        except pydantic.ValidationError as error:
            raise Invalid(*[(item["loc"], item["msg"], ...) for item in error.errors()]) from None

    def write(value: Any, mode: Mode) -> Any:
        try:
            result = loads(adapter.dump_json(value, by_alias=True, warnings=False))
        except ValueError as error:
            raise Invalid(((), str(error), ...)) from None
        check(result)
        return result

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


def _repaired(value: Any, schema: Any, definitions: dict[str, Any]) -> Any:
    """The value with the repairs that our own converters make, led by pydantic's schema."""
    options = _options_of(schema, definitions)
    if value is None or any(option.get("type", "string") == "string" for option in options):
        if not isinstance(value, (dict, list)):
            return value
    value = other_form(value, READING)
    kind = "object" if isinstance(value, dict) else "array" if isinstance(value, list) else ""
    fitting = [option for option in options if option.get("type") == kind]
    if kind == "object":  # a tag tells the members of a union apart
        fitting = [option for option in fitting if _tags_match(option, value)]
    if len(fitting) != 1:
        return value
    (node,) = fitting
    if isinstance(value, list):
        parts = node.get("prefixItems", []) + [node.get("items", {})] * len(value)
        return [_repaired(item, part, definitions) for item, part in zip(value, parts)]
    result = {}
    for key, item in value.items():
        part = node.get("properties", {}).get(key, node.get("additionalProperties", {}))
        if (
            item is None
            and key in node.get("properties", ())
            and key not in node.get("required", ())
        ):
            if all(
                option.get("type", "null") != "null" for option in _options_of(part, definitions)
            ):
                continue
        result[key] = _repaired(item, part, definitions)
    return result


def _tags_match(schema: dict[str, Any], value: dict[str, Any]) -> bool:
    tags = {key: item for key, item in schema.get("properties", {}).items() if "const" in item}
    return all(value[key] == tags[key]["const"] for key in tags.keys() & value.keys())


def _options_of(schema: Any, definitions: dict[str, Any]) -> list[dict[str, Any]]:
    if not isinstance(schema, dict):
        return [{}]
    schema = definitions.get(schema.get("$ref", "").removeprefix("#/$defs/"), schema)
    options = schema.get("anyOf") or schema.get("oneOf") or ()
    return [item for option in options for item in _options_of(option, definitions)] or [schema]
