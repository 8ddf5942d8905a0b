"""What a handler knows of its request, and what it can tell or ask the client."""

from __future__ import annotations

import binascii
import contextvars
import functools
import math
from collections.abc import Generator
from typing import TYPE_CHECKING, Any, Callable, Generic

from ..base.codes import SERVER_TIMEOUT
from ..base.futures import fill_future, new_future
from ..core.jsonrpc import INTERNAL_ERROR, MCPError
from ..core.lifecycle import LOG_LEVELS, META_CLIENT, META_LOG_LEVEL
from ..schema.signature import Injected
from ..wire.codec import JsonObject, encode, loads
from ..wire.objects import ResourceContents
from .call import Call, Channel, notification
from .engine import Engine

if TYPE_CHECKING:
    from concurrent.futures import Future

    import typing_extensions

    from .app import MCPServer
    from .asking.questions import Question

    # Servers written for the official SDK say Context[State] or Context[Session, State].
    _FirstParameter = typing_extensions.TypeVar("_FirstParameter", default=Any)
    _SecondParameter = typing_extensions.TypeVar("_SecondParameter", default=Any)

    class _Subscriptable(Generic[_FirstParameter, _SecondParameter]): ...

else:

    class _Subscriptable:
        def __class_getitem__(cls, parameters):
            return cls


class Sent:
    """What is returned for something already done. `def` ignores it. `async def` awaits it, which
    lets the loop run: other tools go on, and this one can be cancelled there."""

    def __await__(self) -> Generator[None, None, None]:
        yield


class ReadContents(ResourceContents):
    @property
    def content(self) -> str | bytes:
        return self["text"] if "text" in self else binascii.a2b_base64(self["blob"])


