"""From a call to a job for its handler, and from the handler's outcome to the reply."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, Callable, cast

from ..core.primitives import LATER, not_found
from ..mini.handler import Handler
from ..schema.signature import Injected, Interim
from ..wire.codec import JsonObject, dumps
from .call import Call, Dialogues
from .running.work import Step


def require_plain(returned: Any, hook: str) -> Any:
    """What a guard returned. An async one has not run yet, and must not count as consent."""
    if hasattr(returned, "__await__") or hasattr(returned, "__aiter__"):
        if hasattr(returned, "close"):
            returned.close()
        raise TypeError(f"{hook} takes a plain function, not an async one")
    return returned


class Runner(Step[Call]):
    """What the catalog of an MCPServer holds for each handler."""

    def __init__(
        self,
        handler: Handler,
        visible: Callable[[Injected], object] | None,
        scopes: Sequence[str],
        new_context: Callable[[Call], Injected],
        dialogues: Dialogues,
    ) -> None:
        if not (visible is None or callable(visible)):
            raise TypeError("visible= takes a function of the Context")
        self.lane = "tasks" if handler.signature.is_async else "threads"
        self.visible = visible
        self._handler = handler
        self._context_name = handler.signature.context_name
        self._scopes = [scopes] if isinstance(scopes, str) else list(scopes)
        self._new_context = new_context
        self._dialogues = dialogues
        self._mirrored: dict[str, tuple[str, ...]] = {}  # its Mcp-Param-* headers
        if '"x-mcp-header"' in dumps(handler.input_schema):
            from ..wire.headers import mirrored_parameters

            self._mirrored = mirrored_parameters(handler.input_schema)

    def shown_to(self, call: Call) -> bool:
        if self.visible is None:
            return True
        return bool(require_plain(self.visible(self._new_context(call)), "visible="))

    def __call__(self, call: Call, arguments: JsonObject) -> JsonObject:
        """The core calls this. The reply follows from wherever the handler runs."""
        if self.visible and not self.shown_to(call):
            raise not_found(call)
        if self._scopes or self._mirrored:
            call.channel.authorize(call, self._scopes, self._mirrored)
        if self.visible or self._context_name:
            call.keep_private()
        if call.rounds == 0 and ("requestState" in call.params or "inputResponses" in call.params):
            from .asking.rounds import continue_call

            if continue_call(self._dialogues, call):
                return LATER
        call.arguments = arguments
        function = functools.partial(self._handler.call, call, arguments)
        if self._context_name:
            function = functools.partial(function, **{self._context_name: self._new_context(call)})
        call.channel.scheduler.submit(self, call, function)
        return LATER

    def succeeded(self, work: Call, value: Any) -> None:
        if work.cancelled:
            return
        if isinstance(value, Interim):  # an InputRequiredResult
            from .asking.rounds import ask_statelessly

            result = ask_statelessly(self._dialogues, work, cast(Any, value), self)
        else:
            result = self._handler.result(work, value)
        if result is LATER:
            return
        if work.dialogue:
            work.dialogue.conclude(result)
        else:
            work.reply(result)

    def failed(self, work: Call, error: BaseException) -> None:
        if work.cancelled:
            return
        error = self._handler.failure(work, error)
        if work.dialogue:
            work.dialogue.conclude(error)
        else:
            work.fail(error)
