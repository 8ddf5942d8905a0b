"""Users' code that surrounds any request: middleware, and `visible=` hooks."""

from __future__ import annotations

import contextvars
import functools
from collections.abc import Generator
from typing import Any, Callable

from ..base.log import log_fault
from ..schema.signature import Injected
from .call import Call
from .runner import require_plain
from .running.work import Step


class Guard(Step[Call]):
    """Such code may block, so once a server has any, each request passes through this step."""

    def __init__(self, new_context: Callable[[Call], Injected]) -> None:
        self.middleware: list[Callable[..., object]] = []
        self._new_context = new_context

    def submit(self, call: Call) -> None:
        # What follows initialize depends on it, so no other request may overtake it.
        if call.channel.ordered and call.method == "initialize":
            call.mode = "caller"
        call.channel.scheduler.submit(self, call, functools.partial(self._enter, call))

    def _enter(self, call: Call) -> None:
        """Run each hook up to its `yield`, and have the rest run when the call ends."""
        # Both parts of a hook run in this very copy, so that it can reset what it has set.
        variables = contextvars.copy_context()
        context = self._new_context(call)
        entered = []
        try:
            for hook in self.middleware:
                rest = require_plain(variables.run(hook, context), "middleware")
                if isinstance(rest, Generator) and variables.run(next, rest, hook) is not hook:
                    entered.append(rest)
        finally:
            call.variables = variables.copy()
            call.when_ended(functools.partial(variables.run, _leave, call, entered))
        if self.middleware and call.method == "resources/read":
            call.keep_private()

    def succeeded(self, work: Call, value: None) -> None:
        if work.open:
            work.variables.run(work.core.serve, work)


def _leave(call: Call, entered: list[Generator[Any, Any, Any]]) -> None:
    for rest in reversed(entered):
        try:
            rest.send(call.error)
        except StopIteration:
            pass
        except BaseException as error:
            log_fault("Middleware failed after its request", error)
