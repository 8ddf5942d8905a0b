"""What a handler knows of its request, and what it can tell or ask the client."""

from __future__ import annotations

import _queue

from ..base.codes import SERVER_TIMEOUT
from ..core.jsonrpc import MCPError
from ..core.lifecycle import LOG_LEVELS, META_CLIENT, META_LOG_LEVEL
from ..schema.signature import Injected, Interim
from ..wire.codec import encode, loads
from ..wire.records import Record, ResourceContents
from .call import Channel, notification
from .runtime import running_loop

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Generator
    from typing import Any, Callable, Generic

    from typing_extensions import TypeVar

    from .access import AccessToken
    from .call import Call
    from .questions import Question

    # Servers written for the official SDK say Context[State] or Context[Session, State].
    _FirstParameter = TypeVar("_FirstParameter", default=Any)
    _SecondParameter = TypeVar("_SecondParameter", default=Any)

    class _Subscriptable(Generic[_FirstParameter, _SecondParameter]): ...

else:

    class _Subscriptable:
        def __class_getitem__(cls, parameters):
            return cls


class InputRequiredResult(Record, Interim):
    """Return this to ask without waiting. The handler runs again with `ctx.input_responses`,
    and with `ctx.request_state`: any JSON value, which the client can read but not change."""

    input_requests: dict[str, Any] | None
    request_state: Any


class Sent:
    """What is returned for something already done: `async def` awaits it, `def` ignores it."""

    def __await__(self) -> Generator[Any, None, None]:
        yield from ()


class ReadContents(ResourceContents):
    @property
    def content(self) -> str | bytes:
        import binascii

        return self["text"] if "text" in self else binascii.a2b_base64(self["blob"])


