"""What a handler takes and returns, read once, when it is registered."""

from __future__ import annotations

from .converters import READING
from .docstring import split_docstring
from .hints import (
    NO_DEFAULT,
    UNANNOTATED,
    Scope,
    annotations_of,
    is_subclass,
    typing_form,
    union_of,
)
from .problems import Invalid
from .shapes import ShapeBuilder, entry_point, input_shape, output_shape

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

# Kinds of parameter, numbered as in inspect, and flags of a code object.
_POSITIONAL_ONLY, _POSITIONAL, _STAR_ARGS, _KEYWORD_ONLY, _STAR_KEYWORDS = range(5)
_CO_VARARGS, _CO_VARKEYWORDS, _CO_COROUTINE = 0x04, 0x08, 0x80


class Injected:
    """The base of `Context`. A parameter of such a class gets its value from the server."""


class Interim:
    """The base of `InputRequiredResult`. An output schema does not describe such a result."""


class Converter:
    """A root schema, and the function that checks and converts a value or raises `Invalid`."""

    def __init__(self, schema: dict[str, Any], convert: Callable[[Any], Any]) -> None:
        self.schema = schema
        self.convert = convert


def input_converter(annotation: Any) -> Converter:
    """From JSON to a type. TypeError if JSON Schema cannot express it."""
    return Converter(*input_shape(annotation))


