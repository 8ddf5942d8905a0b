"""The built-in HTTP server: one selector over every socket, so an idle one costs no thread."""

from __future__ import annotations

import os
import select
import selectors
import socket
import sys
import time

from .endpoint import Endpoint
from .httpconn import HTTPConnection
from .httpheads import RequestHeads, ResponseHeads
from .service import Service

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

    from .call import Call
    from .engine import Engine


class HTTPService(Service):
    def __init__(
        self,
        engine: Engine,
        *,
        host: str = "127.0.0.1",
        port: int = 8000,
        ssl_context: Any = None,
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
        self.closing = self._closed = False
        self.requests, self.responses = RequestHeads(), ResponseHeads()
        self._ready: list[tuple[Any, int]] = []
        self._posted: list[Callable[[], object]] = []
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        both = host == "::" and socket.has_dualstack_ipv6()
        self._listener = socket.create_server(
            (host, int(port)), family=family, backlog=1024, dualstack_ipv6=both
        )
        self.port: int = self._listener.getsockname()[1]
        name = {"0.0.0.0": "127.0.0.1", "": "127.0.0.1", "::": "::1"}.get(host, host)
        authority = f"[{name}]:{self.port}" if ":" in name else f"{name}:{self.port}"
        path = settings.get("sse_path") or self.endpoint.path
        self.url = f"{'https' if ssl_context else 'http'}://{authority}{path}"
        self._selector = selector = selectors.DefaultSelector()
        self._callbacks: dict[int, Callable[[], object]] = {}  # by descriptor
        self._poll: Any = lambda: [(key.fd, events) for key, events in selector.select()]
        if sys.platform == "linux":  # The same answer, without a loop in Python round it.
            self._poll = select.epoll.fromfd(os.dup(selector.fileno())).poll
        self._bell, self._ringer = socket.socketpair()
        for sock in (self._listener, self._bell, self._ringer):
            sock.setblocking(False)
        self.watch(self._bell, selectors.EVENT_READ, self._run_posted)
        self._listen()

    def prepare(self) -> None:
        self.variables = self.engine.runtime.variables()
        if self._foreground:
            print(f"{self.engine.server.name}: serving on {self.url}", file=sys.stderr, flush=True)

    def watch(self, sock: Any, events: int, callback: Callable[[], object]) -> None:
        """Set what a socket is watched for, if anything. The callback may come in vain."""
        if self._callbacks.pop(sock.fileno(), None):
            self._selector.unregister(sock)
        if events:
            self._selector.register(sock, events)
            self._callbacks[sock.fileno()] = callback

    def step(self) -> bool:
        while not self._ready:
            if self._closed:
                return False
            self._ready = self._poll()
        callback = self._callbacks.get(self._ready.pop()[0], int)
        try:
            callback()
        except Exception:  # The client must not be left waiting.
            if isinstance(owner := getattr(callback, "__self__", None), HTTPConnection):
                self.post(owner.close)
            raise
        return True

    def post(self, function: Callable[[], object]) -> None:
        """Have the reader call a function. It alone touches the selector, and closes sockets."""
        self._posted.append(function)
        self._ring()

    def _ring(self) -> None:
        try:
            self._ringer.send(b"!")
        except OSError:
            pass  # It is ringing already, or we have stopped.

    def _run_posted(self) -> None:
        """One at a time, since any of them may run a handler and lose the reading."""
        try:
            self._bell.recv(4096)
        except OSError:
            pass
        if self._posted:
            function = self._posted.pop(0)
            if self._posted:
                self._ring()
            function()

    def _listen(self) -> None:
        if not self.closing:
            self.watch(self._listener, selectors.EVENT_READ, self._accept)

    def _accept(self) -> None:
        for _ in range(64):
            sock = None
            try:
                if len(self.connections) < self.max_connections or self._evict():
                    sock = self._listener.accept()[0]
            except (BlockingIOError, ConnectionError):
                return
            except OSError:  # most likely, no descriptor is left
                if self.closing or self._evict():
                    return
            if sock is None:  # Every connection is busy. New ones wait in the backlog.
                self.watch(self._listener, 0, self._accept)
                self.engine.runtime.timers.set(self, 0.05, lambda: self.post(self._listen))
                return
            try:
                self.connections.add(HTTPConnection(self, sock))
            except OSError:
                sock.close()
            if len(self.connections) >= self.max_connections:
                return

    def _evict(self) -> bool:
        """Make room by closing the connection that has been idle, or dawdling, the longest."""
        patience = time.monotonic() + self.request_timeout - 0.5  # A new one gets its chance.
        idle = [c for c in self.connections if not c.exchange and c.deadline < patience]
        if idle:
            min(idle, key=lambda connection: connection.deadline).close()
        return bool(idle)

    def shed(self) -> None:
        """Bound the unsent output of all clients together, by dropping those that do not read."""
        behind = sorted((c for c in self.connections if c.unsent), key=lambda c: -c.deadline)
        stalled, total = time.monotonic() + self.request_timeout - 1, 0
        for connection in behind:
            if total > 8 * self.endpoint.max_body:
                if connection.deadline < stalled:
                    connection.close()
                else:
                    self.engine.runtime.timers.set(self.shed, 0.25, lambda: self.post(self.shed))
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
        exchanges = [connection.exchange for connection in list(self.connections)]
        return list({call for exchange in exchanges if exchange for call in exchange.calls()})

    def unanswered(self) -> int:
        serving = sum(connection.owes_reply() for connection in list(self.connections))
        return serving + len(self.calls()) + (not self.closing)

    def finish(self) -> None:
        self.endpoint.sessions.close()
        self.post(self._close_all)
        self._linger(lambda: not self._closed, lambda: 1)

    def _close_all(self) -> None:
        for connection in list(self.connections):
            connection.close()
        self._closed = True

    def release(self) -> None:
        self._closed = True
        for closable in (self._listener, self._ringer, self._bell, self._selector):
            closable.close()
        self._poll = None
