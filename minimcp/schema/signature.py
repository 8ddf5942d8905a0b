"""What a handler takes and returns, read once, when it is registered."""

from __future__ import annotations

import functools
from typing import Any, Callable, Union, get_args

from ..wire.codec import JsonObject
from .convert.builder import ShapeBuilder
from .convert.defaults import without_null
from .convert.shape import Mode, Shape
from .hints.callee import read_callee
from .hints.docstring import split_docstring
from .hints.forms import UNANNOTATED, derives_from, typing_form
from .hints.members import VARIADIC
from .hints.scope import Scope
from .problems import Invalid, Problem


class Injected:
    """The base of `Context`. A parameter of such a class gets its value from the server."""


class Interim:
    """The base of `InputRequiredResult`. An output schema does not describe such a result."""


class Converter:
    """A root schema, and the function that checks and converts a value or raises `Invalid`.

    The caller may change the top level of the schema. What is deeper is shared with others.
    """

    def __init__(self, builder: ShapeBuilder, shape: Shape) -> None:
        schema = dict(shape.schema)
        definitions = builder.definitions.schemas
        if "$ref" in schema:  # MCP wants to see "type": "object" at the root.
            name = schema.pop("$ref").removeprefix("#/$defs/")
            schema = {**definitions[name], **schema}
        if "properties" in schema and not builder.output:
            members = schema["properties"].items()
            schema["properties"] = {key: without_null(member) for key, member in members}
        if definitions:
            schema["$defs"] = definitions
        self.schema = schema
        mode = Mode(builder.output)

        def convert_nested(value: Any) -> Any:
            try:
                return shape.convert(mode, value)
            except RecursionError:
                raise Invalid(Problem("the value is nested too deeply")) from None

        self.convert: Callable[[Any], Any] = convert_nested
        if builder.is_flat:
            self.convert = functools.partial(shape.convert, mode)


def input_converter(annotation: Any) -> Converter:
    """From JSON to a type. TypeError if JSON Schema cannot express it."""
    builder = ShapeBuilder(output=False)
    return Converter(builder, builder.shape(annotation, Scope(None)))


class Signature:
    """A callable's description, input schema and argument converter.

    `function(**bind(arguments))` makes the call, with the context added under `context_name`.
    With `typed=False`, parameters take any value, whatever their annotations say.
    """

    context_name: str | None = None

    def __init__(
        self,
        function: Callable[..., Any],
        *,
        ignore_unknown: bool = False,
        typed: bool = True,
    ) -> None:
        callee = read_callee(function)
        self.function = function
        self.is_async = callee.is_async
        self.description, described = split_docstring(callee.docstring)
        self._scope = callee.scope
        try:
            self.returns = callee.scope.resolve(callee.returns)
        except TypeError:
            self.returns = UNANNOTATED
        members = []
        for member in callee.members.values():
            if not self.context_name and _is_injected(member.hint, member.scope):
                self.context_name = member.name
            else:
                members.append(member)
        builder = ShapeBuilder(False, ignore_unknown, typed)
        shape = builder.members_shape(members, described)
        reserved = callee.defaults.keys() - {member.key for member in members}
        if reserved and any(member.default is VARIADIC for member in members):
            from .convert.further import with_reserved_names

            shape = with_reserved_names(shape, sorted(reserved))
        if callee.positional_only:
            from .convert.further import by_keyword

            self.function = by_keyword(function, callee)
        converter = Converter(builder, shape)
        self.input_schema = {"type": "object", "properties": {}, **converter.schema}
        self.bind: Callable[[JsonObject], JsonObject] = converter.convert

    def output(self, required: bool = False, opaque: tuple[type, ...] = ()) -> Converter | None:
        """The converter for results, or None if the return annotation does not describe data.

        `opaque` are the classes of content blocks and whole results. With `required`, there is
        always a converter, or a TypeError.
        """
        hint = self.returns
        if typing_form(hint) == "Union":
            final = [item for item in get_args(hint) if not derives_from(item, Interim)]
            hint = Union[tuple(final)]
        if not required and (_is_text(hint) or _is_open(hint, (Interim, *opaque))):
            return None
        builder = ShapeBuilder(output=True)
        try:
            return Converter(builder, builder.shape(hint, self._scope))
        except TypeError:
            if required:
                raise
            return None  # Its values may still have a natural JSON form.


def _alternatives_of(hint: Any) -> list[Any]:
    """The types that a value of this annotation may have, without unions and `Annotated`."""
    if typing_form(hint) in ("Union", "Annotated"):
        return [each for item in hint.__args__ for each in _alternatives_of(item)]
    return [hint]


def _is_injected(hint: Any, scope: Scope) -> bool:
    try:
        hint = scope.resolve(hint)
    except TypeError:  # Perhaps it was imported only for type checkers.
        text = getattr(hint, "__forward_arg__", hint).replace("Optional[", "")
        head = text.partition("[")[0].partition("|")[0]
        return bool(head.strip("'\" ]").endswith("Context"))
    return any(derives_from(item, Injected) for item in _alternatives_of(hint))


def _is_text(hint: Any) -> bool:
    return all(item in (str, None, type(None)) for item in _alternatives_of(hint))


def _is_open(hint: Any, opaque: tuple[type, ...]) -> bool:
    """Whether a value of this annotation may be, or hold, one of the `opaque` classes."""
    if hint in (UNANNOTATED, object, list, tuple) or typing_form(hint) == "Any":
        return True
    if derives_from(hint, (dict, *opaque)):
        return derives_from(hint, opaque)
    return any(_is_open(item, opaque) for item in getattr(hint, "__args__", ()))
