"""One validation: its time limit, and what its references have found so far."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import Any, Callable, Optional

from ..problems import Problem

_VALIDATION_SECONDS = 2.0  # of CPU time, and one more for each megabyte
_TICK_SECONDS = 0.02
_MAX_KNOWN_ANSWERS = 100_000
_MAX_HALVINGS = 16


class ValidationRun:
    began = 0.0
    allowance = 0.0

    def __init__(self, subject: Any) -> None:
        self.subject = subject
        self.next_tick = time.monotonic() + _TICK_SECONDS
        self.known: dict[Any, tuple[Sequence[Problem], Evaluated]] = {}
        self.unfinished: list[Any] = []  # the references under way when the stack ran out

    def tick(self) -> None:
        """Raise ValueError once the time is spent. CPU time counts, so load changes no verdict."""
        if time.monotonic() <= self.next_tick:
            return
        now = getattr(time, "thread_time", time.process_time)()
        self.began = self.began or now
        if now - self.began > _VALIDATION_SECONDS + self.allowance:
            if self.allowance:
                raise ValueError("the schema is too costly")
            self.allowance = len(repr(self.subject)) / 1e6
        self.next_tick = time.monotonic() + _TICK_SECONDS

    def finish(
        self,
        check: SchemaCheck,
        value: Any,
        seen: Evaluated = None,
        halvings: int = 0,
    ) -> Sequence[Problem]:
        """Run a check that may need more than Python's stack, by doing its deeper half first."""
        while True:
            try:
                return check(value, self, seen)
            except RecursionError:
                unfinished = self.unfinished
                self.unfinished = []
                if len(unfinished) < 3 or halvings == _MAX_HALVINGS:
                    raise
            reference, inner, inner_seen = unfinished[len(unfinished) // 2]
            self.finish(reference, inner, inner_seen, halvings + 1)  # Its answer is then known.


# The keys or indexes that were evaluated. It is None unless an `unevaluated*` keyword needs them.
Evaluated = Optional[set[Any]]
# A subschema, like each of its keywords, becomes `check(value, run, seen)`.
SchemaCheck = Callable[[Any, ValidationRun, Evaluated], Sequence[Problem]]


def reference_check(target: list[SchemaCheck]) -> SchemaCheck:
    """The check of a `$ref`. `target` gets its one item once the whole document has been seen."""

    def check(value: Any, run: ValidationRun, seen: Evaluated) -> Sequence[Problem]:
        # Remembering answers keeps references that fan out from taking exponential time.
        question = (target[0], id(value), seen is None)
        if question not in run.known:
            own: Evaluated = None if seen is None else set()
            try:
                problems = target[0](value, run, own)
            except RecursionError:
                run.unfinished.append((check, value, own))
                raise
            if len(run.known) > _MAX_KNOWN_ANSWERS:
                run.known.clear()
            run.known[question] = problems, own
        problems, own = run.known[question]
        if own and seen is not None:
            seen.update(own)
        return problems

    return check
