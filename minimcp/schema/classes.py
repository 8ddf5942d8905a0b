"""The shapes of classes: containers, dataclasses, TypedDicts and NamedTuples."""

from __future__ import annotations

from .converters import (
    ANYTHING,
    READING,
    SCALAR_SHAPES,
    WRITING,
    Shape,
    array_shape,
    object_shape,
    retry_or_refuse,
)
from .docstring import split_docstring
from .hints import (
    NO_DEFAULT,
    UNSHOWN_DEFAULT,
    Scope,
    annotations_of,
    is_field,
    is_subclass,
    with_arguments,
)
from .problems import Invalid

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .converters import Mode
    from .shapes import ShapeBuilder

    # A field: its name, annotation, scope and default.
    Member = tuple[str, Any, Scope, Any]

_ABSTRACT_CONTAINERS = {
    **dict.fromkeys(["Sequence", "MutableSequence", "Collection", "Iterable"], list),
    **dict.fromkeys(["Set", "MutableSet"], set),
    **dict.fromkeys(["Mapping", "MutableMapping"], dict),
}


def class_shape(builder: ShapeBuilder, cls: Any, hint: Any, scope: Scope) -> Shape | None:
    arguments = getattr(hint, "__args__", ())
    if cls.__module__ == "collections.abc":
        cls = _ABSTRACT_CONTAINERS.get(cls.__name__, cls)
    make = None if builder.output or cls is list else cls
    if cls is dict:
        return _mapping_shape(
            builder, *[builder.shape(item, scope) for item in arguments or [object] * 2]
        )
    if cls is tuple and ... not in arguments and hasattr(hint, "__args__"):
        items = [builder.shape(item, scope) for item in arguments if item != ()]
        return array_shape(items, True, make)
    if cls in (list, tuple, set, frozenset) or is_subclass(cls, "collections", "deque"):
        shape = array_shape([builder.shape((*arguments, object)[0], scope)], False, make)
        if make in (set, frozenset):
            shape.schema["uniqueItems"] = True
        return shape
    if hasattr(cls, "__get_pydantic_core_schema__") or hasattr(cls, "__pydantic_validator__"):
        return builder.delegated(hint)
    if any(hasattr(cls, mark) for mark in ("__dataclass_fields__", "__total__", "_fields")):
        return builder.named(hint, cls.__name__, lambda: _record_shape(builder, cls, hint))
    from .scalars import choice_shape, text_shape

    if is_subclass(cls, "enum", "Enum"):
        return choice_shape(list(cls))
    return text_shape(cls, builder.output)


def _mapping_shape(builder: ShapeBuilder, keys: Shape, values: Shape) -> Shape:
    shape = object_shape({}, [], values)
    if keys in (ANYTHING, SCALAR_SHAPES[str]):
        return shape
    if keys.schema.get("type") == "string":
        names = keys.schema
    elif "enum" in keys.schema and keys.schema.get("type") == "integer":
        names = {"enum": [str(item) for item in keys.schema["enum"]]}
    elif keys is SCALAR_SHAPES[int]:
        names = {"pattern": "^(0|-?[1-9][0-9]*)$"}
    else:
        raise TypeError("the keys of a dict must be strings or integers in JSON")

    def convert(value: Any, mode: Mode) -> Any:
        if type(value) is not dict:
            return retry_or_refuse(convert, value, mode, "an object")
        result = {}
        for key, item in shape.convert(value, mode).items():
            try:
                converted = keys.convert(key, WRITING if builder.output else READING)
            except Invalid as error:
                raise Invalid(((key,), f"as a key: {error}", ...)) from None
            result[str(converted) if builder.output else converted] = item
        if len(result) < len(value):
            raise Invalid(((), "two keys have the same meaning", ...))
        return result

    return Shape({**shape.schema, "propertyNames": names}, convert)


def _record_shape(builder: ShapeBuilder, cls: Any, hint: Any) -> Shape:
    """A dataclass, a TypedDict or a NamedTuple."""
    is_dataclass = hasattr(cls, "__dataclass_fields__")
    found = _dataclass_members(cls, builder.output) if is_dataclass else _declared_members(cls)
    members = [(name, with_arguments(item, hint), at, default) for name, item, at, default in found]
    make = None if builder.output or issubclass(cls, dict) else cls
    if issubclass(cls, tuple):
        items = [builder.shape(item, scope) for _, item, scope, _ in members]
        return array_shape(items, True, make and make._make)
    docstring = cls.__doc__ or ""
    generated = docstring.startswith((f"{cls.__name__}(", "dict()"))
    text, described = split_docstring("" if generated else docstring)
    shape = builder.members_shape(members, described, make=make, owner=cls)
    if text:
        shape.schema["description"] = text
    return shape


def _dataclass_members(cls: Any, output: bool) -> list[Member]:
    import dataclasses

    members = []
    stored = dataclasses.fields(cls)
    for name, field in cls.__dataclass_fields__.items():
        bases = [base for base in cls.__mro__ if hasattr(base, "__dataclass_fields__")]
        scope = Scope([b for b in bases if b.__dataclass_fields__.get(name) is field][-1])
        is_init_var = field._field_type.name == "_FIELD_INITVAR"
        if (field in stored) if output else (field.init and (field in stored or is_init_var)):
            hint = scope.resolve(field.type)
            default = NO_DEFAULT if field.default is dataclasses.MISSING else field.default
            if field.default_factory is not dataclasses.MISSING:
                default = UNSHOWN_DEFAULT
            if output and not is_field(default):
                default = NO_DEFAULT  # an instance has every field
            members.append(
                (name, getattr(hint, "type", object) if is_init_var else hint, scope, default)
            )
    return members


def _declared_members(cls: Any) -> list[Member]:
    scope = Scope(cls)
    hints = annotations_of(next((base for base in cls.__mro__ if "_fields" in vars(base)), cls))
    optional = getattr(cls, "__optional_keys__", ())
    members = []
    for name in getattr(cls, "_fields", hints):
        default = UNSHOWN_DEFAULT if name in optional else NO_DEFAULT
        members.append((name, scope.resolve(hints.get(name, object)), scope, default))
    return members
