"""A running server: the calls in flight to it, and which of them each message is for."""

from __future__ import annotations

import contextlib
import itertools
from typing import Callable

from ..base.codes import BAD_REPLY, LOCAL_CODES
from ..base.log import log_fault
from ..core.jsonrpc import (
    INTERNAL_ERROR,
    INVALID_REQUEST,
    PARSE_ERROR,
    MCPError,
    error_reply,
    parse_message,
)
from ..core.lifecycle import (
    META_CAPABILITIES,
    META_CLIENT,
    META_LOG_LEVEL,
    META_SUBSCRIPTION,
    META_VERSION,
    Revision,
)
from ..schema.problems import shown_value
from ..version import __version__
from ..wire.codec import JsonObject, loads
from ..wire.raw import EDGE, id_at_the_edges
from .callbacks import ELICIT_METHOD, SAMPLE_METHOD, answer_server, client_capabilities
from .errors import copied_error, ended_error, http_status
from .link import ClientCall, Link, ServerNotice
from .results import ChangeNotice, LogNotice, object_at, text_at
from .settings import ClientSettings
from .threads import ClientThreads, has_room
from .tools import ToolRules
from .values import message_bytes, sendable

CLIENT_INFO = {"name": "minimcp", "version": __version__}


class ServerPeer:
    """One link's worth of the protocol. When the link fails, the client makes a new peer."""

    link: Link
    revision: Revision | None = None  # once the handshake is over
    modern = False
    capabilities: JsonObject = {}
    tools: dict[str, ToolRules] | None = None  # None until they are listed, and after a change
    listener: ClientCall | None = None  # the stream of notices
    missed = False  # Changes may have gone untold.
    error: MCPError | None = None  # why it takes no new calls

    def __init__(
        self,
        settings: ClientSettings,
        threads: ClientThreads,
        on_retire: Callable[[ServerPeer], None],
    ) -> None:
        self.settings = settings
        self.threads = threads
        self.pending: dict[object, ClientCall] = {}
        self._on_retire = on_retire
        self._ids = itertools.count(1)
        self._meta: JsonObject = {
            META_CLIENT: CLIENT_INFO,
            META_CAPABILITIES: client_capabilities(settings),
        }
        if settings.on_log:
            self._meta[META_LOG_LEVEL] = "debug"

    def retire(self, error: MCPError | None = None) -> None:
        if not self.error:
            self.error = error or ended_error()
            if self.listener:
                self.listener.abort(self.error)
            self._on_retire(self)

    def close(self, error: MCPError) -> None:
        """Fail all calls, and close the link. This blocks."""
        if self.link.shared:
            for call in self._calls():
                self._cancel(call)  # or the server would finish it first
        self.retire(error)
        for call in self._calls():
            call.abort(error)
        self.link.close()

    def trace(self, direction: str, data: bytes) -> None:
        try:
            if self.settings.trace and data:
                self.settings.trace(direction, data)
        except Exception as error:
            log_fault("The trace callback failed", error)

    def _calls(self) -> list[ClientCall]:
        return list(self.pending.copy().values())

    # Sending

    async def exchange(self, call: ClientCall, params: JsonObject | None = None) -> JsonObject:
        """Send a request and wait for its result. With no params, send `call.data` as it is."""
        call.revision = call.revision or self.revision
        if params is not None:
            self._encode_request(call, params)
        call.remaining()
        key = call.id or call
        self.pending[key] = call  # first, so that closing cannot miss it
        turned_down = 0
        try:
            if self.error:
                call.refused = True
                raise copied_error(self.error)
            self.trace(">", call.data)
            await self.link.send(call)
            call.sent = True
            if not (call.id or call.is_stream):
                return {}
            await self._await_reply(call)
        except MCPError as error:
            turned_down = http_status(error)
            raise
        finally:
            del self.pending[key]
            stopped = self.link.release(call)
            if not (stopped or call.reply or turned_down):
                self._cancel(call)
            while call.inbox:
                self._defer(call.inbox.pop(0))
        return _result_of(call)

    def _encode_request(self, call: ClientCall, params: JsonObject) -> None:
        call.id = next(self._ids)
        call.params = params
        meta: JsonObject = {}
        if self.revision and not call.is_stream:
            meta["progressToken"] = call.id  # Progress renews the time-out, even if none is shown.
        if call.revision and call.revision.modern:
            meta |= self._meta
            meta[META_VERSION] = call.revision.name
        if "_meta" in params:
            meta |= object_at(sendable(params), "_meta")
        if meta:
            params = {**params, "_meta": meta}
        call.data = message_bytes(method=call.what, id=call.id, params=params)

    async def _await_reply(self, call: ClientCall) -> None:
        while call.inbox or not call.reply:
            try:
                if not call.inbox:
                    await self.link.wait(call)
                    continue
                call.remaining()  # The inbox may fill as fast as the callbacks empty it.
            except MCPError:
                if call.reply:  # It came before the failure, so it counts.
                    return
                raise
            await self._handle(call.inbox.pop(0), call)

    def _cancel(self, call: ClientCall) -> None:
        # The handshake is never cancelled (2025-11-25, utilities/cancellation).
        if call.id and self.revision and not self.error:
            data = message_bytes(method="notifications/cancelled", params={"requestId": call.id})
            self.trace(">", data)
            with contextlib.suppress(MCPError):  # The caller has its own failure to hear of.
                self.link.post(data)

    # Receiving

    def receive(self, data: bytes, carrier: ClientCall | None = None) -> None:
        limit = self.settings.limit
        if len(data) > limit:
            return self._unreadable(data, f"over max_message_size ({limit} bytes)")
        try:
            parsed = parse_message(data)
        except MCPError as error:
            return self._refused(data, error, carrier)
        messages = parsed if isinstance(parsed, list) else [parsed]  # batches: 2025-03-26
        for message in messages:
            if type(message) is not dict or "jsonrpc" not in message:
                return self.trace("!", data)
        self.trace("<", data)
        for message in messages:
            if "method" in message:
                self._route(message, carrier, len(data) // len(messages))
            elif call := self._replied_to(message, carrier):
                call.settle(message)

    def _refused(self, data: bytes, error: MCPError, carrier: ClientCall | None) -> None:
        """What the core does not take is stray output, or a broken reply."""
        # Stray output with no newline, such as a progress bar, may stand before a reply.
        start = data.find(b'{"')
        if start > 0 and self.link.shared and b'"method"' not in data[start : start + 64]:
            self.trace("!", data[:start])
            return self.receive(data[start:])
        self.trace("!", data)
        if error.code == PARSE_ERROR:
            return self._unreadable(data, f"unreadable. {error}")
        message = loads(data)
        # A line of a log in JSON may have an "id" too, but it has no "jsonrpc".
        if type(message) is dict and "jsonrpc" in message and "method" not in message:
            if call := self._replied_to(message, carrier):
                call.settle(_malformed_reply(call, message))

    def _unreadable(self, data: bytes, why: str) -> None:
        """Fail the call that this was the reply to, unless the server's death explains it."""
        call = self._named(id_at_the_edges(data))
        start = data[:EDGE]
        if call and not self.error and (b'"result"' in start or b'"error"' in start):
            call.settle(MCPError(BAD_REPLY, f"The reply to {call.what} is {why}"))

    def _replied_to(self, reply: JsonObject, carrier: ClientCall | None) -> ClientCall | None:
        id = reply.get("id")
        if id is not None:
            return self._named(id)
        # The server could not read the request, so it cannot say which it was.
        code = object_at(reply, "error").get("code")
        if code in (PARSE_ERROR, INVALID_REQUEST):
            return carrier or self._only_call()
        return carrier if code else None

    def _named(self, id: object) -> ClientCall | None:
        return self.pending.get(id) if type(id) is int else None

    def _only_call(self) -> ClientCall | None:
        calls = [call for call in self._calls() if call.id and not call.is_stream]
        return calls[0] if len(calls) == 1 else None

    def _route(self, message: JsonObject, carrier: ClientCall | None, size: int) -> None:
        """Find the call that a server's request or notice concerns."""
        method = text_at(message, "method")
        params = object_at(message, "params")
        cause = carrier
        if self.link.shared and method != "ping":
            cause = self._only_call()
        if "id" in message:
            self._deliver(message, cause if cause and cause.sent else None, size)
        elif method == "notifications/progress":
            if call := self._named(params.get("progressToken")):
                call.renew()
                if call.on_progress:
                    values = list(map(params.get, ("progress", "total", "message")))
                    notice = ServerNotice(method, call.on_progress, values)
                    self._deliver(notice, call if self.link.shared else carrier, size)
        elif method == "notifications/message":
            if on_log := self.settings.on_log:
                self._deliver(ServerNotice(method, on_log, [LogNotice(params)]), cause, size)
        elif method == "notifications/subscriptions/acknowledged":
            id = object_at(params, "_meta").get(META_SUBSCRIPTION)
            if call := self._named(id) or carrier:
                call.opened(params)
        elif method == "notifications/cancelled":
            call = self._named(params.get("requestId"))
            if call and call.is_stream:  # the only request that a server may end so
                call.settle({"result": {}})
        elif method.endswith(("/list_changed", "resources/updated")):
            self._report_change(method, params.get("uri"), size)

    def _deliver(self, item: ServerNotice | JsonObject, call: ClientCall | None, size: int) -> None:
        if not call or call.reply or call.inbox is None:
            self._defer(item, size)
        elif has_room(call.inbox, size):
            call.inbox.append(item)
            call.wake()

    def _defer(self, item: ServerNotice | JsonObject, size: int = 0) -> bool:
        """Have a thread take what no caller will. False if too much is waiting already."""
        queue = self.threads.questions if type(item) is dict else self.threads.notices
        if room := has_room(queue.jobs, size):
            queue.add(lambda: self._handle(item, None))
        return room

    async def _handle(self, item: ServerNotice | JsonObject, call: ClientCall | None) -> None:
        if isinstance(item, dict):
            return await self._answer(item, [call] if call else self._calls())
        try:
            await self.threads.call(item.callback, *item.values)
        except Exception as error:  # It must not cost the caller a result.
            if not self.threads.closed.is_set():
                log_fault(f"The callback for {item.method} failed", error)

    async def _answer(self, request: JsonObject, waiting: list[ClientCall]) -> None:
        """Answer a legacy server's request, which these calls may be waiting for."""
        failure = None
        try:
            with contextlib.ExitStack() as holds:
                if request["method"] in (ELICIT_METHOD, SAMPLE_METHOD):
                    for call in waiting:
                        holds.enter_context(call.held())
                result = await answer_server(request, self.settings, self.threads)
            data = message_bytes(id=request["id"], result=result)
        except MCPError as error:
            if error.code in LOCAL_CODES:
                failure = error
                error = MCPError(INTERNAL_ERROR, "The client could not answer")
            data = error_reply(request["id"], error)
        answer = ClientCall("an answer", self.settings.timeout, self.threads)
        answer.data = data
        await self.exchange(answer)
        if failure:
            raise failure

    # Changes

    def changing_lists(self) -> list[str]:
        """The lists that the server reports changes to, and that the user wants to hear of."""
        kinds = ("tools", "prompts", "resources") if self.settings.on_change else ()
        return [kind for kind in kinds if object_at(self.capabilities, kind).get("listChanged")]

    def _report_change(self, method: str, uri: object = None, size: int = 0) -> None:
        if method == "notifications/tools/list_changed":
            self.tools = None
        if on_change := self.settings.on_change:
            notice = ServerNotice(method, on_change, [ChangeNotice(method=method, uri=uri)])
            if not (self._defer(notice, size) or self.missed):
                self.missed = True
                self.threads.notices.add(lambda: self.threads.call(self.catch_up))

    def catch_up(self) -> None:
        """After a gap in the notices, anything may have changed."""
        self.missed = False
        self.tools = None
        for kind in self.changing_lists():
            self._report_change(f"notifications/{kind}/list_changed")
        for uri in self.settings.uris:
            self._report_change("notifications/resources/updated", uri)


def _malformed_reply(call: ClientCall, reply: JsonObject) -> MCPError:
    message = f"The reply to {call.what} is malformed: {shown_value(reply)}"
    return MCPError(BAD_REPLY, message, reply)


def _result_of(call: ClientCall) -> JsonObject:
    reply = call.reply or {}
    if isinstance(reply, MCPError):
        raise reply
    result = reply.get("result")
    if type(result) is dict:
        return result
    failure = object_at(reply, "error")
    code = failure.get("code")
    if type(code) is not int:
        raise _malformed_reply(call, reply)
    if code in LOCAL_CODES:  # A server that is itself a client has passed on one of our own.
        code = INTERNAL_ERROR
    raise MCPError(code, text_at(failure, "message"), failure.get("data"))
