"""What a function takes, read from its code, since `inspect` is slow to import."""

from __future__ import annotations

import types
from collections.abc import Sequence
from typing import Any

from .forms import UNANNOTATED, annotations_of
from .members import NO_DEFAULT, VARIADIC, Member
from .scope import Scope

# Flags of a code object, as the documentation of `inspect` gives them.
_CO_VARARGS = 0x04
_CO_VARKEYWORDS = 0x08
_CO_COROUTINE = 0x80


class Callee:
    """A callable's parameters. Those in `members` are still open, as `self` is not."""

    docstring = ""
    is_async = False
    positional: Sequence[str]  # the parameters that the next positional arguments would fill
    positional_only: Sequence[str]

    def __init__(self, scope: Scope, hints: dict[str, Any], defaults: dict[str, Any]) -> None:
        self.scope = scope
        self.returns = hints.get("return", UNANNOTATED)
        self.defaults = defaults
        self.members = {
            name: Member(name, hints.get(name, object), scope, default)
            for name, default in defaults.items()
        }

    def fill(self, count: int) -> None:
        """Note that this many positional arguments are already given."""
        for name in self.positional[:count]:
            self.members.pop(name, None)
        self.positional = self.positional[count:]
        self.positional_only = self.positional_only[count:]


def read_callee(target: Any) -> Callee:
    if isinstance(target, types.MethodType):
        callee = read_callee(target.__func__)
        callee.fill(1)
        instance = target.__self__
        callee.scope.holder = instance if isinstance(instance, type) else type(instance)
        return callee
    if not isinstance(target, types.FunctionType) or hasattr(target, "__signature__"):
        from ..convert.further import rare_callee

        callee = rare_callee(target)
    elif hasattr(target, "__wrapped__"):
        callee = read_callee(target.__wrapped__)
    else:
        callee = _function_callee(target)
    if isinstance(target, types.FunctionType):  # The outermost function has the last word.
        callee.is_async = bool(target.__code__.co_flags & _CO_COROUTINE)
        callee.docstring = target.__doc__ or callee.docstring
    return callee


def _function_callee(function: types.FunctionType) -> Callee:
    code = function.__code__
    names = code.co_varnames
    positional = names[: code.co_argcount]
    count = code.co_argcount + code.co_kwonlyargcount
    defaults = dict.fromkeys(names[:count], NO_DEFAULT)
    defaults.update(zip(reversed(positional), reversed(function.__defaults__ or ())))
    defaults.update(function.__kwdefaults__ or {})
    if code.co_flags & _CO_VARKEYWORDS:
        count += bool(code.co_flags & _CO_VARARGS)
        defaults[names[count]] = VARIADIC
    callee = Callee(Scope(function), annotations_of(function), defaults)
    callee.positional = positional
    callee.positional_only = names[: code.co_posonlyargcount]
    return callee
