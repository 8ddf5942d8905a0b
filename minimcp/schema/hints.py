"""Read annotations without importing typing or inspect, which would double a server's start."""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class _Unannotated:
    """The mark of a missing annotation."""


UNANNOTATED: Any = _Unannotated
# In place of a default: there is none, or the member may be left out with none to show.
NO_DEFAULT = object()
UNSHOWN_DEFAULT = object()


class _UnionOrigin:
    """Stands for typing.Union on Python 3.9 while typing is not loaded."""


def union_of(*members: Any) -> Any:
    if "typing" in sys.modules:
        return sys.modules["typing"].Union[members]
    return type(list[int])(_UnionOrigin, members)  # type: ignore[misc]


def typing_form(hint: Any) -> str:
    """Which construct of typing this is: "Union", "Literal", "TypeVar" and so on, or ""."""
    if hasattr(hint, "__metadata__"):
        return "Annotated"
    origin = getattr(hint, "__origin__", hint)
    if origin is _UnionOrigin or type(hint).__name__ in ("UnionType", "Union"):
        return "Union"
    if hasattr(origin, "__supertype__"):
        return "NewType"
    if type(origin).__module__ in ("typing", "typing_extensions", "annotationlib"):
        if not isinstance(origin, type):
            return getattr(origin, "_name", None) or type(origin).__name__
    return "Any" if type(origin).__name__ == "_AnyMeta" else ""


def is_subclass(hint: Any, module: str, name: str) -> bool:
    """A user who names a module's class has loaded that module, so this imports nothing."""
    return getattr(sys.modules.get(module), name, None) in getattr(hint, "__mro__", ())


def is_field(default: Any) -> bool:
    kind = type(default)
    return kind.__name__ == "FieldSettings" or is_subclass(kind, "pydantic.fields", "FieldInfo")


def annotations_of(owner: Any) -> dict[str, Any]:
    try:
        return dict(getattr(owner, "__annotations__", {}))
    except NameError:  # from 3.14 they are evaluated here, and one may name what is not defined
        library = __import__("annotationlib")
        return dict(library.get_annotations(owner, format=library.Format.FORWARDREF))


class Scope:
    """The names that the annotations of a function or class can refer to."""

    def __init__(self, owner: Any, holder: Any = None) -> None:
        self.owner = owner
        self.holder = holder  # the class of a method
        self.locals: dict[str, Any] | None = None

    def resolve(self, hint: Any) -> Any:
        """Evaluate an annotation that was kept as text. TypeError if that fails."""
        if not isinstance(hint, str) and not hasattr(hint, "__forward_arg__"):
            return hint
        text = getattr(hint, "__forward_arg__", hint)
        # An inherited TypedDict key knows the module that it was written in.
        module = getattr(hint, "__forward_module__", None) or getattr(self.owner, "__module__", "")
        names = getattr(self.owner, "__globals__", getattr(sys.modules.get(module), "__dict__", {}))
        if self.locals is None:
            self.locals = self._find_locals()
        local = {**self.locals, **(getattr(hint, "__extra_names__", None) or {})}
        try:
            try:
                return self.resolve(eval(_compile_hint(text), names, local))
            except TypeError:
                return eval(_compile_unions(text), names, {**local, "__union__": union_of})
        except Exception as error:
            raise TypeError(f"the annotation {text!r} cannot be evaluated: {error}") from None

    def _find_locals(self) -> dict[str, Any]:
        owner = self.owner
        found: dict[str, Any] = {}
        # The locals of the functions round the owner exist only while those are still running.
        path = getattr(owner, "__qualname__", "").split(".<locals>.")
        enclosing = [part.rpartition(".")[2] for part in path[:-1]]
        frame: Any = sys._getframe()
        while frame and enclosing:
            if frame.f_code.co_name in enclosing:
                if frame.f_globals.get("__name__") == owner.__module__:
                    found = {**frame.f_locals, **found}
            frame = frame.f_back
        if getattr(owner, "__closure__", None):
            for name, cell in zip(owner.__code__.co_freevars, owner.__closure__):
                if cell != type(cell)():  # not empty
                    found[name] = cell.cell_contents
        holder = owner if isinstance(owner, type) else self.holder
        for cls in reversed(getattr(holder, "__mro__", ())[:-1]):
            # Only classes: a field `date: date = None` must not hide the type of that name.
            found.update({name: item for name, item in vars(cls).items() if isinstance(item, type)})
        if holder is not None:
            found[holder.__name__] = holder
        found.update({item.__name__: item for item in getattr(owner, "__type_params__", ())})
        return found


_compiled_hints: dict[str, Any] = {}


def _compile_hint(text: str) -> Any:
    if text not in _compiled_hints:
        _compiled_hints[text] = compile(text.strip(), "<annotation>", "eval")
    return _compiled_hints[text]


def _compile_unions(text: str) -> Any:
    """Compile with each `a | b` as a call: 3.9 has no such operator, nor has a quoted name."""
    import ast

    class Rewriter(ast.NodeTransformer):
        def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
            self.generic_visit(node)
            if not isinstance(node.op, ast.BitOr):
                return node
            return ast.Call(ast.Name("__union__", ast.Load()), [node.left, node.right], [])

    tree = Rewriter().visit(ast.parse(text.strip(), mode="eval"))
    return compile(ast.fix_missing_locations(tree), "<annotation>", "eval")


def with_arguments(hint: Any, generic: Any) -> Any:
    """A hint from the body of a generic, such as `Box[int]`, with its type variables filled in."""
    variables = getattr(getattr(generic, "__origin__", None), "__parameters__", ())
    if not variables or isinstance(hint, type) and not hasattr(hint, "__origin__"):
        return hint
    given = dict(zip(variables, generic.__args__))
    if typing_form(hint) == "TypeVar":
        return given.get(hint, hint)
    needed = getattr(hint, "__parameters__", ())
    return hint[tuple(given.get(item, item) for item in needed)] if needed else hint
