"""MCPServer on the standard streams (basic/transports/stdio)."""

from __future__ import annotations

import functools

from ..mini.process import unbuffer_prints
from ..mini.stdio import Stdio, Turn
from .call import Call, Channel, LiveSession
from .engine import Engine
from .service import Service, apart


class StdioService(Service):
    sigterm_patience = 1.0  # Hosts send SIGKILL 2 s later.

    def __init__(self, engine: Engine, shutdown_timeout: float) -> None:
        super().__init__(engine, shutdown_timeout)
        self._session = LiveSession()
        self._turn = Turn()
        self._stdio = Stdio(engine, self._session, self._client_gone)

    def prepare(self) -> None:
        variables = self.engine.lifespan.variables()
        channel = Channel(self.scheduler, self._session, variables, self._stdio.write)
        channel.mode = "pipe"
        self._accept = functools.partial(self.engine.accept, channel)
        self.engine.subscriptions.attach(self._session, self._stdio.write)

    def read(self, turn: Turn) -> None:
        self._turn = turn
        self._stdio.read(turn, self._accept)
        turn.has_line = False
        if not turn.over:
            self._stdio.input.close()
            self.drain()  # here, which spares a thread that there may be no memory for

    def _client_gone(self) -> None:
        apart(lambda: self.engine.disconnect(self._session))
        self.ask_to_stop()

    def quiesce(self) -> None:
        self._stdio.closed = True

    def calls(self) -> list[Call]:
        return list(self._session.calls)

    def unanswered(self) -> int:
        return int(self._turn.has_line) + len(self._session.calls)

    def release(self) -> None:
        self.engine.subscriptions.forget(self._session)
        if self.stuck or not self._stdio.writing.acquire(timeout=0.05):
            unbuffer_prints()
            return
        try:
            self._stdio.streams.give_back()
        finally:
            self._stdio.writing.release()
