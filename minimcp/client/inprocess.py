"""The links to a server object in this process."""

from __future__ import annotations

import threading
from typing import Protocol

from .errors import ended_error
from .link import ClientCall, Link, LinkOwner
from .waiting import Waiter


class ServerConnection(Protocol):
    """What a server's `connect` gives."""

    def receive(self, message: bytes) -> None:
        """Take one message from the client."""

    def close(self) -> None:
        """The client has gone."""


class InProcessLink(Link):
    """To a server with `connect`. Its async handlers run on an AsyncClient's own loop."""

    _connection: ServerConnection
    _is_open = False
    _closed = False

    def __init__(self, owner: LinkOwner) -> None:
        self._owner = owner
        self._loop = owner.threads.running_loop()
        self._lock = threading.Lock()  # A task that is cancelled closes while `_connect` goes on.

    async def open(self, waiter: Waiter) -> None:
        await waiter.offload(self._connect)  # It blocks until the loop has entered the lifespan.

    def _connect(self) -> None:
        loops = [self._loop] if self._loop else []
        with self._lock:
            if not self._closed:
                self._connection = self._owner.settings.target.connect(self._owner.receive, *loops)
                self._is_open = True

    def post(self, data: bytes, call: ClientCall | None = None) -> None:
        if not self._loop:
            self._connection.receive(data)
        elif self._loop.is_running():
            self._loop.call_soon_threadsafe(self._connection.receive, data)
        elif call:  # The client has moved to another loop, and must connect anew.
            call.refused = True
            self._owner.retire()
            raise ended_error()

    def close(self) -> None:
        with self._lock:
            self._closed = True
        if self._is_open:
            self._connection.close()


class HandleOnlyLink(Link):
    """To a server with only `handle`, which takes one call at a time on the caller's thread."""

    def __init__(self, owner: LinkOwner) -> None:
        self._owner = owner
        self._lock = threading.RLock()

    def post(self, data: bytes, call: ClientCall | None = None) -> None:
        with self._lock:
            reply = self._owner.settings.target.handle(data)
        if reply:
            self._owner.receive(reply)
