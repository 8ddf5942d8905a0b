"""One HTTP/1.1 connection from the client's side: URLs, proxies, TLS, and reading a response."""

from __future__ import annotations

import binascii
import socket
import time
import urllib.parse

from ..base.codes import BAD_REPLY, BAD_USAGE, CONNECTION_FAILED, REQUEST_TIMEOUT
from ..core.jsonrpc import MCPError
from ..version import __version__
from ..wire.codec import MAX_MESSAGE_SIZE
from ..wire.http1 import (
    CHUNKED,
    MAX_HEAD_SIZE,
    ChunkDecoder,
    HeadParser,
    body_length,
    is_header_value,
    is_token,
)
from .values import check_unicode, sendable
from .waiting import Waiter, run_blocking

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any, Callable

# Node and uvicorn drop a connection after 5 idle seconds. A call sent at that moment would be
# lost, and could not safely be sent again.
REUSE_WITHIN = 4.0


def header_lines(headers: Mapping[str, str]) -> str:
    for name, value in headers.items():
        if not (is_token(name) and isinstance(value, str) and is_header_value(value)):
            raise MCPError(BAD_USAGE, f"The header {name!r} has an illegal name or value")
        sendable(value)
    return "".join(f"{name}: {value}\r\n" for name, value in headers.items())


class WebAddress:
    """A URL, taken apart once. `label` leaves out the parts that may hold a secret."""

    def __init__(self, url: str, base: str = "") -> None:
        try:
            check_unicode(url)
            self.url = urllib.parse.urljoin(base, url.strip())
            parts = urllib.parse.urlsplit(self.url)
            self.tls = parts.scheme == "https"
            self.host = parts.hostname or ""
            if not self.host.isascii():
                self.host = self.host.encode("idna").decode()
            self.port = parts.port or (443 if self.tls else 80)
            if parts.scheme not in ("http", "https") or not is_token(self.host.replace(":", "")):
                raise ValueError("it must start with http:// or https:// and a host")
        except ValueError as error:
            raise MCPError(BAD_USAGE, f"Cannot use the URL: {error}") from None
        self.origin = (self.tls, self.host, self.port)
        self.name = f"[{self.host}]" if ":" in self.host else self.host
        authority = f"{self.name}:{self.port}" if parts.port else self.name
        path = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
        self.path = urllib.parse.quote(path, "%/:=&?~+!$,;'@()*[]")
        self.site = f"{parts.scheme}://{authority}"
        self.label = self.site + self.path.partition("?")[0]
        self.lines = f"Host: {authority}\r\nAccept-Encoding: identity\r\n"
        self.basic = None
        if parts.username is not None:
            pair = urllib.parse.unquote_to_bytes(f"{parts.username}:{parts.password or ''}")
            self.basic = "Basic " + binascii.b2a_base64(pair, newline=False).decode()

    def proxy(self) -> WebAddress | None:
        loopback = self.host.startswith("127.") and self.host.replace(".", "").isdigit()
        if loopback or self.host == "::1" or self.host.rpartition(".")[2] == "localhost":
            return None
        import urllib.request

        url = urllib.request.getproxies().get("https" if self.tls else "http")
        if not url or urllib.request.proxy_bypass(f"{self.name}:{self.port}"):
            return None
        if "://" in url and not url.lower().startswith("http://"):
            raise MCPError(BAD_USAGE, "The URL of a proxy must start with http://")
        return WebAddress(url if "://" in url else f"http://{url}")


def default_headers(address: WebAddress, headers: Mapping[str, str] | None) -> dict[str, str]:
    """The user's headers over ours. Those that frame the message are ours alone."""
    merged = {"User-Agent": f"minimcp/{__version__}", "Authorization": address.basic}
    merged.update((name.title(), value) for name, value in (headers or {}).items())
    ours = ("Host", "Content-Length", "Transfer-Encoding", "Accept-Encoding")
    return {name: value for name, value in merged.items() if value is not None and name not in ours}


def _dial(address: WebAddress, waiter: Waiter, check: Callable[[str], object] | None) -> Any:
    failure = OSError("no address")
    found = socket.getaddrinfo(address.host, address.port, type=socket.SOCK_STREAM)
    for index, (family, kind, _, _, place) in enumerate(found):
        if check:
            check(str(place[0]))
        waiter.left()
        # An address that never answers must leave time for the others.
        seconds = min(waiter.timeout / (len(found) - index), 1e6)
        sock = None
        try:
            sock = socket.socket(family, kind)
            sock.settimeout(seconds)
            sock.connect(place)
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            return sock
        except OSError as error:
            failure = error
            if sock:
                sock.close()
    raise failure


