"""Times any MCP server over a raw pipe or socket, for `minimcp bench` and the benchmark suite.

Requests are encoded before the clock starts and replies are parsed after it stops, so a figure
holds the server and the operating system, and next to nothing of a client.
"""

from __future__ import annotations

import contextlib
import math
import os
import re
import socket
import subprocess
import sys
import threading
import time
import urllib.parse

from ..core.lifecycle import META_CAPABILITIES, META_CLIENT, META_VERSION, REVISIONS
from ..wire.codec import encode, loads
from ..wire.headers import encode_header_value
from ..wire.http1 import ChunkDecoder
from ..wire.sse import SSEParser

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence
    from typing import Any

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
    return sorted(values)[max(math.ceil(len(values) * percent / 100) - 1, 0)]


class RawPeer:
    """A server at the far end of some bytes. One that fails or hangs raises OSError.

    A subclass has `frame`, `send`, `receive` (up to the end of the next reply), `messages` (all
    that `receive` returned, parsed; the reply is last), `abort` and `close`.
    """

    frame: Any
    send: Any
    receive: Any
    messages: Any
    abort: Any
    close: Any
    revision, last_id = "", 0
    meta: dict[str, Any] = {}

    def greet(self, revision: str) -> None:
        """Speak this revision from now on. A legacy one costs its handshake."""
        self.revision, self.meta, info = revision, {}, {"name": "minimcp-bench", "version": "1"}
        if REVISIONS[revision].modern:
            self.meta = {META_VERSION: revision, META_CAPABILITIES: {}, META_CLIENT: info}
            return
        hello = {"protocolVersion": revision, "capabilities": {}, "clientInfo": info}
        self.time([self.request("initialize", hello)])
        self.send(self.frame({"jsonrpc": "2.0", "method": "notifications/initialized"}))
        if isinstance(self, RawSocket):  # HTTP answers a notification too.
            self.receive()

    def request(self, method: str, params: dict[str, Any]) -> Any:
        """The bytes of one request. Its id is `last_id`."""
        self.last_id += 1
        if self.meta:
            params = {**params, "_meta": {**self.meta, **params.get("_meta", {})}}
        message = {"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params}
        return self.frame(message)

    def time(
        self, requests: Iterable[bytes], seconds: float = 0, pause: float = 0, timeout: float = 60
    ) -> tuple[list[float], list[Any]]:
        """Round trips, one by one, each after `pause`, until the requests or `seconds` run out
        (the first is always made). Returns the seconds that each took, and the raw replies."""
        times, replies, clock = [], [], time.perf_counter
        send, receive, end = self.send, self.receive, clock() + seconds
        # A watchdog, since a time-out on each read would add a system call to each round trip.
        watchdog = threading.Timer(seconds + timeout, self.abort)
        watchdog.start()
        try:
            for request in requests:
                if pause:
                    time.sleep(pause)
                start = clock()
                send(request)
                replies.append(receive())
                times.append((now := clock()) - start)
                if now > end:
                    break
        finally:
            watchdog.cancel()
        return times, replies


class RawPipe(RawPeer):
    """Starts a stdio server. The options are those of `subprocess.Popen`."""

    def __init__(self, command: Sequence[str], **options: Any) -> None:
        self.is_reply = re.compile(rb'\{\s*(?:"(?:jsonrpc|id)":[^,]*,\s*)*"(?:result|error)"').match
        pipe, options = subprocess.PIPE, {"start_new_session": True, **options}
        self.process: Any = subprocess.Popen(command, 65536, stdin=pipe, stdout=pipe, **options)

    def frame(self, message: dict[str, Any]) -> bytes:
        return encode(message) + b"\n"

    def send(self, data: bytes) -> None:
        self.process.stdin.write(data)
        self.process.stdin.flush()

    def receive(self) -> list[bytes]:
        lines = [self.process.stdout.readline()]
        while not self.is_reply(lines[-1]):
            if not lines[-1]:
                raise ConnectionError("the server ended, or did not answer in time")
            lines.append(self.process.stdout.readline())
        return lines

    def messages(self, raw: list[bytes]) -> list[Any]:
        return [loads(line) for line in raw if line.startswith(b"{")]

    def abort(self) -> None:
        if sys.platform != "win32" and self.process.returncode is None:
            with contextlib.suppress(OSError):  # Behind npx or a shell, a child holds the pipe.
                os.killpg(self.process.pid, 9)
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
        self.url, self.headers = urllib.parse.urlsplit(url), dict(headers or {})
        self.length = re.compile(rb"\ncontent-length: *(\d+)").search
        self.socket: Any = None

    def frame(self, message: dict[str, Any]) -> bytes:
        body, params, url = encode(message), message.get("params", {}), self.url
        fields = {"Host": url.netloc, "Content-Type": "application/json", **self.headers}
        fields["Accept"] = "application/json, text/event-stream"
        fields["MCP-Protocol-Version"], fields["Content-Length"] = self.revision, str(len(body))
        if self.meta:  # basic/transports/streamable-http, "Request Metadata"
            fields["Mcp-Method"] = message["method"]
            if name := params.get("name") or params.get("uri"):
                fields["Mcp-Name"] = encode_header_value(name)
        lines = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
        target = (url.path or "/") + (url.query and "?" + url.query)
        return f"POST {target} HTTP/1.1\r\n{lines}\r\n".encode("latin-1") + body

    def send(self, data: bytes) -> None:
        if self.socket is None:
            host, secure = self.url.hostname, self.url.scheme == "https"
            self.socket = socket.create_connection((host, self.url.port or (443 if secure else 80)))
            self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if secure:
                import ssl

                wrap = ssl.create_default_context().wrap_socket  # The first write shakes hands.
                self.socket = wrap(self.socket, server_hostname=host, do_handshake_on_connect=False)
        self.socket.sendall(data)

    def _read(self) -> Any:
        if not (data := self.socket.recv(65536)):
            raise ConnectionError("the server closed the connection, or did not answer in time")
        return data

    def receive(self) -> tuple[bytes, bytes]:
        data = self._read()
        while (end := data.find(b"\r\n\r\n")) < 0:
            data += self._read()
        head, parts = data[:end].lower(), [data[end + 4 :]]
        kept = b"\nconnection: keep-alive" in head or not head.startswith(b"http/1.0")
        closing = not kept or b"\nconnection: close" in head  # RFC 9112, 9.3
        if length := self.length(head):
            left = int(length[1]) - len(parts[0])
            while left > 0:
                parts.append(self._read())
                left -= len(parts[-1])
        elif b"chunked" in head:
            decoder, buffer = ChunkDecoder(), bytearray(parts[0])
            parts = [decoder.take(buffer)]
            while not decoder.done:
                buffer += self._read()
                parts.append(decoder.take(buffer))
        elif closing:
            parts.extend(iter(lambda: self.socket.recv(65536), b""))
        if closing:
            self.close()
        if self.last_id == 1 and (found := re.search(rb"(?i)\nmcp-session-id: *(\S+)", data[:end])):
            self.headers["Mcp-Session-Id"] = found[1].decode()
        return head, b"".join(parts)

    def messages(self, raw: tuple[bytes, bytes]) -> list[Any]:
        head, body = raw
        if b"text/event-stream" in head:
            return [loads(data) for _, data in SSEParser(len(body)).feed(body) if data]
        if b"application/json" not in head and not body.startswith(b"{"):
            raise ConnectionError(f"the server answered {head.splitlines()[0]!r}")
        return [loads(body)]

    def abort(self) -> None:
        if self.socket:
            self.socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self.socket = self.socket and self.socket.close()
