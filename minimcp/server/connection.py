"""One client, over a two-way channel that the host program provides."""

from __future__ import annotations

import functools
import threading
from typing import TYPE_CHECKING, Callable

from ..base.log import log_fault
from .call import Channel, LiveSession
from .engine import Engine

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop


class Connection:
    """Give `receive` each message from the client, and call `close` when the client has gone."""

    def __init__(
        self, engine: Engine, send: Callable[[bytes], object], loop: AbstractEventLoop | None
    ) -> None:
        lifespan = engine.lifespan
        lifespan.enter(loop)
        self._engine = engine
        self._send = send
        self._session = LiveSession()
        channel = Channel(lifespan.scheduler, self._session, lifespan.variables(), self._write)
        channel.loop = loop
        self._accept = functools.partial(engine.accept, channel)
        self._closed = threading.Lock()
        engine.subscriptions.attach(self._session, self._write)

    def receive(self, message: bytes) -> None:
        if len(message) > self._engine.max_message_size:
            self._write(self._engine.refuse_oversized(message))
        elif not self._closed.locked():
            self._engine.receive(message, self._session, self._write, self._accept)

    def _write(self, message: bytes | None, error: BaseException | None = None) -> None:
        try:
            if message:
                self._send(message)
        except Exception as failure:  # One broken channel must cost other clients nothing.
            log_fault("A message could not be sent", failure)

    def close(self) -> None:
        if self._closed.acquire(blocking=False):
            self._engine.disconnect(self._session)
            self._engine.lifespan.leave()
