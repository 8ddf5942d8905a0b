"""One connection to the built-in server: HTTP/1.1 requests in, responses out (RFC 9112)."""

from __future__ import annotations

import _thread
import selectors
import socket
import time

from ..wire.http1 import CHUNKED, MAX_HEAD_SIZE, ChunkDecoder, HeadParser, body_length, is_token
from .exchange import STATUS_LINES, Exchange, Refusal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .exchange import HeaderList
    from .httpd import HTTPService


def _would_block(error: OSError) -> bool:
    return isinstance(error, BlockingIOError) or type(error).__name__.startswith("SSLWant")


def _http_date(seconds: int) -> str:
    day, month, number, clock, year = time.asctime(time.gmtime(seconds)).split()  # in no locale
    return f"{day}, {number:0>2} {month} {year} {clock} GMT"


class HTTPConnection:
    """Only the reader reads. Any thread may write, under the lock."""

    exchange: Exchange | None = None  # the request being served, until its response is sent
    _request: tuple[str, str, dict[str, str], int] | None = None  # a head that awaits its body
    _chunks: ChunkDecoder | None = None
    _scanned = _held = _events = 0
    _old = _last = _headless = _complete = _lingering = _closed = False

    def __init__(self, service: HTTPService, sock: Any) -> None:
        sock.setblocking(False)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if context := service.ssl_context:  # The first read shakes hands.
            sock = context.wrap_socket(sock, server_side=True, do_handshake_on_connect=False)
        self._service = service
        self._sock = sock
        self._parser = HeadParser()
        self._input, self._body, self._unsent = bytearray(), bytearray(), bytearray()
        self._lock = _thread.allocate_lock()
        self.deadline = time.monotonic() + service.request_timeout
        self._watch()
        self._check_deadline()

    def owes_reply(self) -> bool:
        exchange = self.exchange
        return not exchange.standing if exchange else bool(self._request or self._input)

    def _watch(self) -> None:
        """Reading goes on during a request, to notice a disconnect, but holds little."""
        full = self.exchange and len(self._input) > MAX_HEAD_SIZE
        events = (0 if full else selectors.EVENT_READ) | (
            len(self._unsent) and selectors.EVENT_WRITE
        )
        events = 0 if self._closed else events
        if events != self._events:
            if self._events:
                self._service.selector.unregister(self._sock)
            if events:
                self._service.selector.register(self._sock, events, self._on_events)
            self._events = events

    def _check_deadline(self) -> None:
        service, left = self._service, self.deadline - time.monotonic()
        if self.exchange and not self._unsent:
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

    def _on_events(self, events: int) -> None:
        try:
            with self._lock:
                if self._unsent:
                    del self._unsent[: self._send(self._unsent)]
                    self._after_send()
                    self._watch()
                data = self._sock.recv(65536) if events & selectors.EVENT_READ else None
        except OSError as error:
            data = None if _would_block(error) else b""
        if data == b"":
            self.close()
        elif data and not self._lingering:
            if not self._input and not self._request and not self.exchange:
                self.deadline = time.monotonic() + self._service.request_timeout
            self._input += data
            self._advance()

    def _resume(self) -> None:
        self._watch()
        if not self._closed and not self._lingering:
            self._advance()

    def _advance(self) -> None:
        """Serve the next request, if all of it is here."""
        if self.exchange:
            return self._watch()
        service = self._service
        try:
            request = self._request = self._request or self._read_head()
            body = self._read_body(request[3]) if request else None
        except (ValueError, Refusal) as error:
            self._last, self._request = True, None
            self._hold(0)
            self.exchange = exchange = Exchange(service.endpoint, {}, self._output)
            return exchange.fail(error if isinstance(error, Refusal) else Refusal(400, str(error)))
        if request and body is not None:
            method, target, headers, _ = request
            self._request = None
            self.exchange = exchange = Exchange(service.endpoint, headers, self._output)
            exchange.data, exchange.reader = body, service.reader
            path, _, exchange.query = target.partition("?")
            service.endpoint.serve(exchange, method, path)  # last, as the reading may move on

    def _read_head(self) -> tuple[str, str, dict[str, str], int] | None:
        data = self._input
        end = data.find(b"\r\n\r\n", self._scanned, MAX_HEAD_SIZE)
        if end < 0:
            if len(data) >= MAX_HEAD_SIZE:
                raise Refusal(431, f"The request's head is over {MAX_HEAD_SIZE} bytes")
            if data.find(b"\n\n", self._scanned) >= 0:
                raise ValueError("lines must end with CRLF")
            self._scanned = max(len(data) - 3, 0)
            return None
        self._scanned, self._headless = 0, False
        line, headers = self._parser.parse(data[2 if data[0] == 13 and data[1] == 10 else 0 : end])
        del data[: end + 4]
        parts = line.split(" ")
        if len(parts) != 3 or parts[2] not in ("HTTP/1.1", "HTTP/1.0"):
            raise ValueError("the request line must be METHOD /path HTTP/1.1")
        method, target, version = parts
        if not (is_token(method) and target and target.isascii() and target.isprintable()):
            raise ValueError("the request line has an illegal character")
        self._old, self._headless = version == "HTTP/1.0", method == "HEAD"
        self._last = self._old or "close" in headers.get("connection", "").lower()
        length = body_length(headers) or 0
        if "," in headers.get("host", "" if self._old else ",") or self._old and length == CHUNKED:
            raise ValueError("HTTP/1.1 needs one Host header, and HTTP/1.0 has no chunks")
        if length > self._service.endpoint.max_body:
            raise self._service.endpoint.too_large()
        if "expect" in headers and length and not data and not self._old:
            with self._lock:
                self._write(b"HTTP/1.1 100 Continue\r\n\r\n")
        return method, target, headers, length

    def _read_body(self, length: int) -> bytes | None:
        source = self._input
        if length == CHUNKED:
            self._chunks = chunks = self._chunks or ChunkDecoder()
            source = self._body
            source += chunks.take(self._input)
            if len(source) > self._service.endpoint.max_body:
                raise self._service.endpoint.too_large()
            length = len(source) + (not chunks.done)
        if len(source) < length:
            self._hold(len(source))
            if self._service.buffered > 8 * self._service.endpoint.max_body:
                raise Refusal(503, "Too many large requests are arriving; try again later")
            return None
        body = bytes(source[:length] if len(source) > length else source)
        del source[:length]
        self._chunks = None
        if self._held:
            self._hold(0)
        return body

    def _hold(self, size: int) -> None:
        """Count a partial body. Each 64 KiB that arrives buys the sender more time."""
        if size >> 16 > self._held >> 16:
            self.deadline = time.monotonic() + self._service.request_timeout
        self._service.buffered += size - self._held
        self._held = size

    def _output(self, status: int, headers: HeaderList, body: bytes, more: bool) -> bool:
        service = self._service
        if status:
            self._last = self._last or service.closing
            framing = b"Connection: close\r\n" if self._last else b""
            if more and not self._old:
                framing += b"Transfer-Encoding: chunked\r\n"
            elif not more and status != 204:
                framing += b"Content-Length: %d\r\n" % len(body)
        if (more or not status) and not self._old:
            body = b"%x\r\n%b\r\n" % (len(body), body) if body else b""
            body += b"" if more else b"0\r\n\r\n"
        if status:
            body = b"%b%b\r\n%b" % (
                self._head(status, headers),
                framing,
                b"" if self._headless else body,
            )
        with self._lock:
            if self._closed or len(self._unsent) > service.endpoint.max_body:
                service.post(self.close)
                return False
            self._complete = not more
            self._write(body)
        return True

    def _head(self, status: int, headers: HeaderList) -> bytes:
        service, second = self._service, int(time.time())
        if second != service.second:
            service.second, service.heads = second, {}
        head = service.heads.get((status, headers))
        if head is None:
            fields = "".join(f"{name}: {value}\r\n" for name, value in headers)
            text = f"HTTP/1.1 {STATUS_LINES[status]}\r\nDate: {_http_date(second)}\r\n{fields}"
            head = service.heads[status, headers] = text.encode("latin-1", "replace")
        return head

    def _write(self, data: bytes) -> None:
        """Send what the socket takes now, and leave the rest to the reader."""
        if self._unsent:
            self._unsent += data
        elif (sent := self._send(data)) < len(data):
            self._unsent += memoryview(data)[sent:]
            self.deadline = time.monotonic() + self._service.request_timeout
            self._service.post(self._watch)
        else:
            self._after_send()

    def _send(self, data: bytes | bytearray) -> int:
        try:
            sent: int = self._sock.send(data) if data else 0
        except OSError as error:
            if not _would_block(error):
                self._service.post(self.close)
            return 0
        self.deadline = time.monotonic() + self._service.request_timeout
        return sent

    def _after_send(self) -> None:
        if self._unsent or not self._complete:
            return
        self._complete = False
        if self._last:
            # Closing with input unread would reset the connection, and lose the response (9.6).
            self._lingering, self.deadline = True, time.monotonic() + 2
            self._service.post(self._linger)
        self.exchange = None
        if self._input and not self._last:
            self._service.post(self._resume)

    def _linger(self) -> None:
        self._input.clear()
        try:
            self._sock.shutdown(socket.SHUT_WR)
        except OSError:
            return self.close()
        self._watch()
        self._check_deadline()
