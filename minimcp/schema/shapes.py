"""From an annotation to its JSON Schema and its converter, built together so that they agree."""

from __future__ import annotations

import collections
import functools
import sys

from ..wire.codec import encode, loads
from .converters import (
    ANYTHING,
    READING,
    SCALAR_SHAPES,
    WRITING,
    Shape,
    object_shape,
    union_shape,
)
from .hints import (
    NO_DEFAULT,
    UNANNOTATED,
    UNSHOWN_DEFAULT,
    Scope,
    is_field,
    typing_form,
    union_of,
    with_arguments,
)
from .problems import Invalid

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from .converters import Mode

_WRAPPER_FORMS = ("Required", "NotRequired", "ReadOnly", "Final")


def input_shape(annotation: Any) -> tuple[dict[str, Any], Callable[[Any], Any]]:
    """The schema of a type, and a function from JSON to that type, which raises `Invalid`."""
    return _whole_shape(annotation, None, READING)


def output_shape(annotation: Any, owner: Any = None) -> tuple[dict[str, Any], Callable[[Any], Any]]:
    """The schema of a result, and a function that checks one and readies it for `dumps`.

    Quoted names, as in `list["Row"]`, are looked up round the function `owner`.
    """
    return _whole_shape(annotation, owner, WRITING)


def _whole_shape(hint: Any, owner: Any, mode: Mode) -> tuple[dict[str, Any], Callable[[Any], Any]]:
    builder = ShapeBuilder(output=mode[0])
    try:
        shape = builder.shape(hint, Scope(owner))
    except ValueError as error:  # a limit or pattern that cannot be enforced
        raise TypeError(str(error)) from None
    return builder.root_schema(shape), entry_point(shape, mode)


def entry_point(shape: Shape, mode: Mode) -> Callable[[Any], Any]:
    plain, convert = shape.plain, shape.convert

    def run(value: Any) -> Any:
        try:
            return value if type(value) in plain else convert(value, mode)
        except RecursionError:
            raise Invalid(((), "the value is nested too deeply", ...)) from None

    return run


