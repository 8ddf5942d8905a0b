"""Times any MCP server over a raw pipe or socket, for `minimcp bench` and the benchmark suite.

Requests are encoded before the clock starts and replies are parsed after it stops, so a figure
holds the server and the operating system, and next to nothing of a client.
"""

from __future__ import annotations

import abc
import math
import re
import socket
import subprocess
import threading
import time
from collections.abc import Iterable, Sequence
from typing import Any

from ..client.child import end_process_tree
from ..client.http.address import WebAddress
from ..core.lifecycle import META_CAPABILITIES, META_CLIENT, META_VERSION, REVISIONS
from ..wire.codec import encode, loads
from ..wire.headers import NAMED_BY, encode_header_value
from ..wire.http1 import ChunkDecoder, HeadParser
from ..wire.sse import SSEParser

_READ_SIZE = 65536
_CLIENT_INFO = {"name": "minimcp-bench", "version": "1"}
_REPLY_START = re.compile(rb'\{\s*(?:"(?:jsonrpc|id)":[^,]*,\s*)*"(?:result|error)"')
_CONTENT_LENGTH = re.compile(rb"\ncontent-length: *(\d+)")

# Programs for `python -c` that answer each small request with the same bytes, parsing nothing.
# They show what the machine itself costs. The second prints its URL and serves one connection.
BARE_PIPE = "import os\nwhile os.read(0, 65536): os.write(1, b'{\"result\":{}}\\n')"
BARE_SOCKET = r"""import socket
server = socket.create_server(("127.0.0.1", 0))
print("http://127.0.0.1:%d/mcp" % server.getsockname()[1], flush=True)
peer, reply = server.accept()[0], b'HTTP/1.1 200 OK\r\nContent-Length: 13\r\n\r\n{"result":{}}'
while peer.recv(65536): peer.sendall(reply)"""


def percentile(values: Sequence[float], percent: float) -> float:
    """The nearest-rank percentile: always one of the values."""
    rank = math.ceil(len(values) * percent / 100)
    return sorted(values)[max(rank - 1, 0)]


