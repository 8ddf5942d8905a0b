"""One client, over a two-way channel that the host program provides."""

from __future__ import annotations

from ..wire.lines import Oversized
from .call import Channel
from .threads import log_exception

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

    from .engine import Engine


class Connection:
    """Give `receive` each message from the client, and call `close` when the client has gone."""

    def __init__(self, engine: Engine, send: Callable[[bytes], object], loop: Any) -> None:
        engine.runtime.open(loop)
        self._engine = engine
        self._send = send
        self._channel = Channel(self._finish)
        self._channel.variables, self._channel.loop = engine.runtime.variables(), loop
        self._open = [True]
        engine.subscriptions.attach(self._channel.session, self._finish)

    def receive(self, message: bytes) -> None:
        if len(message) > self._engine.server.max_message_size:
            self._finish(self._engine.refuse_oversized(Oversized(message)), None)
        elif self._open:
            self._engine.receive(message, self._channel, self._finish)

    def _finish(self, message: bytes | None, error: object = None) -> None:
        try:
            if message:
                self._send(message)
        except Exception as failure:  # One broken channel must cost other clients nothing.
            log_exception(failure)

    def close(self) -> None:
        if self._open and self._open.pop():
            self._engine.disconnect(self._channel)
            self._engine.runtime.close()
