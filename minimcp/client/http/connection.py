"""One HTTP/1.1 connection from the client's side: dialling, TLS, and reading a response."""

from __future__ import annotations

import contextlib
import socket
import time
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Callable

from ...base.codes import BAD_REPLY, CONNECTION_FAILED, REQUEST_TIMEOUT
from ...core.jsonrpc import MCPError
from ...wire.codec import MAX_MESSAGE_SIZE
from ...wire.http1 import CHUNKED, MAX_HEAD_SIZE, ChunkDecoder, HeadParser, body_length
from ..threads import ClientThreads, run_blocking
from ..waiting import Waiter
from .address import WebAddress, header_lines

if TYPE_CHECKING:
    from ssl import SSLContext

# Node and uvicorn drop a connection after 5 idle seconds. A call sent at that moment would be
# lost, and could not safely be sent again.
REUSE_WITHIN = 4.0


class WebConnection:
    """Carries one request at a time. After `ask`, `status` and `headers` are the response's."""

    status: int
    headers: dict[str, str]
    idle_since: float
    keep_alive = False
    left: int | None = 0  # of the body; None if it lasts until the connection closes
    _chunks: ChunkDecoder | None = None
    _would_block: tuple[type[OSError], ...] = (BlockingIOError,)
    _prefix = ""  # A proxy that is no tunnel wants the whole URL,
    _proxy_lines = ""  # and its login, on every request.

    def __init__(
        self,
        address: WebAddress,
        waiter: Waiter,
        context: SSLContext | None,
        check: Callable[[str], object] | None = None,
    ) -> None:
        """Connect, through the proxy if there is one. This blocks."""
        self.address = address
        self.context = context
        self._buffer = bytearray()
        self._heads = HeadParser()
        proxy = address.proxy()
        try:
            if proxy:
                _check_behind_proxy(address, check)
                self._dial(proxy, waiter)
                self._use_proxy(proxy, waiter)
            else:
                self._dial(address, waiter, check)
            if address.tls:
                self._start_tls(waiter)
            self._socket.setblocking(False)
        except BaseException as error:
            self.close()
            if not isinstance(error, (OSError, ValueError)):
                raise
            message = f"Cannot connect to {address.site}"
            if proxy:
                message += f" through the proxy {proxy.site}"
            code = CONNECTION_FAILED
            if isinstance(error, socket.timeout):
                code = REQUEST_TIMEOUT
            raise MCPError(code, f"{message}: {error}") from error

    def _dial(
        self,
        address: WebAddress,
        waiter: Waiter,
        check: Callable[[str], object] | None = None,
    ) -> None:
        found = _resolve(address)
        while True:
            # An address that never answers must leave time for the others.
            seconds = waiter.remaining() / len(found)
            family, kind, _, _, place = found.pop(0)
            if check:
                check(place[0])
            try:
                self._socket = socket.socket(family, kind)
                self._socket.settimeout(seconds)
                self._socket.connect(place)
                self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                return
            except OSError:
                self.close()
                if not found:
                    raise

    def _use_proxy(self, proxy: WebAddress, waiter: Waiter) -> None:
        login = header_lines({"Proxy-Authorization": proxy.basic or None})
        if not self.address.tls:
            self._prefix = self.address.site
            self._proxy_lines = login
            return
        place = self.address.place
        head = f"CONNECT {place} HTTP/1.1\r\nHost: {place}\r\n{login}\r\n"
        self._socket.sendall(head.encode())
        here = Waiter("The proxy", waiter.remaining(), waiter.threads)  # on this thread
        run_blocking(self._read_head(here))
        if self.status != 200:
            raise OSError(f"it answered {self.status}")

    def _start_tls(self, waiter: Waiter) -> None:
        import ssl

        self._socket.settimeout(waiter.remaining())
        self.context = self.context or ssl.create_default_context()
        self._socket = self.context.wrap_socket(self._socket, server_hostname=self.address.host)
        self._would_block = (ssl.SSLWantReadError, ssl.SSLWantWriteError)

    async def ask(
        self, waiter: Waiter, method: str, to: WebAddress, lines: str, body: bytes
    ) -> None:
        """Send a request, and read the head of its response."""
        if method == "POST":
            lines += f"Content-Length: {len(body)}\r\n"
        head = (
            f"{method} {self._prefix}{to.target} HTTP/1.1\r\n"
            f"Host: {to.authority}\r\n"
            "Accept-Encoding: identity\r\n"
            f"{self._proxy_lines}{lines}\r\n"
        )
        rest = memoryview(head.encode() + body)
        self.keep_alive = False
        while rest:
            try:
                rest = rest[self._socket.send(rest) :]
            except self._would_block:
                await waiter.ready(self._socket.fileno(), write=True)
            except OSError:
                break  # The server may have said why before it hung up, as with a 413.
        await self._read_head(waiter)

    async def _read_head(self, waiter: Waiter) -> None:
        buffer = self._buffer
        self.status = 100
        try:
            while self.status < 200:
                end = buffer.find(b"\r\n\r\n", 0, MAX_HEAD_SIZE)
                if not b"HTTP/1.".startswith(buffer[:7]):
                    raise ValueError(f"it starts with {bytes(buffer[:40])!r}")
                if end >= 0:
                    first, self.headers = self._heads.parse(buffer[:end])
                    del buffer[: end + 4]
                    self.status = int(first[9:12])
                elif len(buffer) < MAX_HEAD_SIZE:
                    await self._fill(waiter)
                else:
                    raise ValueError("its head is too long")
            self.left = 0
            if self.status not in (204, 304):
                self.left = body_length(self.headers)
        except ValueError as error:
            raise self._malformed(error) from None
        self._chunks = None
        if self.left == CHUNKED:
            self._chunks = ChunkDecoder()
        if self.left is not None and first.startswith("HTTP/1.1"):
            self.keep_alive = "close" not in self.headers.get("connection", "").lower()

    def _malformed(self, error: ValueError) -> MCPError:
        self.keep_alive = False
        return MCPError(BAD_REPLY, f"{self.address.site} does not answer in valid HTTP: {error}")

    async def _fill(self, waiter: Waiter) -> None:
        cause = "the server closed it"
        try:
            await waiter.ready(self._socket.fileno())
            if data := self._socket.recv(65536):
                self._buffer += data
                return
            if self.left is None and not waiter.error:
                self.left = 0
                return
        except self._would_block:
            return
        except OSError as error:
            cause = str(error)
        waiter.remaining()  # If we hung up ourselves, this says why.
        raise MCPError(CONNECTION_FAILED, f"Lost the connection to {self.address.site}: {cause}")

    def is_event_stream(self) -> bool:
        kind = self.headers.get("content-type", "")
        return kind.lower().startswith("text/event-stream")

    def take(self) -> bytes:
        """As much of the body as has arrived."""
        if self._chunks:
            try:
                data = self._chunks.take(self._buffer)
            except ValueError as error:
                raise self._malformed(error) from None
            if self._chunks.done:
                self.left = 0
            return data
        data = bytes(self._buffer[: self.left])
        del self._buffer[: self.left]
        if self.left:
            self.left -= len(data)
        return data

    async def read(self, waiter: Waiter) -> bytes:
        """The next part of the body; empty at its end."""
        while not (data := self.take()) and self.left != 0:
            await self._fill(waiter)
        return data

    async def read_all(self, waiter: Waiter, limit: int) -> bytes:
        parts: list[bytes] = []
        room = limit
        while room >= max(self.left or 0, 0):
            if self.left == 0:
                return b"".join(parts)
            parts.append(await self.read(waiter))
            room -= len(parts[-1])
        raise MCPError(BAD_REPLY, f"The reply is over max_message_size ({limit} bytes)")

    def reusable(self) -> bool:
        """Whether the last response has ended, and the server has not hung up since."""
        if time.monotonic() - self.idle_since > REUSE_WITHIN:
            return False
        try:
            # The end of an event stream often trails the reply that it carried.
            while data := self._socket.recv(4096):
                self._buffer += data
                if self.left == 0 or self.take():
                    break
        except self._would_block:
            return self.left == 0 and not self._buffer
        except (OSError, MCPError):
            pass
        return False

    def interrupt(self) -> None:
        """Wake whoever waits on this connection. Only that owner may close it."""
        with contextlib.suppress(OSError):
            socket.socket.shutdown(self._socket, socket.SHUT_RDWR)  # below TLS, which is in use

    def close(self) -> None:
        with contextlib.suppress(AttributeError):  # It may never have had a socket.
            self._socket.close()


