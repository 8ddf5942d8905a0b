"""Context variables of a request's own."""

from __future__ import annotations

import contextvars
import sys


def own_variables(source: contextvars.Context) -> contextvars.Context:
    variables = source.copy()
    # decimal changes its context in place, so a copy of the variable is not enough.
    if decimal := sys.modules.get("decimal"):
        for variable, value in source.items():
            if isinstance(value, decimal.Context):
                variables.run(variable.set, value.copy())
    return variables