class WebConnection:
    """Carries one request at a time. After `ask`, `status` and `headers` are the response's."""

    sock: Any = None
    status = 0
    headers: dict[str, str] = {}
    idle_since = 0.0

    def __init__(self, address: WebAddress) -> None:
        self.address = address
        self.buffer = bytearray()
        self.heads = HeadParser()
        self.left: int | None = 0  # of the body; None if it lasts until the connection closes
        self.chunks: ChunkDecoder | None = None
        self.keep_alive = False
        self.would_block: tuple[type[OSError], ...] = (BlockingIOError,)
        self.prefix = self.proxy_lines = ""

    def open(self, waiter: Waiter, context: Any, check: Any = None) -> WebConnection:
        """Connect, through the proxy if there is one. This blocks."""
        address, proxy = self.address, self.address.proxy()
        try:
            if proxy and check:
                _check_behind_proxy(address, check)
            self.sock = _dial(proxy or address, waiter, None if proxy else check)
            if proxy:
                login = f"Proxy-Authorization: {proxy.basic}\r\n" if proxy.basic else ""
                if address.tls:
                    self._tunnel(login, waiter.timeout)
                else:
                    self.prefix, self.proxy_lines = address.site, login
            if address.tls:
                import ssl

                self.sock.settimeout(min(waiter.timeout, 1e6))
                context = context or ssl.create_default_context()
                self.sock = context.wrap_socket(self.sock, server_hostname=address.host)
                self.would_block = (ssl.SSLWantReadError, ssl.SSLWantWriteError)
            self.sock.setblocking(False)
            return self
        except BaseException as error:
            self.close()
            if not isinstance(error, (OSError, ValueError)):
                raise
            code = REQUEST_TIMEOUT if isinstance(error, socket.timeout) else CONNECTION_FAILED
            route = f" through the proxy {proxy.site}" if proxy else ""
            raise MCPError(code, f"Cannot connect to {address.site}{route}: {error}") from error

    def _tunnel(self, login: str, timeout: float) -> None:
        place = f"{self.address.name}:{self.address.port}"
        request = f"CONNECT {place} HTTP/1.1\r\nHost: {place}\r\n{login}\r\n"
        self.sock.sendall(request.encode())
        run_blocking(self._read_head(Waiter("The proxy", timeout, None), "CONNECT"))
        if self.status != 200:
            raise OSError(f"it answered {self.status}")

    async def ask(self, waiter: Waiter, method: str, to: WebAddress, lines: str, body: Any) -> None:
        """Send a request, and read the head of its response."""
        size = "" if body is None else f"Content-Length: {len(body)}\r\n"
        head = f"{method} {self.prefix}{to.path} HTTP/1.1\r\n{to.lines}{self.proxy_lines}"
        rest = memoryview(f"{head}{lines}{size}\r\n".encode() + (body or b""))
        self.keep_alive = False
        while rest:
            try:
                rest = rest[self.sock.send(rest) :]
            except self.would_block:
                await waiter.ready(self.sock.fileno(), write=True)
            except OSError:
                break  # The server may have said why before it hung up, as with a 413.
        await self._read_head(waiter, method)

    async def _read_head(self, waiter: Waiter, method: str) -> None:
        buffer, self.status = self.buffer, 100
        try:
            while self.status < 200:
                while (end := buffer.find(b"\r\n\r\n", 0, MAX_HEAD_SIZE)) < 0:
                    if len(buffer) >= MAX_HEAD_SIZE or not b"HTTP/1.".startswith(buffer[:7]):
                        raise ValueError(f"it starts with {bytes(buffer[:40])!r}")
                    await self._fill(waiter)
                first, self.headers = self.heads.parse(buffer[:end])
                del buffer[: end + 4]
                if not (first.startswith("HTTP/1.") and first[9:12].isdigit()):
                    raise ValueError(f"it starts with {first[:40]!r}")
                self.status = int(first[9:12])
            empty = self.status in (204, 304) or method in ("HEAD", "CONNECT")
            self.left = 0 if empty else body_length(self.headers)
        except ValueError as error:
            raise self._malformed(error) from None
        self.chunks = ChunkDecoder() if self.left == CHUNKED else None
        closing = "close" in self.headers.get("connection", "").lower()
        self.keep_alive = first[7] == "1" and self.left is not None and not closing

    def _malformed(self, error: ValueError) -> MCPError:
        return MCPError(BAD_REPLY, f"{self.address.site} does not answer in valid HTTP: {error}")

    async def _fill(self, waiter: Waiter, may_end: bool = False) -> None:
        cause = "the server closed it"
        try:
            await waiter.ready(self.sock.fileno())
            data = self.sock.recv(65536)
            self.buffer += data
            if data:
                return
            if may_end and not waiter.error:
                self.left = 0
                return
        except self.would_block:
            return
        except OSError as error:
            cause = str(error)
        waiter.left()  # If we hung up ourselves, this says why.
        raise MCPError(CONNECTION_FAILED, f"Lost the connection to {self.address.site}: {cause}")

    def take(self) -> bytes:
        """As much of the body as has arrived."""
        if self.chunks:
            try:
                data = self.chunks.take(self.buffer)
            except ValueError as error:
                self.keep_alive = False
                raise self._malformed(error) from None
            self.left = 0 if self.chunks.done else CHUNKED
            return data
        data = bytes(self.buffer[: self.left])
        del self.buffer[: self.left]
        if self.left:
            self.left -= len(data)
        return data

    async def read(self, waiter: Waiter) -> bytes:
        """The next part of the body; empty at its end."""
        while not (data := self.take()) and self.left != 0:
            await self._fill(waiter, may_end=self.left is None)
        return data

    async def read_all(self, waiter: Waiter, limit: int) -> bytes:
        parts, size = [], 0
        while self.left != 0 and size + (self.left or 0) <= limit:
            parts.append(await self.read(waiter))
            size += len(parts[-1])
        if self.left != 0 or size > limit:
            raise MCPError(BAD_REPLY, f"The reply is over max_message_size ({limit} bytes)")
        return b"".join(parts)

    def reusable(self) -> bool:
        """Whether the last response has ended, and the server has not hung up since."""
        if time.monotonic() - self.idle_since > REUSE_WITHIN:
            return False
        try:
            # The end of an event stream often trails the reply that it carried.
            while self.left != 0 and (data := self.sock.recv(4096)):
                self.buffer += data
                if self.take():
                    return False
            self.sock.recv(1)
        except self.would_block:
            return self.left == 0 and not self.buffer
        except (OSError, MCPError):
            pass
        return False

    def interrupt(self) -> None:
        """Wake whoever waits on this connection. Only that owner may close it."""
        try:
            socket.socket.shutdown(self.sock, socket.SHUT_RDWR)  # below TLS, which is in use
        except OSError:
            pass

    def close(self) -> None:
        if self.sock:
            self.sock.close()


