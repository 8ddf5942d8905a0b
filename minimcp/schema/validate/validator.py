"""The optional part `validator`: JSON Schema 2020-12 and draft-07, compiled once to closures."""

from __future__ import annotations

from typing import Any, Callable

from ..problems import Invalid, Problem, shown_value, worded_problems
from .document import SchemaDocument
from .keywords import subschema_check
from .run import ValidationRun


def validate(instance: Any, schema: Any) -> list[str]:
    """List the first few ways in which `instance` breaks `schema`; none if it is valid."""
    return compile_schema(schema)(instance)


def compile_schema(schema: Any) -> Callable[[Any], list[str]]:
    """Make a reusable, thread-safe `validate`. ValueError if `schema` cannot be enforced."""
    check = keyword_check(schema)

    def problems_of(instance: Any) -> list[str]:
        try:
            check(instance)
        except Invalid as error:
            return worded_problems(error.args)
        return []

    return problems_of


def keyword_check(schema: Any) -> Callable[[Any], Any]:
    """A function that gives a JSON value back, or raises `Invalid` if it breaks the schema."""
    document = SchemaDocument(schema, subschema_check)
    try:
        root = document.compile_whole()
    except (ValueError, RecursionError) as error:
        pointer = ""
        for part in document.at:
            pointer += "/" + shown_value(part).strip('"')
        message = f"cannot enforce the schema at #{pointer[:200]}: {_cause_of(error)}"
        raise ValueError(message) from None

    def check(value: Any) -> Any:
        try:
            problems = ValidationRun(value).finish(root, value)
        except (ValueError, RecursionError) as error:
            problems = [Problem(f"cannot check the value: {_cause_of(error)}")]
        if problems:
            raise Invalid(*problems)
        return value

    return check


def _cause_of(error: Exception) -> object:
    return error if isinstance(error, ValueError) else "it is nested too deeply"
