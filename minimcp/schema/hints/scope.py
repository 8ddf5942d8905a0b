"""Evaluating annotations that were kept as text."""

from __future__ import annotations

import sys
from typing import Any, Union


class Scope:
    """The names that the annotations of a function, class or alias can refer to."""

    def __init__(self, owner: Any) -> None:
        self.owner = owner
        self.holder = owner  # or, for a method, its class

    def resolve(self, hint: Any) -> Any:
        """The object that an annotation stands for. TypeError if it cannot be evaluated."""
        text = getattr(hint, "__forward_arg__", hint)
        if not isinstance(text, str):
            return hint
        # An inherited key of a TypedDict knows the module that it was written in.
        home = getattr(hint, "__forward_module__", None) or getattr(self.owner, "__module__", "")
        module_names = getattr(sys.modules.get(home), "__dict__", {})
        global_names = getattr(self.owner, "__globals__", module_names)
        local_names = self._local_names(home)
        local_names.update(getattr(hint, "__extra_names__", None) or {})
        try:
            return self.resolve(_evaluate_hint(text.strip(), global_names, local_names))
        except Exception as error:
            raise TypeError(f"the annotation {text!r} cannot be evaluated: {error}") from None

    def _local_names(self, module: str) -> dict[str, Any]:
        names = _enclosing_locals(getattr(self.owner, "__qualname__", ""), module)
        for cls in reversed(getattr(self.holder, "__mro__", ())[:-1]):
            names[cls.__name__] = cls
            for name, item in vars(cls).items():
                # A field `date: date = None` must not hide the type of that name.
                if isinstance(item, type):
                    names[name] = item
        for variable in getattr(self.owner, "__type_params__", ()):
            names[variable.__name__] = variable
        return names


def _enclosing_locals(path: str, module: str) -> dict[str, Any]:
    """The locals of the functions on a qualified name. They exist only while those run."""
    names: dict[str, Any] = {}
    if "<locals>" not in path:
        return names
    import traceback

    for frame, _ in traceback.walk_stack(None):
        encloses = f".{frame.f_code.co_name}.<locals>" in f".{path}"
        if encloses and frame.f_globals.get("__name__") == module:
            names = {**frame.f_locals, **names}
    return names


def _evaluate_hint(text: str, global_names: dict[str, Any], names: dict[str, Any]) -> Any:
    try:
        return eval(text, global_names, names)
    except TypeError:  # Python 3.9 has no `|` for types, and no Python has it for quoted names.
        import ast

    class UnionRewriter(ast.NodeTransformer):
        def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
            self.generic_visit(node)
            if isinstance(node.op, ast.BitOr):
                members = ast.Tuple([node.left, node.right])
                return ast.Subscript(ast.Name("__union__"), members)
            return node

    tree = UnionRewriter().visit(ast.parse(text))
    names["__union__"] = Union
    return eval(ast.unparse(tree), global_names, names)