class Signature:
    """A callable's description, input schema and argument converter.

    `function(**bind(arguments))` makes the call, with the context added under `context_name`.
    With `typed=False`, parameters take any value, whatever their annotations say.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        *,
        ignore_unknown: bool = False,
        typed: bool = True,
    ) -> None:
        callee = _Callee(function)
        self.is_async = bool(callee.is_async)
        self.description, described = split_docstring(callee.docstring)
        self.scope = scope = Scope(callee.target, callee.holder)
        hints, parameters = callee.parameters()
        try:
            self.returns = scope.resolve(hints.get("return", UNANNOTATED))
        except TypeError:
            self.returns = UNANNOTATED

        builder = ShapeBuilder(output=False, ignore_unknown=ignore_unknown, typed=typed)
        self.context_name: str | None = None
        members, others = [], None
        for name, kind, default in parameters:
            hint = hints.get(name, object)
            if self.context_name is None and _is_context(hint, scope):
                self.context_name = name
            elif kind == _STAR_KEYWORDS:
                try:
                    others = builder.shape(hint if typed else object, scope)
                except (TypeError, ValueError) as error:
                    raise TypeError(f"parameter {name!r}: {error}") from None
            elif kind != _STAR_ARGS:
                members.append((name, hint if typed else object, scope, default))
        shape = builder.members_shape(members, described, others)
        self.input_schema = {"type": "object", "properties": {}, **builder.root_schema(shape)}
        self.bind: Callable[[dict[str, Any]], dict[str, Any]] = entry_point(shape, READING)
        if others:
            taken = {name for name, *_ in members} - shape.schema.get("properties", {}).keys()
            if reserved := sorted(taken | callee.fixed | {self.context_name or ""} - {""}):
                self.bind = _refusing(self.bind, reserved)
                self.input_schema["propertyNames"] = {"not": {"enum": reserved}}
        ordered = [(name, item) for name, kind, item in parameters if kind == _POSITIONAL_ONLY]
        self.function = _by_keyword(function, ordered) if ordered else function

    def output(self, required: bool = False, opaque: tuple[type, ...] = ()) -> Converter | None:
        """The converter for results, or None if the return annotation does not describe data.

        `opaque` are the classes of content blocks and whole results. With `required`, there is
        always a converter, or a TypeError.
        """
        hint = self.returns
        if not required and not _is_data(hint, opaque):
            return None
        if typing_form(hint) == "Union":
            kept = [item for item in hint.__args__ if Interim not in getattr(item, "__mro__", ())]
            hint = union_of(*kept)
        try:
            return Converter(*output_shape(hint, self.scope.owner))
        except TypeError:
            if required:
                raise
            return None  # Its values may still have a natural JSON form.


def _is_data(hint: Any, opaque: tuple[type, ...]) -> bool:
    """Whether a return annotation describes data, and not text, content blocks or anything."""
    inner = [item for item in getattr(hint, "__args__", ()) if item is not ...]
    form = typing_form(hint)
    if form in ("Union", "Annotated"):
        return any(_is_data(item, opaque) for item in inner) and not _is_open(hint, opaque)
    if hint in (str, None, type(None)) or Interim in getattr(hint, "__mro__", ()):
        return False
    return not _is_open(hint, opaque)


def _is_open(hint: Any, opaque: tuple[type, ...]) -> bool:
    """Whether a value of this annotation may be, or hold, a content block."""
    if hint in (UNANNOTATED, object, list, tuple) or typing_form(hint) == "Any":
        return True
    origin = getattr(hint, "__origin__", hint)
    if isinstance(origin, type) and issubclass(origin, dict):
        return issubclass(origin, opaque)
    return any(_is_open(item, opaque) for item in getattr(hint, "__args__", ()))


class _Callee:
    """The function that lies behind bound methods, partials, wrappers and callable objects."""

    def __init__(self, target: Any) -> None:
        self.is_async: bool | None = None
        self.docstring: str | None = None
        self.holder: type | None = None
        self.bound = 0  # how many leading arguments are already given
        self.fixed: set[str] = set()  # the names of those, and of keywords that are
        if not callable(target):
            raise TypeError(f"{target!r} is not callable")
        while True:
            code = getattr(target, "__code__", None)
            if self.is_async is None and code:
                self.is_async = bool(code.co_flags & _CO_COROUTINE)
            if is_subclass(type(target), "functools", "partial"):
                self.docstring = self.docstring or vars(target).get("__doc__")
                self.bound += len(target.args)
                self.fixed.update(target.keywords)
                target = target.func
                continue
            call = type(target).__call__
            is_object = hasattr(call, "__code__") and not isinstance(target, type)
            if is_object and self.is_async is None:
                self.is_async = bool(call.__code__.co_flags & _CO_COROUTINE)
            self.docstring = self.docstring or (is_object and call.__doc__) or target.__doc__
            if hasattr(target, "__func__") and hasattr(target, "__self__"):
                instance, target = target.__self__, target.__func__
                self.holder = instance if isinstance(instance, type) else type(instance)
                self.bound += 1
            elif hasattr(target, "__wrapped__") and not hasattr(target, "__signature__"):
                target = target.__wrapped__
            elif is_object and not hasattr(target, "__signature__"):
                target = target.__call__
            else:
                self.target = target
                return

    def parameters(self) -> tuple[dict[str, Any], list[tuple[str, int, Any]]]:
        """The annotations, and the name, kind and default of each parameter that is still open."""
        target = self.target
        if hasattr(target, "__code__") and not hasattr(target, "__signature__"):
            hints, found = annotations_of(target), _code_parameters(target)
        else:
            hints, found = _inspected_parameters(target)
        self.fixed.update(name for name, kind, _ in found[: self.bound] if kind <= _POSITIONAL)
        return hints, [item for item in found if item[0] not in self.fixed]


def _code_parameters(function: Any) -> list[tuple[str, int, Any]]:
    code = function.__code__
    kinds = [_POSITIONAL_ONLY] * code.co_posonlyargcount
    kinds += [_POSITIONAL] * (code.co_argcount - code.co_posonlyargcount)
    kinds += [_KEYWORD_ONLY] * code.co_kwonlyargcount
    kinds += [_STAR_ARGS] if code.co_flags & _CO_VARARGS else []
    kinds += [_STAR_KEYWORDS] if code.co_flags & _CO_VARKEYWORDS else []
    names = code.co_varnames
    defaults = dict(zip(reversed(names[: code.co_argcount]), reversed(function.__defaults__ or ())))
    defaults.update(function.__kwdefaults__ or {})
    return [(name, kind, defaults.get(name, NO_DEFAULT)) for name, kind in zip(names, kinds)]


def _inspected_parameters(target: Any) -> tuple[dict[str, Any], list[tuple[str, int, Any]]]:
    """For classes, built-in functions, and decorators that declare a signature of their own."""
    import inspect

    try:
        signature = inspect.signature(target)
    except ValueError as error:
        raise TypeError(str(error)) from None
    items, empty = signature.parameters.values(), signature.empty
    hints = {"return": signature.return_annotation, **{p.name: p.annotation for p in items}}
    return (
        {name: hint for name, hint in hints.items() if hint is not empty},
        [(p.name, p.kind, NO_DEFAULT if p.default is empty else p.default) for p in items],
    )


def _is_context(hint: Any, scope: Scope) -> bool:
    try:
        hint = scope.resolve(hint)
    except TypeError:  # perhaps it was imported only for type checkers
        text = getattr(hint, "__forward_arg__", hint).replace("Optional[", "")
        head = text.partition("[")[0].partition("|")[0].strip("'\" ]")
        return bool(head.endswith("Context"))
    if type(hint) is not type and typing_form(hint) in ("Union", "Annotated"):
        return any(_is_context(member, scope) for member in hint.__args__)
    return Injected in getattr(hint, "__mro__", ())


def _refusing(bind: Any, reserved: list[str]) -> Any:
    """Keep `**kwargs` from overriding the context, or what the author fixed with a partial."""

    def checked(arguments: dict[str, Any]) -> Any:
        bound = bind(arguments)
        if clashes := [name for name in reserved if name in arguments]:
            raise Invalid(*[((name,), "this name is reserved", ...) for name in clashes])
        return bound

    return checked


def _by_keyword(function: Any, ordered: list[tuple[str, Any]]) -> Any:
    def call(**keywords: Any) -> Any:
        leading = [keywords.pop(name, default) for name, default in ordered]
        return function(*leading, **keywords)

    return call
