"""Reads the library's modules as definitions that can stand in one file, with no imports."""

from __future__ import annotations

import ast
import importlib.abc
import importlib.util
import textwrap
from collections.abc import Collection, Iterator
from typing import NamedTuple, cast

from .parts import ACCELERATOR, OPTIONAL, left_out_error, part_with

_IMPORTS = (ast.Import, ast.ImportFrom)


class Definition(NamedTuple):
    """A top-level statement. Its text begins with the blank lines and comments above it."""

    text: str
    names: set[str]
    uses: set[str]


class Import(NamedTuple):
    """`import module` if `name` is empty, or else `from module import name`."""

    module: str
    name: str

    def bound_name(self) -> str:
        return self.name or self.module.partition(".")[0]


def source_of(module: str) -> str:
    """By way of the import system, since the package may be in a zip."""
    spec = importlib.util.find_spec(f"..{module}", __package__)
    assert spec, module
    loader = cast(importlib.abc.InspectLoader, spec.loader)
    return str(loader.get_source(spec.name)).replace("\r\n", "\n")


class Module:
    """One module, as it reads when the `absent` ones are left out."""

    def __init__(self, path: str, absent: Collection[str]) -> None:
        self.path = path
        self.needs_first: list[str] = []  # our modules that it imports as it loads
        self.needs_later: list[str] = []
        self.imports: set[Import] = set()  # from the standard library
        self.typing_imports: set[Import] = set()
        self.absent_types: set[str] = set()
        self._absent = absent
        source = source_of(path)
        self._lines = _lines_of(source)
        for statement in ast.parse(source).body:
            self._read(statement)
        self.docstring, *self.definitions = _split("".join(self._lines))

    def _read(self, statement: ast.stmt) -> None:
        if isinstance(statement, _IMPORTS):
            self._take_import(statement, self.needs_first, self.imports)
        elif isinstance(statement, ast.If):  # on TYPE_CHECKING
            imports = [node for node in statement.body if isinstance(node, _IMPORTS)]
            for node in imports:
                self._take_import(node, self.needs_later, self.typing_imports)
            if imports == statement.body:
                self._replace(statement, statement)
        else:
            self._read_inside(statement)

    def _take_import(
        self, node: ast.Import | ast.ImportFrom, ours: list[str], others: set[Import]
    ) -> None:
        self._replace(node, node)
        for alias in node.names:
            if isinstance(node, ast.Import):
                others.add(Import(alias.name, ""))
            elif not node.level:
                others.add(Import(str(node.module), alias.name))
            elif self._target(node) in self._absent:
                self.absent_types.add(alias.name)
            else:
                ours.append(self._target(node))

    def _read_inside(self, parent: ast.AST) -> None:
        """From the end backwards, so that a cut covers what was done to the lines in it."""
        for _, block in ast.iter_fields(parent):
            if not isinstance(block, list):
                continue
            for node in reversed(block):
                if isinstance(node, ast.ImportFrom) and node.level:
                    self._take_late_import(node, parent, block[-1])
                elif isinstance(node, ast.AST):
                    self._read_inside(node)

    def _take_late_import(self, node: ast.ImportFrom, parent: ast.AST, last: ast.stmt) -> None:
        target = self._target(node)
        if target not in self._absent:
            self.needs_later.append(target)
            self._replace(node, node)
        elif target == ACCELERATOR:
            assert isinstance(parent, ast.If)
            self._replace(parent, parent)
        else:
            # The rest of the block could never run, so it goes too.
            self._replace(node, last, _refusal(target, node.col_offset))

    def _target(self, node: ast.ImportFrom) -> str:
        package = self.path.split(".")[: -node.level]
        return ".".join([*package, str(node.module)])

    def _replace(self, first: ast.stmt, last: ast.stmt, text: str = "") -> None:
        """Other lines keep their numbers. With no text, a blank line that follows goes too."""
        start = first.lineno - 1
        end = cast(int, last.end_lineno)
        if not text and self._lines[end] == "\n":
            end += 1
        self._lines[start:end] = [""] * (end - start)
        self._lines[start] = text


def _refusal(module: str, indent: int) -> str:
    error = left_out_error(OPTIONAL[module], part_with(module))
    code = "raise ImportError(\n"
    for line in textwrap.wrap(error, 75, drop_whitespace=False):
        code += f'    "{line}"\n'
    return textwrap.indent(code + ")\n", " " * indent)


def _lines_of(source: str) -> list[str]:
    """Unlike `splitlines`, it counts lines as the parser does."""
    return [line + "\n" for line in source.split("\n")]


def _split(source: str) -> Iterator[Definition]:
    lines = _lines_of(source)
    start: int | None = 0
    for statement in ast.parse(source).body:
        text = "".join(lines[start : statement.end_lineno])
        uses = {node.id for node in ast.walk(statement) if isinstance(node, ast.Name)}
        yield Definition(text, set(_defined_names(statement)), uses)
        start = statement.end_lineno


def _defined_names(node: ast.AST) -> Iterator[str]:
    if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)):
        yield node.name
    elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
        yield node.id
    elif not isinstance(node, ast.comprehension):
        for child in ast.iter_child_nodes(node):
            yield from _defined_names(child)