class Context(Injected, _Subscriptable["_FirstParameter", "_SecondParameter"]):
    """Annotate a parameter with this to receive it. It belongs to one request alone."""

    def __init__(self, server: MCPServer, engine: Engine, call: Call) -> None:
        self._engine = engine
        self._call = call
        self._scheduler = call.channel.scheduler
        self._progress = -math.inf
        self._read_id = ""  # of the requests that read_resource makes
        self.mcp_server = self.fastmcp = server
        self.lifespan_context: Any = engine.lifespan.state
        self.request_id = call.id
        self.method = call.method
        self.params = call.params
        self.meta = call.meta
        self.protocol_version: str = call.revision.name
        self.client_info = call.session.client_info
        if call.revision.modern:
            self.client_info = call.meta.get(META_CLIENT) or {}
        self.client_capabilities = call.capabilities
        self.headers = dict(call.channel.headers)  # lower-case names; empty off HTTP
        self.access_token = call.channel.access_token
        self.input_responses = call.input_responses
        self.request_state = call.request_state

    @property
    def cancelled(self) -> bool:
        """Whether nobody waits for the result any more. A long `def` handler should look."""
        return self._call.cancelled

    @property
    def client_id(self) -> str | None:
        return self.access_token.client_id if self.access_token else None

    def set_timeout(self, seconds: float) -> Sent:
        """Cancel the request, with an error reply, unless it ends in time."""
        call = self._call
        timers = self._scheduler.timers
        error = MCPError(SERVER_TIMEOUT, f"The request took over {seconds:g} s")
        timers.set(call, seconds, lambda: call.cancel(error))
        call.when_ended(lambda: timers.cancel(call))
        return Sent()

    def _open_call(self) -> Call | None:
        """The request that would get the reply now. It changes with each round of questions."""
        call = self._call.dialogue.current if self._call.dialogue else self._call
        return call if call and call.open else None

    def report_progress(
        self, progress: float, total: float | None = None, message: str | None = None
    ) -> Sent:
        """Sent if the client asked for it and the value has grown (basic/patterns/progress)."""
        call = self._open_call()
        token = call and call.meta.get("progressToken")
        if call and type(token) in (int, str) and self._progress < progress < math.inf:
            self._progress = progress
            fields = {
                "progressToken": token,
                "progress": progress,
                "total": total if total and math.isfinite(total) else None,
                "message": message and str(message),
            }
            params = call.revision.trim(fields, "progress")
            call.channel.send(notification("notifications/progress", params))
        return Sent()

    def log(
        self, level: str, data: Any = None, *, logger_name: str | None = None, **named: Any
    ) -> Sent:
        """Sent at the level that the client chose. A modern one must ask (utilities/logging)."""
        if level not in LOG_LEVELS:
            raise ValueError(f"the log level must be one of {LOG_LEVELS}")
        call = self._open_call()
        if call is None:
            return Sent()
        least = call.meta.get(META_LOG_LEVEL) if call.revision.modern else call.session.log_level
        if least and LOG_LEVELS.index(level) >= LOG_LEVELS.index(least):
            params = {"level": level, "data": named.get("message", data)}
            if logger_name:
                params["logger"] = logger_name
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
        self._engine.subscriptions.publish(kind, uri)
        return Sent()

    def elicit(self, message: str, schema: Any) -> Any:
        """Have the user fill in a form: a dataclass, TypedDict, pydantic model or JSON Schema.
        The result has `.action`, and `.data` if that is "accept"."""
        from .asking.questions import Elicit

        return self.ask(Elicit(message, schema))

    def elicit_url(self, message: str, url: str, elicitation_id: str | None = None) -> Any:
        """Have the user open a page. The result has `.action`."""
        from .asking.questions import ElicitUrl

        return self.ask(ElicitUrl(message, url, elicitation_id))

    def sample(self, messages: Any, max_tokens: int = 1024, **options: Any) -> Any:
        """Ask the client's model. The result has `.text`, `.content` and `.model`."""
        from .asking.questions import Sample

        return self.ask(Sample(messages, max_tokens, **options))

    def list_roots(self) -> Any:
        """The folders that the client offers. The result has `.roots`, each with `.uri`."""
        from .asking.questions import ListRoots

        return self.ask(ListRoots())

    def ask(self, question: Question) -> Any:
        from .asking.dialogue import dialogue_of
        from .asking.fitting import fit_question

        call = self._call
        job = call.job
        if not job or job.step.lane == "guards":
            raise MCPError(INTERNAL_ERROR, "Only a handler that is running can wait for an answer")
        if call.channel.solo or job.lane is self._scheduler.serial_lane:
            raise MCPError(
                INTERNAL_ERROR,
                "A handler cannot wait for an answer under serial=True or handle(), since nothing"
                " else could run: return InputRequiredResult instead",
            )
        message = fit_question(call, question)
        dialogue = dialogue_of(self._engine.dialogues, call)
        future = new_future()
        # Waiting calls have a cap of their own, and starve no others.
        future.add_done_callback(self._scheduler.pause(job))
        dialogue.ask(message, functools.partial(_settle, future, question.read))
        return self._wait_for(future)

    def read_resource(self, uri: Any) -> Any:
        """Read one of this server's resources as this caller: a list, each with `.content`."""
        outer = self._call.channel
        channel = Channel(self._scheduler, outer.session, outer.variables)
        channel.solo = True
        loop = self._scheduler.running_loop()
        channel.loop = loop or outer.loop
        channel.mode = "handoff" if loop else "caller"
        channel.headers = outer.headers
        channel.access_token = outer.access_token
        channel.caller = outer.caller
        params = {"uri": str(uri), "_meta": self._call.meta}
        if not self._read_id:
            self._read_id = f"read {id(self)}"  # No client would use it, and so cancel it.
            self._call.when_ended(self._cancel_reads)
        request = {"jsonrpc": "2.0", "id": self._read_id, "method": "resources/read"}
        future = new_future()

        def finish(reply: bytes | None, error: BaseException | None) -> None:
            _settle(future, _read_contents, error or reply)

        accept = functools.partial(self._engine.accept, channel)
        # The handler may be calling from a thread of its own, which does not know its job.
        variables = contextvars.copy_context()
        variables.run(self._scheduler.current.set, self._call.job)
        message = encode({**request, "params": params})
        variables.run(self._engine.receive, message, outer.session, finish, accept)
        return self._wait_for(future)

    def _cancel_reads(self) -> None:
        if self._call.cancelled:
            for call in list(self._call.session.calls):
                if call.id == self._read_id:
                    call.cancel()

    def _wait_for(self, future: Future[Any]) -> Any:
        """On an event loop, something to await. Elsewhere, the value itself."""
        loop = self._scheduler.running_loop()
        if loop is None:
            return future.result()
        # asyncio.wrap_future would mistake any thread for the loop's under gevent.
        awaitable = loop.create_future()

        def copy_outcome() -> None:
            if awaitable.cancelled():
                return
            if error := future.exception():
                awaitable.set_exception(error)
            else:
                awaitable.set_result(future.result())

        def wake(done: object) -> None:
            if not loop.is_closed():
                loop.call_soon_threadsafe(copy_outcome)

        future.add_done_callback(wake)
        return awaitable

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


def _settle(future: Future[Any], read: Callable[[Any], Any], outcome: Any) -> None:
    if isinstance(outcome, BaseException):
        future.set_exception(outcome)
    else:
        fill_future(future, read, outcome)


def _read_contents(reply: bytes) -> list[ReadContents]:
    result: JsonObject = loads(reply)["result"]
    if "contents" not in result:
        raise MCPError(INTERNAL_ERROR, "A resource that a handler reads cannot ask questions")
    return [ReadContents(item) for item in result["contents"]]
