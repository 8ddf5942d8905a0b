"""The core, with what needs concurrency: calls that stay open, cancellation and notices."""

from __future__ import annotations

from typing import TYPE_CHECKING, cast

from ..core.jsonrpc import INVALID_PARAMS, MCPError, member
from ..core.lifecycle import LOG_LEVELS
from ..core.primitives import LISTED_KINDS, Entry
from ..core.request import Finish, Request
from ..mini.core import MiniCore
from ..wire.codec import JsonObject
from .call import Call, Channel, Dialogues, LiveSession, outer_first
from .catalog import CacheHint, Pages, runner_of
from .running.lifespan import Lifespan
from .subscriptions import Subscriptions

if TYPE_CHECKING:
    from .guard import Guard


class Engine(MiniCore):
    # MCPServer makes these from its settings.
    lifespan: Lifespan
    dialogues: Dialogues
    cache_hints: dict[str, CacheHint]
    guard: Guard | None = None  # once there is middleware or `visible=`

    def __init__(self, name: str, version: str) -> None:
        super().__init__(name, version)
        self.subscriptions = Subscriptions(self.catalog)
        self._pages = Pages(self.catalog)
        self.capabilities = {
            "tools": {"listChanged": True},
            "resources": {"listChanged": True, "subscribe": True},
            "prompts": {"listChanged": True},
            "logging": {},
        }
        self.methods |= {
            **dict.fromkeys(LISTED_KINDS, self._pages.list_page),
            "logging/setLevel": self._set_level,
            "subscriptions/listen": self.subscriptions.listen,
            "resources/subscribe": self.subscriptions.subscribe,
            "resources/unsubscribe": self.subscriptions.subscribe,
        }

    def accept(self, channel: Channel, message: JsonObject, data: bytes, finish: Finish) -> None:
        """What transports have `receive` do with each sound message."""
        if "method" not in message or "id" not in message:
            self._notice(channel.session, message)
            finish(None, None)
            return
        call = Call(self, channel, message, data, finish)
        if call.method in self.cache_hints:
            call.caching = self.cache_hints[call.method]
        scheduler = channel.scheduler
        parent = scheduler.current.get(None)
        try:
            if parent and parent in scheduler.jobs:
                scheduler.nest(call, parent)
            if self.guard:
                self.guard.submit(call)
            else:
                self.serve(call)
        except MCPError as error:
            call.fail(error)

    def _notice(self, session: LiveSession, message: JsonObject) -> None:
        """A notification or a response. One that makes no sense is ignored."""
        method = message.get("method")
        params = message.get("params")
        if method == "notifications/initialized":
            session.ready = session.revision is not None
        elif method == "notifications/cancelled" and isinstance(params, dict):
            id = params.get("requestId")
            call = session.cancellable.get(id) if type(id) in (int, str) else None
            if call and call.method != "initialize":
                call.cancel()
        elif method is None:
            if dialogue := self.dialogues.get(str(message.get("id"))):
                dialogue.responded(message, session)
            elif session.unavailable:
                raise session.unavailable

    def disconnect(self, session: LiveSession) -> None:
        self.subscriptions.forget(session)
        for call in outer_first(session.calls):
            call.cancel()

    def shows(self, entry: Entry, request: Request) -> bool:
        return runner_of(entry).shown_to(cast(Call, request))

    def changed(self, kind: str) -> None:
        self._pages.forget()
        self.subscriptions.publish(kind.replace("Template", ""))

    def _set_level(self, call: Call) -> JsonObject:
        level = member(call.params, "level", str)
        if level not in LOG_LEVELS:
            raise MCPError(INVALID_PARAMS, f"The log level must be one of {LOG_LEVELS}")
        if call.session.unavailable:
            raise call.session.unavailable
        call.session.log_level = level
        return {}
