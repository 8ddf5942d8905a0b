"""The named members of an object: the parameters of a function, or the fields of a class."""

from __future__ import annotations

from typing import Any, Callable

from .forms import annotations_of
from .scope import Scope

NO_DEFAULT = object()
# The member may be left out, but has no default that a schema could show.
UNSHOWN_DEFAULT = object()
# The member is `**kwargs`, and so stands for all other names.
VARIADIC = object()


class Member:
    factory: Callable[[], Any] | None = None  # makes a default that Python would not supply

    def __init__(self, name: str, hint: Any, scope: Scope, default: Any = NO_DEFAULT) -> None:
        self.name = name
        self.key = name  # its name in JSON
        self.hint = hint
        self.scope = scope
        self.default = default


def is_field(default: Any) -> bool:
    """Whether this is what `Field` returns, ours or pydantic's."""
    return hasattr(type(default), "json_schema_extra")


def typed_dict_members(cls: Any) -> list[Member]:
    members = []
    for name, hint in annotations_of(cls).items():
        default = UNSHOWN_DEFAULT if name in cls.__optional_keys__ else NO_DEFAULT
        members.append(Member(name, hint, Scope(cls), default))
    return members


def dataclass_members(cls: Any, output: bool) -> list[Member]:
    """The fields that an instance has if `output`, or else those that the constructor takes."""
    import dataclasses

    members = []
    for name, field in cls.__dataclass_fields__.items():
        is_stored = field in dataclasses.fields(cls)
        is_init_var = not is_stored and "InitVar" in str(field.type)
        is_argument = is_init_var or (is_stored and field.init)
        if not (is_stored if output else is_argument):
            continue
        for base in cls.__mro__:  # The last one that has the field has declared it.
            if field in getattr(base, "__dataclass_fields__", {}).values():
                scope = Scope(base)
        hint = scope.resolve(field.type)
        if is_init_var:
            hint = getattr(hint, "type", object)
        default = field.default
        if field.default_factory is not dataclasses.MISSING:
            default = UNSHOWN_DEFAULT
        if default is dataclasses.MISSING or (output and not is_field(default)):
            default = NO_DEFAULT
        members.append(Member(name, hint, scope, default))
    return members