class RawPeer(abc.ABC):
    """A server at the far end of some bytes. One that fails or hangs raises OSError."""

    revision = ""
    modern = False
    last_id = 0

    @abc.abstractmethod
    def frame(self, message: dict[str, Any]) -> bytes:
        """What to send for this message."""

    @abc.abstractmethod
    def send(self, data: bytes) -> None:
        """Write all of it."""

    @abc.abstractmethod
    def receive(self) -> Any:
        """All up to the end of the next reply, unparsed."""

    @abc.abstractmethod
    def messages(self, raw: Any) -> list[Any]:
        """What `receive` gave, parsed. The reply is last."""

    @abc.abstractmethod
    def abort(self) -> None:
        """Make a `receive` on another thread fail."""

    @abc.abstractmethod
    def close(self) -> None:
        """End the process or the connection."""

    def greet(self, revision: str) -> None:
        """Speak this revision from now on. A legacy one costs its handshake."""
        self.revision = revision
        self.modern = REVISIONS[revision].modern
        if self.modern:
            return
        hello = {"protocolVersion": revision, "capabilities": {}, "clientInfo": _CLIENT_INFO}
        _, [reply] = self.time([self.request("initialize", hello)])
        self._initialized(reply)

    def _initialized(self, reply: Any) -> None:
        self.send(self.frame({"jsonrpc": "2.0", "method": "notifications/initialized"}))

    def request(self, method: str, params: dict[str, Any]) -> bytes:
        """The bytes of one request. Its id is `last_id`."""
        self.last_id += 1
        if self.modern:
            meta = {
                META_VERSION: self.revision,
                META_CAPABILITIES: {},
                META_CLIENT: _CLIENT_INFO,
                **params.get("_meta", {}),
            }
            params = dict(params, _meta=meta)
        message = {"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params}
        return self.frame(message)

    def time(
        self, requests: Iterable[bytes], seconds: float = 0, pause: float = 0, timeout: float = 60
    ) -> tuple[list[float], list[Any]]:
        """Round trips, one by one, each after `pause`, until the requests or `seconds` run out.
        The first is always made. Gives the seconds of each, and what `receive` gave."""
        times = []
        replies = []
        clock = time.perf_counter
        end = clock() + seconds
        # A watchdog, since a time-out on each read would add a system call to each round trip.
        watchdog = threading.Timer(seconds + timeout, self.abort)
        watchdog.start()
        try:
            for request in requests:
                if pause:
                    time.sleep(pause)
                start = clock()
                self.send(request)
                replies.append(self.receive())
                now = clock()
                times.append(now - start)
                if now > end:
                    break
        finally:
            watchdog.cancel()
        return times, replies


class RawPipe(RawPeer):
    """Starts a stdio server. The options are those of `subprocess.Popen`."""

    def __init__(self, command: Sequence[str], **options: Any) -> None:
        options.setdefault("start_new_session", True)
        self.process = subprocess.Popen(
            command, bufsize=_READ_SIZE, stdin=subprocess.PIPE, stdout=subprocess.PIPE, **options
        )
        assert self.process.stdin and self.process.stdout
        self.stdin = self.process.stdin
        self.stdout = self.process.stdout

    def frame(self, message: dict[str, Any]) -> bytes:
        return encode(message) + b"\n"

    def send(self, data: bytes) -> None:
        self.stdin.write(data)
        self.stdin.flush()

    def receive(self) -> list[bytes]:
        lines = []
        for line in self.stdout:
            lines.append(line)
            if _REPLY_START.match(line):
                return lines
        raise ConnectionError("the server ended, or did not answer in time")

    def messages(self, raw: list[bytes]) -> list[Any]:
        return [loads(line) for line in raw if line.startswith(b"{")]

    def abort(self) -> None:
        if self.process.returncode is None:  # Behind npx or a shell, a child holds the pipe.
            end_process_tree(self.process.pid, force=True)
        self.process.kill()

    def close(self) -> None:
        try:
            self.process.communicate(timeout=2)
        except subprocess.TimeoutExpired:
            self.abort()
            self.process.wait()


class RawSocket(RawPeer):
    """One kept connection to a Streamable HTTP server, made anew if the server closes it."""

    def __init__(self, url: str, headers: dict[str, str] | None = None) -> None:
        self.address = WebAddress(url)
        self.headers = dict(headers or {})
        self.socket: socket.socket | None = None

    def _initialized(self, reply: tuple[bytes, bytes]) -> None:
        head, _ = reply
        _, headers = HeadParser().parse(head)
        if session := headers.get("mcp-session-id"):
            self.headers["Mcp-Session-Id"] = session
        super()._initialized(reply)
        self.receive()  # HTTP answers a notification too.

    def frame(self, message: dict[str, Any]) -> bytes:
        body = encode(message)
        headers = {
            "Host": self.address.authority,
            "Content-Type": "application/json",
            **self.headers,
            "Accept": "application/json, text/event-stream",
            "MCP-Protocol-Version": self.revision,
            "Content-Length": len(body),
        }
        if self.modern:  # basic/transports/streamable-http, "Request Metadata"
            headers["Mcp-Method"] = message["method"]
            if key := NAMED_BY.get(message["method"]):
                headers["Mcp-Name"] = encode_header_value(message["params"][key])
        lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        return f"POST {self.address.target} HTTP/1.1\r\n{lines}\r\n".encode("latin-1") + body

    def _connect(self) -> socket.socket:
        host = self.address.host
        connection = socket.create_connection((host, self.address.port))
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if not self.address.tls:
            return connection
        import ssl

        # The first write shakes hands, when the watchdog can already end it.
        context = ssl.create_default_context()
        return context.wrap_socket(connection, server_hostname=host, do_handshake_on_connect=False)

    def send(self, data: bytes) -> None:
        if self.socket is None:
            self.socket = self._connect()
        self.socket.sendall(data)

    def _read(self) -> bytes:
        if self.socket and (data := self.socket.recv(_READ_SIZE)):
            return data
        raise ConnectionError("the server closed the connection, or did not answer in time")

    def receive(self) -> tuple[bytes, bytes]:
        """The head and the body. The clock is running, so the head is only searched: parsing it
        would count against a server each header that it sends."""
        data = self._read()
        while b"\r\n\r\n" not in data:
            data += self._read()
        head, _, start = data.partition(b"\r\n\r\n")
        lowered = head.lower()
        if lowered.startswith(b"http/1.0"):  # RFC 9112, 9.3
            closing = b"\nconnection: keep-alive" not in lowered
        else:
            closing = b"\nconnection: close" in lowered
        parts = [start]
        if length := _CONTENT_LENGTH.search(lowered):
            left = int(length[1]) - len(start)
            while left > 0:
                part = self._read()
                parts.append(part)
                left -= len(part)
        elif b"chunked" in lowered:
            decoder = ChunkDecoder()
            buffer = bytearray(start)
            parts = [decoder.take(buffer)]
            while not decoder.done:
                buffer += self._read()
                parts.append(decoder.take(buffer))
        elif closing and self.socket:
            while part := self.socket.recv(_READ_SIZE):
                parts.append(part)
        if closing:
            self.close()
        return head, b"".join(parts)

    def messages(self, raw: tuple[bytes, bytes]) -> list[Any]:
        head, body = raw
        status, headers = HeadParser().parse(head)
        kind = headers.get("content-type", "").lower()
        if "text/event-stream" in kind:
            events = SSEParser(len(body)).feed(body)
            return [loads(data) for _, data in events if data]
        if "application/json" in kind or body.startswith(b"{"):
            return [loads(body)]
        raise ConnectionError(f"the server answered {status!r}")

    def abort(self) -> None:
        if self.socket:
            self.socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        if self.socket:
            self.socket.close()
        self.socket = None