def _resolve(address: WebAddress) -> list[Any]:
    return socket.getaddrinfo(address.host, address.port, type=socket.SOCK_STREAM)


def _check_behind_proxy(address: WebAddress, check: Callable[[str], object] | None) -> None:
    if check:
        with contextlib.suppress(socket.gaierror):  # Often only the proxy knows outside names.
            for *_, place in _resolve(address):
                check(place[0])


def http_fetch(
    method: str,
    url: str,
    headers: Mapping[str, str],
    body: bytes = b"",
    *,
    timeout: float,
    ssl_context: SSLContext | None = None,
    max_size: int = MAX_MESSAGE_SIZE,
    check_address: Callable[[str], object] | None = None,
) -> tuple[int, dict[str, str], bytes]:
    """One GET or POST, following no redirect: the status, the headers in lower case, the body.

    `check_address(ip)` may raise to refuse the address that is about to be connected to. A proxy
    picks that address itself, so then it sees those that the name has here.
    """
    address = WebAddress(url)
    lines = header_lines(address.headers(headers)) + "Connection: close\r\n"
    waiter = Waiter(f"{method} {address.label}", timeout, ClientThreads(is_async=False))
    connection = WebConnection(address, waiter, ssl_context, check_address)
    with contextlib.closing(connection):
        run_blocking(connection.ask(waiter, method, address, lines, body))
        data = run_blocking(connection.read_all(waiter, max_size))
    return connection.status, connection.headers, data
