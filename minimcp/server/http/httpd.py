"""The built-in HTTP server: one selector over every socket, so an idle one costs no thread."""

from __future__ import annotations

import contextlib
import selectors
import socket
import sys
import time
from typing import TYPE_CHECKING, Any, Callable

from ...mini.stdio import Turn
from ..call import Call
from ..engine import Engine
from ..service import Service
from .connection import HTTPConnection
from .endpoint import Endpoint
from .heads import RequestHeads, ResponseHeads

if TYPE_CHECKING:
    from ssl import SSLContext


class HTTPService(Service):
    def __init__(
        self,
        engine: Engine,
        *,
        host: str = "127.0.0.1",
        port: int = 8000,
        ssl_context: SSLContext | None = None,
        max_connections: int = 500 if sys.platform == "win32" else 4096,  # select() takes 512
        request_timeout: float = 75,
        shutdown_timeout: float = 30,
        **settings: Any,
    ) -> None:
        super().__init__(engine, shutdown_timeout)
        self.endpoint = Endpoint(engine, host=host, **settings)
        self.ssl_context = ssl_context
        self.max_connections = max_connections
        self.request_timeout = request_timeout
        self.connections: set[HTTPConnection] = set()
        self.buffered = 0  # bytes of request bodies that are still arriving
        self.closing = False
        self._closed = False
        self.requests = RequestHeads()
        self.responses = ResponseHeads()
        self._ready: list[tuple[selectors.SelectorKey, int]] = []
        self._posted: list[Callable[[], object]] = []
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        both = host == "::" and socket.has_dualstack_ipv6()
        self._listener = socket.create_server(
            (host, int(port)), family=family, backlog=1024, dualstack_ipv6=both
        )
        self.port: int = self._listener.getsockname()[1]
        name = {"0.0.0.0": "127.0.0.1", "": "127.0.0.1", "::": "::1"}.get(host, host)
        if ":" in name:
            name = f"[{name}]"
        scheme = "https" if ssl_context else "http"
        path = settings.get("sse_path") or self.endpoint.path
        self.url = f"{scheme}://{name}:{self.port}{path}"
        self._selector = selectors.DefaultSelector()
        self._bell, self._ringer = socket.socketpair()
        for sock in (self._listener, self._bell, self._ringer):
            sock.setblocking(False)
        self.watch(self._bell, selectors.EVENT_READ, self._run_posted)
        self._listen()

    def prepare(self) -> None:
        self.variables = self.engine.lifespan.variables()
        if self.foreground:
            name = self.engine.info["name"]
            print(f"{name}: serving on {self.url}", file=sys.stderr, flush=True)

    def watch(self, sock: socket.socket, events: int, callback: Callable[[], object]) -> None:
        """Set what a socket is watched for, if anything. The callback may come in vain."""
        with contextlib.suppress(KeyError):
            self._selector.unregister(sock.fileno())
        if events:
            self._selector.register(sock, events, callback)

    def read(self, turn: Turn) -> None:
        while not (turn.over or self._closed):
            if not self._ready:
                self._ready = self._selector.select()
                continue
            key, _ = self._ready.pop()
            try:
                key.data()
            except Exception:  # The client must not be left waiting.
                if isinstance(key.data.__self__, HTTPConnection):
                    self.post(key.data.__self__.close)
                raise

    def post(self, function: Callable[[], object]) -> None:
        """Have the reader call a function. It alone touches the selector, and closes sockets."""
        self._posted.append(function)
        self._ring()

    def post_later(self, key: object, delay: float, function: Callable[[], object]) -> None:
        self.scheduler.timers.set(key, delay, lambda: self.post(function))

    def _ring(self) -> None:
        with contextlib.suppress(OSError):  # It is ringing already, or we have stopped.
            self._ringer.send(b"!")

    def _run_posted(self) -> None:
        """One at a time, since any of them may run a handler and lose the reading."""
        with contextlib.suppress(OSError):
            self._bell.recv(4096)
        if self._posted:
            function = self._posted.pop(0)
            if self._posted:
                self._ring()
            function()

    def _listen(self) -> None:
        if not self.closing:
            self.watch(self._listener, selectors.EVENT_READ, self._accept)

    def _accept(self) -> None:
        for _ in range(0 if self.closing else 64):
            sock = None
            try:
                if len(self.connections) < self.max_connections or self._evict():
                    sock = self._listener.accept()[0]
            except (BlockingIOError, ConnectionError):
                return
            except OSError:  # most likely, no descriptor is left
                if self._evict():
                    return
            if sock is None:  # Every connection is busy. New ones wait in the backlog.
                self.watch(self._listener, 0, self._accept)
                self.post_later(self, 0.05, self._listen)
                return
            try:
                self.connections.add(HTTPConnection(self, sock))
            except OSError:
                sock.close()
            if len(self.connections) >= self.max_connections:
                return

    def _evict(self) -> bool:
        """Make room by closing the connection that has been idle, or dawdling, the longest.
        If there is none, a stream that only listens goes: its client can open it again."""
        patience = time.monotonic() + self.request_timeout - 0.5  # A new one gets its chance.
        old = [connection for connection in self.connections if connection.deadline < patience]
        idle = [connection for connection in old if not connection.exchange]
        if not idle:
            idle = [connection for connection in old if connection.only_listens()]
        if idle:
            min(idle, key=_deadline_of).close()
        return bool(idle)

    def shed(self) -> None:
        """Bound the unsent output of all clients together, by dropping those that do not read."""
        behind = [connection for connection in self.connections if connection.unsent]
        stalled = time.monotonic() + self.request_timeout - 1
        total = 0
        for connection in sorted(behind, key=_deadline_of, reverse=True):
            if total > 8 * self.endpoint.max_body:
                if connection.deadline < stalled:
                    connection.close()
                else:
                    self.post_later(self.shed, 0.25, self.shed)
            total += len(connection.unsent)

    def quiesce(self) -> None:
        def stop_listening() -> None:
            self.closing = True
            self.watch(self._listener, 0, self._accept)
            self._listener.close()
            for connection in list(self.connections):
                connection.close_if_idle()

        self.post(stop_listening)

    def calls(self) -> list[Call]:
        calls = set()
        for connection in list(self.connections):
            if exchange := connection.exchange:
                calls |= exchange.session.calls
        return list(calls)

    def unanswered(self) -> int:
        serving = sum(connection.owes_reply() for connection in list(self.connections))
        return serving + len(self.calls()) + (not self.closing)

    def after_drain(self) -> None:
        self.endpoint.sessions.close()
        self.post(self._close_all)
        self.linger(lambda: not self._closed, lambda: 1)

    def _close_all(self) -> None:
        for connection in list(self.connections):
            connection.close()
        self._closed = True

    def release(self) -> None:
        self._closed = True
        for closable in (self._listener, self._ringer, self._bell, self._selector):
            closable.close()


def _deadline_of(connection: HTTPConnection) -> float:
    return connection.deadline
