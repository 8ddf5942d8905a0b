"""Counts code lines: those that are not blank, comment or docstring. Run it for a table."""

import ast
import sys
from pathlib import Path


def code_lines(path):
    source = Path(path).read_text(encoding="utf-8")
    docstrings = set()
    for node in ast.walk(ast.parse(source)):
        holders = (ast.Module, ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)
        if isinstance(node, holders) and ast.get_docstring(node) is not None:
            docstrings.update(range(node.body[0].lineno, node.body[0].end_lineno + 1))
    lines = enumerate(map(str.strip, source.splitlines()), 1)
    return sum(1 for n, line in lines if line and not line.startswith("#") and n not in docstrings)


def folder_lines(folder):
    return sum(map(code_lines, Path(folder).rglob("*.py")))


if __name__ == "__main__":
    for name in sys.argv[1:]:
        print(f"{folder_lines(name) if Path(name).is_dir() else code_lines(name):6} {name}")