def _check_behind_proxy(address: WebAddress, check: Callable[[str], object]) -> None:
    try:
        found = socket.getaddrinfo(address.host, address.port, type=socket.SOCK_STREAM)
    except socket.gaierror:
        return  # Often only the proxy can resolve outside names.
    for entry in found:
        check(str(entry[4][0]))


def http_fetch(
    method: str,
    url: str,
    headers: Mapping[str, str] | None = None,
    body: bytes | None = None,
    *,
    timeout: float,
    ssl_context: Any = None,
    max_size: int = MAX_MESSAGE_SIZE,
    check_address: Callable[[str], object] | None = None,
) -> tuple[int, dict[str, str], bytes]:
    """One request, following no redirect: the status, the headers in lower case, and the body.

    `check_address(ip)` may raise to refuse the address that is about to be connected to. A proxy
    picks that address itself, so then it sees those that the name has here.
    """
    address = WebAddress(url)
    lines = header_lines({**default_headers(address, headers), "Connection": "close"})
    waiter = Waiter(f"{method} {address.label}", timeout, None)
    connection = WebConnection(address).open(waiter, ssl_context, check_address)
    try:
        run_blocking(connection.ask(waiter, method, address, lines, body))
        data = run_blocking(connection.read_all(waiter, max_size))
        return connection.status, connection.headers, data
    finally:
        connection.close()
