"""Defaults: how a schema shows them, and a fresh copy of a mutable one for each call."""

from __future__ import annotations

import collections
from typing import Any, Callable

from ...wire.codec import JsonObject, encode, loads
from ..hints.members import Member
from .scalars import NULL_SHAPE
from .shape import Mode, Shape

_MUTABLE_CONTAINERS = (list, dict, set, bytearray, collections.deque)


def with_default(shape: Shape, default: Any) -> Shape:
    """Show the default, unless it has no JSON form that fits, as with a sentinel."""
    try:
        written = loads(encode(default))
        shape.convert(Mode(output=False, lenient=False), written)
    except Exception:
        return shape
    if written is None and default is not None:
        return shape
    return shape.plus(default=written)


def without_null(schema: JsonObject) -> JsonObject:
    """`x: str | None = None` is only an optional string: some LLM APIs refuse a null type."""
    rest = dict(schema)
    if rest.pop("default", ...) is not None:
        return schema
    options = [option for option in rest.pop("anyOf", [{}]) if option != NULL_SHAPE.schema]
    if len(options) == 1:
        return {**options[0], **rest}
    return {"anyOf": options, **rest}


def completing(make: Callable[..., Any], members: list[Member]) -> Callable[..., Any]:
    """`make`, but taking members by their keys in JSON, and adding the defaults they make."""

    def complete(**given: Any) -> Any:
        renamed = {}
        for member in members:
            if member.key in given:
                renamed[member.name] = given.pop(member.key)
            elif member.factory:
                renamed[member.name] = member.factory()
        return make(**{**given, **renamed})

    return complete


def fresh_copy(value: Any) -> Any:
    """A copy of the containers, dataclasses and models in a value. All else stays the same."""
    try:
        hash(value)
        return value
    except TypeError:
        import copy
    if isinstance(value, tuple):
        make = getattr(value, "_make", tuple)
        return make(map(fresh_copy, value))
    cls = type(value)
    fields = getattr(cls, "__dataclass_fields__", getattr(cls, "model_fields", ()))
    if not fields and not isinstance(value, _MUTABLE_CONTAINERS):
        return value
    made = copy.copy(value)
    if isinstance(value, list):
        made[:] = map(fresh_copy, value)
    if isinstance(value, dict):
        for key, item in value.items():
            made[key] = fresh_copy(item)
    for name in fields:
        if hasattr(value, name):
            object.__setattr__(made, name, fresh_copy(getattr(value, name)))
    return made
