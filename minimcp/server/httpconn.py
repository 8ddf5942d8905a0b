"""One connection to the built-in server: HTTP/1.1 requests in, responses out (RFC 9112)."""

from __future__ import annotations

import _thread
import selectors
import socket
import time

from ..wire.http1 import CHUNKED, MAX_HEAD_SIZE, ChunkDecoder
from .exchange import Exchange, Refusal
from .httpheads import NO_HEAD, RequestHead

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .exchange import HeaderList
    from .httpd import HTTPService


def _would_block(error: OSError) -> bool:
    return isinstance(error, BlockingIOError) or type(error).__name__.startswith("SSLWant")


class HTTPConnection:
    """Only the reader reads. Any thread may write, under the lock."""

    def __init__(self, service: HTTPService, sock: Any) -> None:
        sock.setblocking(False)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if context := service.ssl_context:  # The first read shakes hands.
            sock = context.wrap_socket(sock, server_side=True, do_handshake_on_connect=False)
        self._service = service
        self._sock = sock
        self.exchange: Exchange | None = None  # the request being served, until it is answered
        self._head: RequestHead | None = None  # of a request whose body is still arriving
        self._served = NO_HEAD  # of the request being served
        self._chunks: ChunkDecoder | None = None
        self._scanned = self._held = self._events = 0
        self._last = self._complete = self._lingering = self._closed = False
        self._input, self._body, self.unsent = bytearray(), bytearray(), bytearray()
        self._lock = _thread.allocate_lock()
        self.deadline = time.monotonic() + service.request_timeout
        self._watch()
        self._check_deadline()

    def close_if_idle(self) -> None:
        with self._lock:
            idle = not (self.exchange or self._head or self._input or self._lingering)
        if idle:
            self.close()

    def owes_reply(self) -> bool:
        """Once the idle connections are closed, each that remains is on its last request."""
        exchange = self.exchange
        return not (self._lingering or exchange and exchange.standing)

    def _watch(self) -> None:
        """Reading goes on during a request, to notice a disconnect, but holds little."""
        full = self.exchange and len(self._input) > MAX_HEAD_SIZE
        events = (0 if full else selectors.EVENT_READ) | (
            len(self.unsent) and selectors.EVENT_WRITE
        )
        events = 0 if self._closed else events
        if events != self._events:
            self._service.watch(self._sock, events, self._on_events)
            self._events = events

    def _check_deadline(self) -> None:
        service, left = self._service, self.deadline - time.monotonic()
        if self.exchange and not self.unsent:
            left = service.request_timeout  # The time is the handler's, not the client's.
        if left <= 0:
            self.close()
        elif not self._closed:
            service.engine.runtime.timers.set(
                self, left, lambda: service.post(self._check_deadline)
            )

    def close(self) -> None:
        with self._lock:
            exchange, self.exchange, self._closed = self.exchange, None, True
            self._watch()
            self._sock.close()
        self._hold(0)
        self._service.connections.discard(self)
        self._service.engine.runtime.timers.cancel(self)
        if exchange:
            exchange.disconnect()

    def _on_events(self) -> None:
        try:
            with self._lock:
                if self.unsent:
                    self._send(self.unsent)
                    self._watch()
                data = self._sock.recv(65536) if self._events & selectors.EVENT_READ else None
        except OSError as error:
            data = None if _would_block(error) else b""
        if data and not self._lingering:
            self._advance(data)
        elif data == b"":
            self.close()

    def _resume(self) -> None:
        self._watch()
        if not self._closed and not self._lingering:
            self._advance(b"")

    def _advance(self, data: bytes) -> None:
        """Take in more input, and serve the next request if all of it is here."""
        service, buffer, head, body = self._service, self._input, self._head, None
        begins = not buffer and not head
        buffer += data
        if self.exchange:
            return self._watch()
        try:
            if head is None:
                end = buffer.find(b"\r\n\r\n", self._scanned, MAX_HEAD_SIZE)
                if end >= 0:
                    head = service.requests[bytes(buffer[:end])]
                    del buffer[: end + 4]
                    self._scanned = 0
                else:
                    self._await_head()
            body = self._read_body(head) if head else None
        except (ValueError, Refusal) as error:
            self._served, self._head = NO_HEAD, None
            self._hold(0)
            self.exchange = exchange = Exchange(service.endpoint, {}, self._output)
            return exchange.fail(error if isinstance(error, Refusal) else Refusal(400, str(error)))
        if head and body is not None:
            self._served, self._head = head, None
            self.exchange = exchange = Exchange(service.endpoint, head.headers, self._output)
            exchange.data, exchange.reader, exchange.query = body, service.reader, head.query
            exchange.variables = service.variables
            service.endpoint.serve(exchange, head.method, head.path, head)  # last: see Reader
        elif begins:
            self.deadline = time.monotonic() + service.request_timeout

    def _await_head(self) -> None:
        if len(self._input) >= MAX_HEAD_SIZE:
            raise Refusal(431, f"The request's head is over {MAX_HEAD_SIZE} bytes")
        if self._input.startswith(b"\x16"):
            raise ValueError("this port speaks plain HTTP, not TLS")
        if self._input.find(b"\n\n", self._scanned) >= 0:
            raise ValueError("lines must end with CRLF")
        self._scanned = max(len(self._input) - 3, 0)

    def _read_body(self, head: RequestHead) -> bytes | None:
        source, length, endpoint = self._input, head.length, self._service.endpoint
        if length == CHUNKED:
            self._chunks = chunks = self._chunks or ChunkDecoder()
            source = self._body
            source += chunks.take(self._input)
            length = len(source) + (not chunks.done)
        if length > endpoint.max_body:
            raise endpoint.too_large()
        if len(source) >= length:
            body = bytes(source[:length] if len(source) > length else source)
            del source[:length]
            self._chunks = None
            if self._held:
                self._hold(0)
            return body
        if self._head is None and "expect" in head.headers and not head.old:
            with self._lock:
                self._send(b"HTTP/1.1 100 Continue\r\n\r\n")
        self._head = head
        self._hold(len(source))
        if self._service.buffered > 8 * endpoint.max_body:
            raise Refusal(503, "Too many large requests are arriving; try again later")
        return None

    def _hold(self, size: int) -> None:
        """Count a partial body. Each 64 KiB that arrives buys the sender more time."""
        if size >> 16 > self._held >> 16:
            self.deadline = time.monotonic() + self._service.request_timeout
        self._service.buffered += size - self._held
        self._held = size

    def _output(self, status: int, headers: HeaderList, body: bytes, more: bool) -> bool:
        service, request = self._service, self._served
        if (more or not status) and not request.old:
            body = b"%x\r\n%b\r\n" % (len(body), body) if body else b""
            body += b"" if more else b"0\r\n\r\n"
        if status:
            self._last = request.last or service.closing
            head = service.responses[status, headers, self._last, int(time.time())]
            if more:
                head += b"" if request.old else b"Transfer-Encoding: chunked\r\n"
            elif status != 204:
                head += b"Content-Length: %d\r\n" % len(body)
            body = b"".join((head, b"\r\n", b"" if request.method == "HEAD" else body))
        with self._lock:
            if self._closed or len(self.unsent) > service.endpoint.max_body:
                service.post(self.close)
                return False
            self._complete = not more
            if self.unsent:
                if len(self.unsent) >> 20 != len(self.unsent) + len(body) >> 20:  # each MiB
                    service.post(service.shed)
                self.unsent += body
            else:
                self._send(body)
        return True

    def _send(self, data: bytes | bytearray) -> None:
        """Send what the socket takes now, and leave the rest to the reader."""
        service = self._service
        try:
            sent = self._sock.send(data) if data else 0
        except OSError as error:
            sent = 0
            if not _would_block(error):
                service.post(self.close)
        if sent or not self.unsent:
            self.deadline = time.monotonic() + service.request_timeout
        if data is self.unsent:
            del self.unsent[:sent]
        elif sent < len(data):
            self.unsent += memoryview(data)[sent:]
            service.post(self._watch)
            service.post(service.shed)
        if self._complete and not self.unsent:
            self._complete, self._last = False, self._last or service.closing
            if self._last:
                # Closing with input unread would reset the connection and lose the response (9.6).
                self._lingering, self.deadline = True, time.monotonic() + 2
                service.post(self._linger)
            self.exchange = None
            if self._input and not self._last:
                service.post(self._resume)

    def _linger(self) -> None:
        self._input.clear()
        try:
            self._sock.shutdown(socket.SHUT_WR)
        except OSError:
            return self.close()
        self._watch()
        self._check_deadline()
