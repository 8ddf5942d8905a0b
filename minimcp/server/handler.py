"""Running one of the user's functions for a call, on the right thread or loop."""

from __future__ import annotations

import os
import time

from ..base.codes import SERVER_BUSY
from ..core.jsonrpc import MCPError
from ..core.primitives import not_found
from ..schema.problems import Invalid
from ..schema.signature import Signature
from .context import Context, InputRequiredResult, require_plain
from .threads import SLOW_JOB, Job, busy_error

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

    from .call import Call
    from .engine import Engine


class Handler(Job):
    """What tools, prompts and resources share. Each says how to refuse and how to shape."""

    def __init__(self, engine: Engine, function: Any, visible: Any = None, **options: bool) -> None:
        self.signature = signature = Signature(function, **options)
        super().__init__(signature.function)
        self.engine = engine
        self.visible: Callable[[Context], object] | None = None
        if visible is not None:
            if not callable(visible):
                raise TypeError("visible= takes a function of the Context")
            self.visible = lambda context: require_plain(visible(context), "visible=")
            engine.guard_requests()
        self.scopes: tuple[str, ...] = ()
        self.mirrored: dict[str, tuple[str, ...]] = {}  # Mcp-Param-* headers
        self.bind: Callable[[dict[str, Any]], dict[str, Any]] = signature.bind
        self.context_name = signature.context_name
        self.is_async = signature.is_async

    def refusal(self, problems: Invalid) -> Exception:
        """The error for arguments that break the schema."""
        raise NotImplementedError

    def shape(self, value: Any, call: Call) -> Any:
        """The result for what the function returned."""
        raise NotImplementedError

    def without_blanks(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Where all values are text, a form or a query sends "" for a field that is left open."""
        schema = self.signature.input_schema
        return {
            name: value
            for name, value in arguments.items()
            if value != ""
            or name in schema.get("required", ())
            or schema["properties"].get(name, {}).get("type", "string") == "string"
        }

    def shown_to(self, call: Call) -> bool:
        return self.visible is None or bool(self.visible(Context(call)))

    def __call__(self, call: Call, arguments: dict[str, Any]) -> None:
        """The core calls this. The reply follows from wherever the function runs."""
        if self.visible and not self.shown_to(call):
            raise not_found(call)
        if self.scopes or self.mirrored:
            call.channel.authorize(call, self)
        call.arguments = arguments
        if "requestState" in call.params or "inputResponses" in call.params:
            from .dialogue import continue_call

            if continue_call(call):
                return
        self.schedule(call)

    def schedule(self, call: Call) -> None:
        runtime, channel = self.engine.runtime, call.channel
        if self.is_async:
            call.lane = runtime.tasks
            runtime.tasks.run(self, call, None)
        elif channel.blocking and (channel.solo or self._needs_no_thread()):
            self.run(call)
        else:
            call.lane = runtime.threads
            runtime.threads.run(self, call, None if runtime.serial else channel.reader)

    def _needs_no_thread(self) -> bool:
        """Whether the waiting thread would have nothing to do: nothing to stream, no time-out."""
        return not (self.context_name or self.engine.middleware or self.engine.runtime.serial)

    def _invoke(self, call: Call) -> Any:
        try:
            keywords = self.bind(call.arguments)
        except Invalid as problems:
            raise self.refusal(problems) from None
        if self.context_name:
            keywords = {**keywords, self.context_name: Context(call)}
        return self.function(**keywords)

    def run(self, call: Call) -> None:
        call.variables.copy().run(self._run, call)

    def _run(self, call: Call) -> None:
        if call.cancelled:
            return
        started = time.perf_counter()
        try:
            value = self._invoke(call)
            if hasattr(value, "__await__"):  # An async function behind a plain wrapper.
                call.lane = lane = self.engine.runtime.tasks
                if lane.active >= lane.limit + lane.backlog:
                    raise busy_error("max_queued")
                lane.occupy()
                return self.run_task(call, value)
        except BaseException as error:  # sys.exit() in a tool must not end the server.
            if isinstance(error, SystemExit) and os.getpid() != self.engine.runtime.pid:
                raise  # The tool's own fork.
            self.slow = time.perf_counter() - started > SLOW_JOB
            if isinstance(error, KeyboardInterrupt):
                self._conclude(call, MCPError(SERVER_BUSY, "The server was interrupted"))
                raise
            self._conclude(call, error)
        else:
            self.slow = time.perf_counter() - started > SLOW_JOB
            self._conclude(call, value, self.shape)

    def run_task(self, call: Call, awaitable: Any = None) -> None:
        if loop := call.channel.loop:
            loop.call_soon_threadsafe(self._spawn, loop, call, awaitable)
        else:
            ours = self.engine.runtime.handler_loop()
            ours.call_soon(self._spawn, ours.loop, call, awaitable)

    def _spawn(self, loop: Any, call: Call, awaitable: Any) -> None:
        work = self._await(loop, call, awaitable)
        call.task = call.variables.copy().run(loop.create_task, work)

    async def _await(self, loop: Any, call: Call, awaitable: Any) -> None:
        # Set from inside, as a task that is cancelled before its first step never runs.
        task, lane = call.task, call.lane or self.engine.runtime.tasks
        call.on_cancel += (lambda: loop.is_closed() or loop.call_soon_threadsafe(task.cancel),)
        try:
            if not call.cancelled:
                self._conclude(call, await (awaitable or self._invoke(call)), self.shape)
        except BaseException as error:
            self._conclude(call, error)
        finally:
            if not call.dialogue:
                call.on_cancel = ()  # It refers to the call, which need not wait for the collector.
            call.task = None
            lane.release()

    def _conclude(self, call: Call, outcome: Any, shape: Any = None) -> None:
        if call.cancelled:
            return
        try:
            if isinstance(outcome, InputRequiredResult):
                from .dialogue import ask_statelessly

                outcome = ask_statelessly(call, outcome, self)
            elif shape:
                outcome = shape(outcome, call)
        except Exception as error:
            outcome = error
        if outcome is not None:
            call.dialogue.conclude(outcome) if call.dialogue else call.answer(outcome)
