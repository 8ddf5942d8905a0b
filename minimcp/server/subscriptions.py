"""Telling clients of changes, in both eras (basic/patterns/subscriptions)."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from typing import Callable

from ..base.codes import SERVER_BUSY
from ..core.jsonrpc import INVALID_PARAMS, MCPError, member
from ..core.lifecycle import META_SUBSCRIPTION
from ..core.primitives import LATER, Catalog
from ..wire.codec import JsonObject
from .call import Call, LiveSession, notification
from .catalog import runner_of

MAX_LISTENERS = 4096
MAX_SUBSCRIBED_URIS = 1000  # for one listener
MAX_SUBSCRIBED_BYTES = 32 * 1024 * 1024  # for all together

_LIST_KINDS = ("tools", "prompts", "resources")


class Listener:
    """A modern `subscriptions/listen` request, or a legacy session."""

    def __init__(self, kinds: Sequence[str] = _LIST_KINDS, params: JsonObject | None = None):
        self.kinds = kinds
        self.params = params or {}  # added to each notice
        self.uris: set[str] = set()
        self.size = 0
        self.send: Callable[[bytes], object] | None = None


class Subscriptions:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._listeners: dict[Call | LiveSession, Listener] = {}
        self._size = 0
        self._streams = 0
        self._lock = threading.RLock()

    def attach(self, session: LiveSession, send: Callable[[bytes], object] | None) -> None:
        """Set or clear the way to reach a legacy client outside of any request."""
        self._listeners.setdefault(session, Listener()).send = send

    def forget(self, owner: Call | LiveSession) -> None:
        with self._lock:
            if listener := self._listeners.pop(owner, None):
                self._size -= listener.size
                self._streams -= bool(listener.params)

    def _charge(self, listener: Listener, size: int, uris: int) -> None:
        if uris > MAX_SUBSCRIBED_URIS or self._size + size > MAX_SUBSCRIBED_BYTES:
            raise MCPError(SERVER_BUSY, "Too many subscriptions")
        listener.size += size
        self._size += size

    def _may_see(self, call: Call, uri: str) -> bool:
        entry, _ = self._catalog.find_resource(uri)
        return entry is None or runner_of(entry).shown_to(call)

    def listen(self, call: Call) -> JsonObject:
        wanted = member(call.params, "notifications", dict)
        uris = member(wanted, "resourceSubscriptions", list, [])
        if not all(type(uri) is str for uri in uris):
            raise MCPError(INVALID_PARAMS, '"resourceSubscriptions" must hold strings')
        if not call.channel.streams:
            raise MCPError(INVALID_PARAMS, "This channel carries replies only")
        kinds = [kind for kind in _LIST_KINDS if wanted.get(f"{kind}ListChanged") is True]
        agreed: JsonObject = {f"{kind}ListChanged": True for kind in kinds}
        if uris:
            agreed["resourceSubscriptions"] = uris
        listener = Listener(kinds, {"_meta": {META_SUBSCRIPTION: call.id}})
        listener.uris = {uri for uri in uris[:MAX_SUBSCRIBED_URIS] if self._may_see(call, uri)}
        acknowledged = {**listener.params, "notifications": agreed}
        # The lock keeps notices from overtaking the acknowledgment, or falling in a gap after it.
        with self._lock:
            if self._streams >= MAX_LISTENERS:
                raise MCPError(SERVER_BUSY, "Too many subscriptions")
            self._charge(listener, len(call.data), len(uris))
            self._streams += 1
            self._listeners[call] = listener
            call.when_ended(lambda: self.forget(call))
            if call.open:
                notice = notification("notifications/subscriptions/acknowledged", acknowledged)
                call.channel.send(notice)
                listener.send = call.channel.send
        return LATER

    def end(self, call: Call) -> None:
        """Close a stream from our side ("Graceful Closure", and basic/patterns/cancellation)."""
        with self._lock:
            if call.open:
                call.reply({"_meta": {META_SUBSCRIPTION: call.id}})
                call.channel.send(notification("notifications/cancelled", {"requestId": call.id}))

    def subscribe(self, call: Call) -> JsonObject:
        """The legacy resources/subscribe and resources/unsubscribe."""
        uri = member(call.params, "uri", str)
        if call.session.unavailable:
            raise call.session.unavailable
        wanted = call.method == "resources/subscribe" and self._may_see(call, uri)
        with self._lock:
            listener = self._listeners.setdefault(call.session, Listener())
            size = len(uri) + 100
            if wanted and uri not in listener.uris:
                self._charge(listener, size, len(listener.uris) + 1)
                listener.uris.add(uri)
            elif not wanted and uri in listener.uris:
                self._charge(listener, -size, 0)
                listener.uris.remove(uri)
        return {}

    def publish(self, kind: str, uri: str | None = None) -> None:
        """Announce that one resource has changed or, with no URI, the list of a kind."""
        with self._lock:
            listeners = list(self._listeners.items())
        for owner, listener in listeners:
            send = listener.send
            if send is None:
                continue
            if uri in listener.uris:
                params = {**listener.params, "uri": uri}
                send(notification("notifications/resources/updated", params))
            elif uri is None and kind in listener.kinds and getattr(owner, "ready", True):
                send(notification(f"notifications/{kind}/list_changed", listener.params))