class ShapeBuilder:
    """Builds the shapes of one schema, and collects the `$defs` of its recursive types."""

    def __init__(self, output: bool, ignore_unknown: bool = False, typed: bool = True) -> None:
        self.typed = typed
        self.output = output
        self.drop_unknown = output or ignore_unknown
        self.shapes: dict[Any, Shape] = {}
        self.names: dict[Any, str] = {}
        self.open: dict[Any, str] = {}
        self.definitions: dict[str, Any] = {}

    def root_schema(self, shape: Shape) -> dict[str, Any]:
        """The caller may change its top level. What is deeper is shared with other schemas."""
        schema = dict(shape.schema)
        if "$ref" in schema:  # MCP wants to see "type": "object" at the root
            schema = {**self.definitions[schema.pop("$ref").rpartition("/")[2]], **schema}
        if "properties" in schema and not self.output:
            members = schema["properties"].items()
            schema["properties"] = {key: _without_null(member) for key, member in members}
        if self.definitions:
            schema["$defs"] = self.definitions
        return schema

    def named(self, key: Any, name: str, build: Callable[[], Shape]) -> Shape:
        """Build a type once. It is inlined, unless it turns out to contain itself."""
        if key in self.open:
            if key not in self.names:
                name = "".join(c for c in self.open[key] if c.isalnum() and c.isascii()) or "Type"
                while name in self.names.values():
                    name += "_"
                self.names[key] = name
                self.shapes[key] = Shape(
                    {"$ref": f"#/$defs/{name}"},
                    lambda value, mode: self.shapes[key].convert(value, mode),
                )
        elif key not in self.shapes:
            self.open[key] = name
            shape = build()
            del self.open[key]
            if key in self.names:
                self.definitions[self.names[key]] = shape.schema
                self.shapes[key].convert = shape.convert
            else:
                self.shapes[key] = shape
        return self.shapes[key]

    def shape(self, hint: Any, scope: Scope) -> Shape:
        if hint is None or (type(hint) is type and hint in SCALAR_SHAPES):
            return SCALAR_SHAPES[hint or type(None)]
        if (resolved := scope.resolve(hint)) is not hint:
            if isinstance(resolved, type) and not hasattr(resolved, "__origin__"):
                return self.shape(resolved, scope)
            text = getattr(hint, "__forward_arg__", hint)  # an alias can contain itself by name
            return self.named((text, scope.owner), text, lambda: self.shape(resolved, scope))
        form = typing_form(hint)
        origin = getattr(hint, "__origin__", hint)
        arguments = getattr(hint, "__args__", ())
        if form == "Any" or hint is UNANNOTATED:
            return ANYTHING
        if form == "Annotated":
            from .fields import Notes

            return self._noted(origin, Notes(hint.__metadata__), scope)
        if form == "Union":
            return self._union(arguments, scope)
        if form == "Literal":
            from .scalars import choice_shape

            if None in arguments:
                rest = [item for item in arguments if item is not None]
                return self._union([origin[tuple(rest)], None] if rest else [None], scope)
            return choice_shape(list(arguments))
        if form == "Self" and isinstance(scope.owner, type):
            return self.shape(scope.owner, scope)
        if form == "TypeAliasType":
            if origin is getattr(sys.modules.get("pydantic.types"), "JsonValue", None):
                return ANYTHING
            inner = Scope(origin)
            value = with_arguments(inner.resolve(origin.__value__), hint)
            return self.named(hint, origin.__name__, lambda: self.shape(value, inner))
        if form == "TypeVar":
            return self._union(hint.__constraints__ or [hint.__bound__ or object], scope)
        if form == "NewType":
            return self.shape(hint.__supertype__, scope)
        if form == "LiteralString":
            return SCALAR_SHAPES[str]
        if form in _WRAPPER_FORMS and arguments:
            return self.shape(arguments[0], scope)
        if isinstance(origin, type):
            from .classes import class_shape

            if shape := class_shape(self, origin, hint, scope):
                return shape
        raise TypeError(f"{hint!r} cannot be expressed in JSON Schema")

    def delegated(self, hint: Any) -> Shape:
        """The shape of a type that pydantic must handle."""
        from .models import pydantic_shape

        return pydantic_shape(self, hint)

    def _noted(self, hint: Any, notes: Any, scope: Scope) -> Shape:
        if notes.for_pydantic:
            marked = sys.modules["typing"].Annotated[(scope.resolve(hint), *notes.for_pydantic)]
            shape = self.delegated(marked)
        else:
            shape = self.shape(hint, scope)
        noted: Shape = notes.applied_to(shape)
        return noted

    def _union(self, members: Any, scope: Scope) -> Shape:
        members = list(members)
        while nested := [item for item in members if typing_form(item) == "Union"]:
            at = members.index(nested[0])
            members[at : at + 1] = nested[0].__args__
        models = [item for item in members if hasattr(item, "__pydantic_validator__")]
        options = []
        if len(models) > 1:  # a model ignores unknown keys, so only pydantic can tell the best fit
            options.append(self.delegated(union_of(*models)))
            members = [item for item in members if item not in models]
        options += [self.shape(member, scope) for member in members]
        return options[0] if len(options) == 1 else union_shape(options)

    def members_shape(
        self,
        members: list[Any],
        described: dict[str, str],
        others: Shape | None = None,
        make: Any = None,
        owner: Any = None,
    ) -> Shape:
        """The parameters of a function, or the fields of the class `owner`."""
        shapes, required = {}, []
        renamed: dict[str, str] = {}
        factories: dict[str, Callable[[], Any]] = {}
        for name, hint, scope, default in members:
            try:
                shape, default, factory, alias = self._member(
                    hint, scope, default, described.get(name)
                )
            except (TypeError, ValueError) as error:
                place = f"field {owner.__name__}.{name}" if owner else f"parameter {name!r}"
                raise TypeError(f"{place}: {error}") from None
            key = name if self.output else alias or name
            shapes[key] = shape if self.output else _with_default(shape, default)
            if default is NO_DEFAULT:
                required.append(key)
            if key != name:
                renamed[key] = name
            if not factory and _fresh_copy(default) is not default:
                factory = functools.partial(_fresh_copy, default)
            if factory and not self.output:
                factories[name] = factory
        if renamed or factories:
            make = _completing(make or dict, renamed, factories)
        source = owner if self.output else None
        return object_shape(shapes, required, others, self.drop_unknown, make, source)

    def _member(
        self, hint: Any, scope: Scope, default: Any, text: str | None
    ) -> tuple[Shape, Any, Any, str | None]:
        """A member's shape, default, maker of a default that Python would not supply, and alias."""
        markers: list[Any] = []
        hint = scope.resolve(hint)
        while type(hint) is not type and (form := typing_form(hint)):
            if form == "Annotated":
                hint, markers = hint.__origin__, [*hint.__metadata__, *markers]
            elif form in _WRAPPER_FORMS and hasattr(hint, "__args__"):
                # A TypedDict cannot see these for itself when its annotations are text.
                default = {"Required": NO_DEFAULT, "NotRequired": UNSHOWN_DEFAULT}.get(
                    form, default
                )
                hint = hint.__args__[0]
            else:
                break
        if is_field(default):
            markers, default = [*markers, default], NO_DEFAULT
        if not markers:
            shape = self.shape(hint, scope)
            return shape.plus(description=text) if text else shape, default, None, None
        from .fields import Notes

        notes = Notes([text, *markers])
        factory = None
        has_default = notes.factory or notes.default is not ...
        if has_default and default is NO_DEFAULT and not self.output:
            default = UNSHOWN_DEFAULT if notes.default is ... else notes.default
            factory = notes.factory or (lambda: _fresh_copy(notes.default))
        if not self.typed:
            return ANYTHING, default, factory, None
        return self._noted(hint, notes, scope), default, factory, notes.alias


