"""The optional part `types`: the annotations and callables that most handlers do not have."""

from __future__ import annotations

import collections
import functools
import sys
import types
from typing import Any, Callable, TypeVar, get_args

from ..hints.callee import Callee, read_callee
from ..hints.forms import annotations_of, derives_from, origin_of, typing_form
from ..hints.members import NO_DEFAULT, VARIADIC, Member
from ..hints.scope import Scope
from ..problems import Invalid, Problem
from .containers import array_shape, tuple_shape
from .scalars import ANY_SHAPE, SCALAR_SHAPES, retry_or_refuse
from .shape import Definitions, Mode, Shape
from .texts import text_shape
from .unions import union_shape


def further_shape(
    hint: Any,
    scope: Scope,
    output: bool,
    shape_of: Callable[[Any, Scope], Shape],
    definitions: Definitions,
) -> Shape:
    """The shape of what the builder does not know. `shape_of` builds the types inside it."""
    origin = origin_of(hint)
    form = typing_form(hint)
    if form == "Self" and isinstance(scope.owner, type):
        return shape_of(scope.owner, scope)
    if form == "LiteralString":
        return SCALAR_SHAPES[str]
    if isinstance(hint, TypeVar):
        bounds = hint.__constraints__ or [hint.__bound__ or object]
        return union_shape([shape_of(bound, scope) for bound in bounds])
    if hasattr(hint, "__supertype__"):  # a NewType
        return shape_of(hint.__supertype__, scope)
    if type(origin).__name__ == "TypeAliasType":
        if origin is getattr(sys.modules.get("pydantic.types"), "JsonValue", None):
            return ANY_SHAPE
        inner = Scope(origin)
        value = _with_arguments(inner.resolve(origin.__value__), hint)
        return definitions.shape(hint, origin.__name__, lambda: shape_of(value, inner))
    if derives_from(hint, collections.deque):
        item, *_ = get_args(hint) or [object]
        return array_shape(shape_of(item, scope), None if output else origin)
    if hasattr(origin, "_fields"):
        return definitions.shape(
            hint, origin.__name__, lambda: _named_tuple(hint, output, shape_of)
        )
    if shape := text_shape(origin, output):
        return shape
    raise TypeError(f"{hint!r} cannot be expressed in JSON Schema")


def _named_tuple(hint: Any, output: bool, shape_of: Callable[[Any, Scope], Shape]) -> Shape:
    cls = origin_of(hint)
    declarer = next(base for base in cls.__mro__ if "_fields" in vars(base))
    scope = Scope(cls)
    items = []
    for name in cls._fields:
        item = scope.resolve(annotations_of(declarer).get(name, object))
        items.append(shape_of(_with_arguments(item, hint), scope))
    return tuple_shape(items, list if output else cls._make)


def fill_variables(members: list[Member], generic: Any) -> None:
    for member in members:
        member.hint = _with_arguments(member.scope.resolve(member.hint), generic)


def _with_arguments(hint: Any, generic: Any) -> Any:
    """A hint from the body of a generic, such as `Box[int]`, with its type variables filled in."""
    variables = getattr(origin_of(generic), "__parameters__", ())
    given = dict(zip(variables, get_args(generic)))
    if isinstance(hint, TypeVar):
        return given.get(hint, hint)
    if given and get_args(hint) and hint.__parameters__:
        return hint[tuple(given.get(item, item) for item in hint.__parameters__)]
    return hint


def with_typed_keys(shape: Shape, keys: Shape) -> Shape:
    """A dict whose keys are not plain strings."""
    kind = keys.schema.get("type")
    if kind == "string":
        names = keys.schema
    elif kind == "integer" and "enum" in keys.schema:
        names = {"enum": list(map(str, keys.schema["enum"]))}
    elif keys is SCALAR_SHAPES[int]:
        names = {"pattern": "^(0|-?[1-9][0-9]*)$"}
    else:
        raise TypeError("the keys of a dict must be strings or integers in JSON")

    def convert(mode: Mode, value: Any) -> Any:
        if type(value) is not dict:
            return retry_or_refuse(convert, mode, value, "an object")
        lenient = Mode(mode.output)  # A key is always text, even where a union wants an exact fit.
        result = {}
        for key, item in shape.convert(mode, value).items():
            try:
                converted = keys.convert(lenient, key)
            except Invalid as error:
                raise Invalid(Problem(f"as a key: {error}", path=(key,))) from None
            result[str(converted) if mode.output else converted] = item
        if len(result) < len(value):
            raise Invalid(Problem("two keys have the same meaning"))
        return result

    return Shape({**shape.schema, "propertyNames": names}, convert)


def with_reserved_names(shape: Shape, reserved: list[str]) -> Shape:
    """Keep `**kwargs` from overriding the context, or what the author fixed with a partial."""

    def convert(mode: Mode, arguments: Any) -> Any:
        bound = shape.convert(mode, arguments)
        for name in reserved:
            if name in arguments:
                raise Invalid(Problem("this name is reserved", path=(name,)))
        return bound

    return Shape({**shape.schema, "propertyNames": {"not": {"enum": reserved}}}, convert)


def rare_callee(target: Any) -> Callee:
    """Any callable but a plain function or a method."""
    if not callable(target):
        raise TypeError(f"{target!r} is not callable")
    if isinstance(target, functools.partial):
        callee = read_callee(target.func)
        callee.fill(len(target.args))
        for name in target.keywords:
            callee.members.pop(name, None)
            callee.defaults.setdefault(name, NO_DEFAULT)  # `**kwargs` must not take it either.
        callee.docstring = vars(target).get("__doc__") or callee.docstring
        return callee
    # On PyPy the `__call__` of a built-in is a function too, but its code has another type.
    is_object = isinstance(getattr(target.__call__, "__code__", None), types.CodeType)
    body = read_callee(target.__call__) if is_object and not isinstance(target, type) else None
    if hasattr(target, "__wrapped__") and not hasattr(target, "__signature__"):
        callee = read_callee(target.__wrapped__)
    elif body and not hasattr(target, "__signature__"):
        callee = body
    else:
        callee = _inspected_callee(target)
    docstring = target.__doc__
    if body:
        docstring = body.docstring or docstring
        callee.is_async = body.is_async
    callee.docstring = docstring or callee.docstring
    return callee


def _inspected_callee(target: Any) -> Callee:
    """For classes, built-in functions, and decorators that declare a signature of their own."""
    import inspect

    try:
        signature = inspect.signature(target)
    except ValueError as error:
        raise TypeError(str(error)) from None
    items = signature.parameters.values()
    hints = {"return": signature.return_annotation}
    defaults = {}
    for item in items:
        hints[item.name] = item.annotation
        if item.kind == item.VAR_KEYWORD:
            defaults[item.name] = VARIADIC
        elif item.kind != item.VAR_POSITIONAL:
            defaults[item.name] = NO_DEFAULT if item.default is item.empty else item.default
    hints = {name: hint for name, hint in hints.items() if hint is not signature.empty}
    callee = Callee(Scope(target), hints, defaults)
    callee.positional = [item.name for item in items if item.kind < item.VAR_POSITIONAL]
    callee.positional_only = [item.name for item in items if item.kind == item.POSITIONAL_ONLY]
    callee.is_async = inspect.iscoroutinefunction(target)
    return callee


def by_keyword(function: Callable[..., Any], callee: Callee) -> Callable[..., Any]:
    """`function`, but taking its positional-only parameters by name."""

    def call(**keywords: Any) -> Any:
        leading = [keywords.pop(name, callee.defaults[name]) for name in callee.positional_only]
        return function(*leading, **keywords)

    return call
