"""One connection to the built-in server: HTTP/1.1 requests in, responses out (RFC 9112)."""

from __future__ import annotations

import selectors
import socket
import threading
import time
from typing import TYPE_CHECKING

from ...wire.http1 import CHUNKED, MAX_HEAD_SIZE, ChunkDecoder
from ...wire.raw import EDGE
from .exchange import Exchange
from .heads import NO_HEAD, RequestHead
from .response import HeaderList, Refusal

if TYPE_CHECKING:
    from .httpd import HTTPService


def _would_block(error: OSError) -> bool:
    return isinstance(error, BlockingIOError) or type(error).__name__.startswith("SSLWant")


class HTTPConnection:
    """Only the reader reads. Any thread may write, under the lock."""

    def __init__(self, service: HTTPService, sock: socket.socket) -> None:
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
        self._input = bytearray()
        self._scanned = 0  # how much of the input is known not to end a head
        self._body = bytearray()  # what has been decoded of a chunked one
        self._held = 0  # bytes of a body that is still arriving
        self.unsent = bytearray()
        self._events = 0  # what the socket is watched for
        self._last = False  # No request will be read after this one.
        self._complete = False  # All of the response is sent, or in `unsent`.
        self._lingering = False
        self._closed = False
        self._lock = threading.Lock()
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
        return not (self._lingering or exchange and exchange.detach)

    def only_listens(self) -> bool:
        exchange = self.exchange
        return exchange is not None and exchange.only_listens

    def _watch(self) -> None:
        """Reading goes on during a request, to notice a disconnect, but holds little."""
        events = 0
        if not self._closed:
            if not (self.exchange and len(self._input) > MAX_HEAD_SIZE):
                events |= selectors.EVENT_READ
            if self.unsent:
                events |= selectors.EVENT_WRITE
        if events != self._events:
            self._service.watch(self._sock, events, self._on_events)
            self._events = events

    def _check_deadline(self) -> None:
        service = self._service
        left = self.deadline - time.monotonic()
        if self.exchange and not self.unsent:
            left = service.request_timeout  # The time is the handler's, not the client's.
        if left <= 0:
            self.close()
        elif not self._closed:
            service.post_later(self, left, self._check_deadline)

    def close(self) -> None:
        with self._lock:
            exchange = self.exchange
            self.exchange = None
            self._closed = True
            self._watch()
            self._sock.close()
        self._hold(0)
        self._service.connections.discard(self)
        self._service.scheduler.timers.cancel(self)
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
        if not (self._input or self._head or self.exchange):
            self.deadline = time.monotonic() + self._service.request_timeout
        self._input += data
        if self.exchange:
            self._watch()
            return
        try:
            head = self._head or self._read_head()
            body = self._read_body(head) if head else None
        except ValueError as error:
            self._refuse(Refusal(400, str(error)))
        except Refusal as refusal:
            self._refuse(refusal)
        else:
            if head and body is not None:
                exchange = self._begin(head, body)
                # This may run a job, so it comes last.
                route = self._service.endpoint.serve(exchange, head.method, head.path, head.route)
                head.route = route

    def _begin(self, head: RequestHead, body: bytes) -> Exchange:
        service = self._service
        self._served = head
        self._head = None
        self._chunks = None
        if self._held:
            self._hold(0)
        exchange = service.endpoint.new_exchange(service.variables, head.headers, self._output)
        exchange.mode = "sockets"
        exchange.data = body
        exchange.query = head.query
        self.exchange = exchange
        return exchange

    def _refuse(self, refusal: Refusal) -> None:
        start = self._body or self._input  # It may hold the request's id.
        exchange = self._begin(NO_HEAD, bytes(start[:EDGE]))
        exchange.whole = False
        exchange.fail(refusal)

    def _read_head(self) -> RequestHead | None:
        end = self._input.find(b"\r\n\r\n", self._scanned, MAX_HEAD_SIZE)
        if end >= 0:
            head = self._service.requests[bytes(self._input[:end])]
            del self._input[: end + 4]
            self._scanned = 0
            return head
        if len(self._input) >= MAX_HEAD_SIZE:
            raise Refusal(431, f"The request's head is over {MAX_HEAD_SIZE} bytes")
        if self._input.startswith(b"\x16"):
            raise ValueError("this port speaks plain HTTP, not TLS")
        if self._input.find(b"\n\n", self._scanned) >= 0:
            raise ValueError("lines must end with CRLF")
        self._scanned = max(len(self._input) - 3, 0)
        return None

    def _read_body(self, head: RequestHead) -> bytes | None:
        endpoint = self._service.endpoint
        source = self._input
        length = head.length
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
        service = self._service
        request = self._served
        if (more or not status) and not request.old:
            if body:
                body = b"%x\r\n%b\r\n" % (len(body), body)
            if not more:
                body += b"0\r\n\r\n"
        if status:
            self._last = request.last or service.closing
            head = service.responses[status, headers, self._last, int(time.time())]
            if more and not request.old:
                head += b"Transfer-Encoding: chunked\r\n"
            elif not more and status != 204:
                head += b"Content-Length: %d\r\n" % len(body)
            if request.method == "HEAD":
                body = b""
            body = b"".join((head, b"\r\n", body))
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
            self._complete = False
            if self._last or service.closing:
                # Closing with input unread would reset the connection and lose the response (9.6).
                self._lingering = True
                self.deadline = time.monotonic() + 2
                service.post(self._linger)
            self._served = NO_HEAD  # It may hold a credential.
            self.exchange = None
            if self._input and not self._lingering:
                service.post(self._resume)

    def _linger(self) -> None:
        self._input.clear()
        try:
            self._sock.shutdown(socket.SHUT_WR)
        except OSError:
            self.close()
            return
        self._watch()
        self._check_deadline()