class Context(Injected, _Subscriptable["_FirstParameter", "_SecondParameter"]):
    """Annotate a parameter with this to receive it. It belongs to one request alone."""

    def __init__(self, call: Call) -> None:
        self._call = call
        self._progress = float("-inf")
        channel, modern = call.channel, call.revision.modern
        self.mcp_server = self.fastmcp = call.core.server
        self.lifespan_context: Any = call.core.runtime.state
        self.request_id = call.id
        self.method = call.method
        self.params = call.params
        self.meta = call.meta
        self.protocol_version: str = call.revision.name
        self.client_info = call.meta.get(META_CLIENT) or {} if modern else call.session.client_info
        self.client_capabilities = call.capabilities
        self.headers = dict(channel.headers)  # lower-case names; empty off HTTP
        self.access_token: AccessToken | None = channel.access_token
        self.input_responses = call.input_responses
        self.request_state = call.request_state

    @property
    def cancelled(self) -> bool:
        """Whether nobody waits for the result any more. A long `def` handler should look."""
        return self._call.cancelled

    @property
    def client_id(self) -> str | None:
        return self.access_token.client_id if self.access_token else None

    def set_timeout(self, seconds: float) -> None:
        """Cancel the request, with an error reply, unless it ends in time."""
        call, runtime = self._call, self._call.core.runtime
        error = MCPError(SERVER_TIMEOUT, f"The request took over {seconds:g} s")
        runtime.timers.set(call, seconds, lambda: call.cancel(error))
        call.on_end += (lambda: runtime.timers.cancel(call),)

    def _open_call(self) -> Call | None:
        """The request that would get the reply now. It changes with each round of questions."""
        call: Call | None = self._call.dialogue.current if self._call.dialogue else self._call
        return call if call and call.open else None

    def report_progress(
        self, progress: float, total: float | None = None, message: str | None = None
    ) -> Sent:
        """Sent if the client asked for it and the value has grown (basic/patterns/progress)."""
        call = self._open_call()
        token = call and call.meta.get("progressToken")
        if call and type(token) in (int, str) and self._progress < progress < float("inf"):
            self._progress = progress
            total = total if total and total - total == 0 else None  # JSON has no infinity.
            fields = {"progressToken": token, "progress": progress, "total": total}
            params = call.revision.trim({**fields, "message": message and str(message)}, "progress")
            call.channel.send(notification("notifications/progress", params))
        return Sent()

    def log(self, level: str, data: Any = None, *, logger_name: Any = None, **named: Any) -> Sent:
        """Sent at the level that the client chose. A modern one must ask (utilities/logging)."""
        if level not in LOG_LEVELS:
            raise ValueError(f"the log level must be one of {LOG_LEVELS}")
        if call := self._open_call():
            least = (
                call.meta.get(META_LOG_LEVEL) if call.revision.modern else call.session.log_level
            )
            if least and LOG_LEVELS.index(level) >= LOG_LEVELS.index(least):
                params = {"level": level, "data": named.get("message", data)}
                params.update({"logger": logger_name} if logger_name else {})
                call.channel.send(notification("notifications/message", params))
        return Sent()

    def debug(self, data: Any = None, **options: Any) -> Sent:
        return self.log("debug", data, **options)

    def info(self, data: Any = None, **options: Any) -> Sent:
        return self.log("info", data, **options)

    def warning(self, data: Any = None, **options: Any) -> Sent:
        return self.log("warning", data, **options)

    def error(self, data: Any = None, **options: Any) -> Sent:
        return self.log("error", data, **options)

    def notify_resource_updated(self, uri: Any) -> Sent:
        return self._publish("resources", str(uri))

    def notify_resources_changed(self) -> Sent:
        return self._publish("resources")

    def notify_tools_changed(self) -> Sent:
        return self._publish("tools")

    def notify_prompts_changed(self) -> Sent:
        return self._publish("prompts")

    def _publish(self, kind: str, uri: str | None = None) -> Sent:
        self._call.core.subscriptions.publish(kind, uri)
        return Sent()

    def elicit(self, message: str, schema: Any) -> Any:
        """Have the user fill in a form: a dataclass, TypedDict, pydantic model or JSON Schema.
        The result has `.action`, and `.data` if that is "accept"."""
        from .questions import Elicit

        return self.ask(Elicit(message, schema))

    def elicit_url(self, message: str, url: str, elicitation_id: str | None = None) -> Any:
        """Have the user open a page. The result has `.action`."""
        from .questions import ElicitUrl

        return self.ask(ElicitUrl(message, url, elicitation_id))

    def sample(self, messages: Any, max_tokens: int = 1024, **options: Any) -> Any:
        """Ask the client's model. The result has `.text`, `.content` and `.model`."""
        from .questions import Sample

        return self.ask(Sample(messages, max_tokens, **options))

    def list_roots(self) -> Any:
        """The folders that the client offers. The result has `.roots`, each with `.uri`."""
        from .questions import ListRoots

        return self.ask(ListRoots())

    def ask(self, question: Question) -> Any:
        from .dialogue import ask_and_wait

        return _outcome_of(lambda deliver: ask_and_wait(self._call, question, deliver))

    def read_resource(self, uri: Any) -> Any:
        """Read one of this server's resources as this caller: a list, each with `.content`."""
        call = self._call
        channel = Channel(lambda message: None)
        channel.streams, channel.solo = False, True
        channel.blocking = running_loop() is None
        for name in ("session", "loop", "headers", "access_token", "caller", "variables"):
            setattr(channel, name, getattr(call.channel, name))
        params = {"uri": str(uri), "_meta": call.meta}
        request = encode({"jsonrpc": "2.0", "id": 0, "method": "resources/read", "params": params})

        def start(deliver: Callable[[Any], object]) -> None:
            def finish(reply: bytes, error: Exception | None) -> None:
                if lane:
                    lane.occupy()
                deliver(error or [ReadContents(c) for c in loads(reply)["result"]["contents"]])

            # The read may need the very place that its caller holds.
            if lane := None if channel.blocking else call.lane:
                lane.release()
            call.core.receive(request, channel, finish)

        return _outcome_of(start)

    # The same things under the names that servers written for the official SDK use.
    @property
    def session(self) -> Context:
        return self

    request_context = session
    create_message = sample
    send_log_message = log
    send_resource_updated = notify_resource_updated
    send_resource_list_changed = notify_resources_changed
    send_tool_list_changed = notify_tools_changed
    send_prompt_list_changed = notify_prompts_changed


ServerSession = Context


def require_plain(returned: Any, hook: str) -> Any:
    """What a guard returned. An async one has not run yet, and must not count as consent."""
    if hasattr(returned, "__await__") or hasattr(returned, "__aiter__"):
        getattr(returned, "close", int)()
        raise TypeError(f"{hook} takes a plain function, not an async one")
    return returned


def _outcome_of(start: Callable[[Callable[[Any], object]], object]) -> Any:
    """Start something that delivers a value or an exception from any thread. On an event loop,
    return a future for that, and elsewhere wait for it."""
    loop = running_loop()
    if loop is None:
        inbox: Any = _queue.SimpleQueue()
        start(inbox.put)
        if isinstance(outcome := inbox.get(), BaseException):
            raise outcome
        return outcome
    future = loop.create_future()

    def settle(outcome: Any) -> None:
        if not future.done():
            failed = isinstance(outcome, BaseException)
            future.set_exception(outcome) if failed else future.set_result(outcome)

    start(lambda outcome: loop.is_closed() or loop.call_soon_threadsafe(settle, outcome))
    return future
