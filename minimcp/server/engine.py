"""The core, extended with what needs concurrency: cancellation, middleware and notices."""

from __future__ import annotations

from ..core.dispatch import Core
from ..core.jsonrpc import INVALID_PARAMS, INVALID_REQUEST, MCPError, error_reply, member
from ..core.lifecycle import LOG_LEVELS
from ..wire.lines import Oversized
from .call import Call
from .context import Context, require_plain
from .subscriptions import Subscriptions
from .threads import Job, log_exception

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

    from ..core.dispatch import Finish
    from .call import Channel
    from .catalog import LiveCatalog
    from .runtime import Runtime


class Engine(Core):
    catalog: LiveCatalog

    def __init__(self, server: Any, catalog: LiveCatalog, runtime: Runtime) -> None:
        super().__init__(server.name, server.version, catalog)
        self.instructions = server.instructions
        self.server = server
        self.runtime = runtime
        self.subscriptions = Subscriptions(catalog)
        self.dialogues: dict[str, Any] = {}  # the calls that wait for an answer, by token
        self.middleware: list[Callable[[Context], Any]] = []
        self._gate = Job(self._enter_middleware)
        self.capabilities = {
            "tools": {"listChanged": True},
            "resources": {"listChanged": True, "subscribe": True},
            "prompts": {"listChanged": True},
            "logging": {},
        }
        self.methods.update(
            {
                "logging/setLevel": self._set_level,
                "subscriptions/listen": self.subscriptions.listen,
                "resources/subscribe": self.subscriptions.subscribe,
                "resources/unsubscribe": self.subscriptions.subscribe,
            }
        )

    def accept(self, message: Any, data: bytes, session: Any, finish: Finish) -> Call | None:
        """Here the core's `session` is a whole Channel."""
        channel: Channel = session
        channel.admit(message)
        if "method" not in message or "id" not in message:
            self._notice(message, channel)
            return None
        call = Call(self, message, data, channel, finish)
        channel.running.add(call)
        return call

    def _notice(self, message: dict[str, Any], channel: Channel) -> None:
        """A notification or a response. One that makes no sense is ignored."""
        method, id, params = message.get("method"), message.get("id"), message.get("params")
        if method == "notifications/initialized":
            channel.session.ready = channel.revision is not None
        elif method == "notifications/cancelled" and isinstance(params, dict):
            id = params.get("requestId")
            for call in list(channel.running):
                if call.id == id and type(id) is not bool and call.method != "initialize":
                    call.cancel()
        elif method is None and type(id) is str and (dialogue := self.dialogues.get(id)):
            dialogue.responded(message, channel)
        elif method is None and channel.session.unavailable:
            raise channel.session.unavailable

    def disconnect(self, channel: Channel) -> None:
        self.subscriptions.forget(channel.session)
        for call in list(channel.running):
            call.cancel()

    def too_large(self) -> MCPError:
        limit = self.server.max_message_size
        return MCPError(INVALID_REQUEST, f"The message is over max_message_size ({limit} bytes)")

    def salvage(self, data: bytes, error: MCPError) -> Any:
        """NaN or deep nesting leave the id readable, so its sender need not wait in vain."""
        if type(error.__cause__) is not ValueError:  # Broken syntax raises a subclass.
            return None
        import json

        try:
            return json.loads(data)
        except RecursionError:
            return {"id": Oversized(data).message_id()}
        except ValueError:
            return None

    def refuse_oversized(self, message: Oversized) -> bytes:
        return error_reply({"id": message.message_id()}, self.too_large())

    def explain(self, error: BaseException, request: Any) -> str:
        log_exception(error)
        text = super().explain(error, request)
        return f"{text}: {type(error).__name__}: {error}" if self.server.expose_errors else text

    def discover(self, request: Any) -> dict[str, Any]:
        return {**super().discover(request), **self.catalog.hints(request)}

    def _set_level(self, call: Call) -> dict[str, Any]:
        if member(call.params, "level", str) not in LOG_LEVELS:
            raise MCPError(INVALID_PARAMS, f"The log level must be one of {LOG_LEVELS}")
        if call.session.unavailable:
            raise call.session.unavailable
        call.session.log_level = call.params["level"]
        return {}

    def guard_requests(self) -> None:
        """From now on, users' code surrounds any request: middleware, or a `visible` hook."""
        self.serve = self._serve_guarded  # type: ignore[method-assign]

    def _serve_guarded(self, request: Call) -> None:
        channel = request.channel
        # What follows initialize depends on it, so no other request may overtake it.
        if channel.blocking or channel.ordered and request.method == "initialize":
            return self._enter_middleware(request)
        try:
            self.runtime.gates.run(self._gate, request, channel.reader)
        except MCPError as busy:
            request.fail(busy)

    def _enter_middleware(self, call: Call) -> None:
        """Run each hook up to its `yield`, and have the rest run when the call ends."""
        variables = call.variables
        context, entered, refusal = Context(call), [], None
        try:
            for hook in self.middleware:
                rest = require_plain(variables.run(hook, context), "middleware")
                if hasattr(rest, "gi_frame") and variables.run(next, rest, hook) is not hook:
                    entered.append(rest)
        except BaseException as error:
            refusal = error
        call.variables = variables.copy()
        once = {call: entered}

        def leave() -> None:
            for rest in reversed(once.pop(call, ())):
                try:
                    variables.run(rest.send, call.error)
                except StopIteration:
                    pass
                except BaseException as error:
                    log_exception(error)

        call.on_end += (leave,)
        if not call.open:  # It was cancelled meanwhile.
            leave()
        elif refusal is not None:
            call.fail(refusal)
        else:
            try:
                call.variables.run(Core.serve, self, call)
            except SystemExit as error:  # from a `visible` hook
                call.fail(error)
