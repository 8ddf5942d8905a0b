"""The size of Python code. For a table: python tests/helpers/codesize.py FILE_OR_FOLDER...

A code line is one that is not blank, a comment or a docstring. A node is a statement or an
expression, outside docstrings and annotations. Dense lines save lines, but no nodes.
"""

import ast
import sys
from pathlib import Path
from typing import NamedTuple


class Size(NamedTuple):
    lines: int
    nodes: int

    @property
    def density(self):
        return round(self.nodes / max(self.lines, 1), 1)


def is_docstring(node):
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def count_lines(source):
    lines = source.splitlines()
    for node in ast.walk(ast.parse(source)):
        if is_docstring(node):
            for number in range(node.lineno - 1, node.end_lineno):
                lines[number] = ""
    return len([line for line in lines if line.strip() and not line.strip().startswith("#")])


def count_nodes(source):
    total = 0
    waiting = [ast.parse(source)]
    while waiting:
        node = waiting.pop()
        if is_docstring(node):
            continue
        total += isinstance(node, (ast.stmt, ast.expr))
        for field, value in ast.iter_fields(node):
            if field not in ("annotation", "returns"):
                children = value if isinstance(value, list) else [value]
                waiting.extend(child for child in children if isinstance(child, ast.AST))
    return total


def size_of(place):
    paths = place.rglob("*.py") if place.is_dir() else [place]
    sources = [path.read_text("utf-8") for path in paths]
    return Size(sum(map(count_lines, sources)), sum(map(count_nodes, sources)))


if __name__ == "__main__":
    for name in sys.argv[1:]:
        size = size_of(Path(name))
        print(f"{size.lines:6} lines {size.nodes:6} nodes {size.density:4} a line  {name}")