def _fresh_copy(value: Any) -> Any:
    try:
        hash(value)
        return value
    except TypeError:
        import copy
    if isinstance(value, tuple):
        return getattr(value, "_make", tuple)(map(_fresh_copy, value))
    if isinstance(value, (list, set, bytearray, collections.deque, dict)):
        made: Any = copy.copy(value)
        if isinstance(value, (list, dict)):
            for key in value if isinstance(value, dict) else range(len(value)):
                made[key] = _fresh_copy(value[key])
        return made
    fields = getattr(value, "__dataclass_fields__", getattr(type(value), "model_fields", ()))
    made = copy.copy(value) if fields else value
    for name in filter(functools.partial(hasattr, value), fields):
        object.__setattr__(made, name, _fresh_copy(getattr(value, name)))
    return made


def _completing(make: Any, renamed: dict[str, str], factories: dict[str, Any]) -> Any:
    def complete(**given: Any) -> Any:
        given = {renamed.get(key, key): item for key, item in given.items()}
        missing = {name: factory() for name, factory in factories.items() if name not in given}
        return make(**given, **missing)

    return complete


def _with_default(shape: Shape, default: Any) -> Shape:
    """Show the default, unless it has no JSON form that fits, as with a sentinel."""
    if default is NO_DEFAULT or default is UNSHOWN_DEFAULT:
        return shape
    try:
        written = loads(encode(default))
        shape.convert(written, (False, False, None))
    except Exception:
        return shape
    return shape.plus(default=written) if written is not None or default is None else shape


def _without_null(schema: dict[str, Any]) -> dict[str, Any]:
    """`x: str | None = None` is only an optional string: some LLM APIs refuse a null type."""
    if schema.get("default", ...) is not None:
        return schema
    rest = {word: item for word, item in schema.items() if word not in ("default", "anyOf")}
    options = [item for item in schema.get("anyOf", ()) if item != {"type": "null"}]
    return {"anyOf": options, **rest} if options[1:] else {**(options or [{}])[0], **rest}
