"""The client side of each transport, with no leniency and no code from minimcp."""

import base64
import http.client
import json
import queue
import re
import socket
import subprocess
import threading
import urllib.parse

MODERN = "2026-07-28"


class Mismatch(Exception):
    """The server did something that the transcript, or the transport, does not allow."""


def _refuse_constant(name):
    raise ValueError(f"{name} is not JSON")


class Wire:
    def __init__(self, timeout):
        self.timeout = timeout
        self.inbox = queue.Queue()  # messages, and Mismatches found while reading

    def deliver(self, data, check=None):
        try:
            message = json.loads(data.decode("utf-8"), parse_constant=_refuse_constant)
            if check:
                check(message)
        except (ValueError, Mismatch) as error:
            message = Mismatch(f"{error}: {data[:300]!r}")
        self.inbox.put(message)

    def receive(self, timeout):
        try:
            message = self.inbox.get(timeout=timeout)
        except queue.Empty:
            return None
        if isinstance(message, Mismatch):
            raise message
        return message


class Stdio(Wire):
    def __init__(self, command, revision, timeout):
        super().__init__(timeout)
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL)
        self.reader = threading.Thread(target=self._read, daemon=True)
        self.reader.start()

    def _read(self):
        with self.process.stdout:
            for line in self.process.stdout:
                self.deliver(line)
        self.inbox.put(None)  # No step need wait for a server that has gone.

    def send(self, data, message):
        self.process.stdin.write(data + b"\n")
        self.process.stdin.flush()

    def hang_up(self):
        self.process.stdin.close()

    def close(self):
        try:
            self.hang_up()
            self.reader.join(self.timeout)
        except BrokenPipeError:
            pass
        self.process.kill()
        self.process.wait()


def _header_text(value):
    if re.fullmatch(r"[!-~]([ -~]*[!-~])?", value):
        return value
    return f"=?base64?{base64.b64encode(value.encode()).decode()}?="


def _events(response):
    """The (type, data) of each server-sent event."""
    kind, lines = b"message", []
    for line in response:
        name, _, value = line.rstrip(b"\r\n").partition(b":")
        if name == b"data":
            lines.append(value.removeprefix(b" "))
        elif name == b"event":
            kind = value.strip()
        elif not line.strip(b"\r\n"):
            if any(lines):
                yield kind, b"\n".join(lines)
            kind, lines = b"message", []


class Http(Wire):
    """Streamable HTTP. The messages of all responses go to one inbox."""

    empty_202 = True

    def __init__(self, url, revision, timeout):
        super().__init__(timeout)
        self.url, self.revision = url, revision
        self.session = {}  # the headers that follow from initialize
        self.overrides = {}  # for the next request; None leaves a header out
        self.head = None  # the status and headers of the last response
        self.sockets, self.readers = [], []

    def send(self, data, message):
        headers = {"Content-Type": "application/json"}
        fields = message if isinstance(message, dict) else {}
        if self.revision == MODERN:
            params = fields.get("params", {})
            name = params.get("name", params.get("uri"))
            headers["MCP-Protocol-Version"] = MODERN
            headers["Mcp-Method"] = fields.get("method")
            headers["Mcp-Name"] = _header_text(name) if isinstance(name, str) else None
        self.request("POST", "", data, headers, fields)
        status, received = self.head
        if fields.get("method") == "initialize" and status == 200:
            self.session["Mcp-Session-Id"] = received.get("mcp-session-id")
            if self.revision >= "2025-06-18":
                self.session["MCP-Protocol-Version"] = self.revision

    def request(self, method, path="", data=None, headers=(), sent=None):
        url = urllib.parse.urlsplit(urllib.parse.urljoin(self.url, path))
        if url.netloc != urllib.parse.urlsplit(self.url).netloc:
            raise Mismatch(f"{path} is on another site")
        kind = http.client.HTTPSConnection if url.scheme == "https" else http.client.HTTPConnection
        connection = kind(url.netloc, timeout=self.timeout)
        accept = "application/json, text/event-stream"
        fields = {"Accept": accept, **dict(headers), **self.session, **self.overrides}
        fields, self.overrides = {k: v for k, v in fields.items() if v is not None}, {}
        connection.request(method, url.path + (url.query and f"?{url.query}"), data, fields)
        self.sockets.append(connection.sock)
        response = connection.getresponse()
        self.head = response.status, {k.lower(): v for k, v in response.getheaders()}
        reader = threading.Thread(target=self._read, args=(response, sent), daemon=True)
        self.readers.append(reader)
        reader.start()

    def _read(self, response, sent):
        posted, sent = sent is not None, sent or {}
        kind = response.getheader("Content-Type", "").partition(";")[0]
        try:
            with response:
                if kind == "text/event-stream":
                    return self.read_stream(response, sent)
                body = response.read()
        except (OSError, ValueError, http.client.HTTPException):
            return  # One of us hung up. A step that awaits a message says so.
        if response.status == 202:
            if body and self.empty_202:
                self.inbox.put(Mismatch(f"a 202 response has a body: {body[:300]!r}"))
        elif response.status >= 400:
            # The body of a refusal is free, so only a JSON-RPC reply to a POST is a message.
            if posted and kind == "application/json" and b'"jsonrpc"' in body:
                self.deliver(body)
        elif body and kind == "application/json":
            self.deliver(body, lambda message: _check_stream(message, sent))
        elif "method" in sent and "id" in sent:
            self.inbox.put(Mismatch(f"a request got {response.status} and {kind or 'no body'}"))

    def read_stream(self, response, sent):
        for _, data in _events(response):
            self.deliver(data, lambda message: _check_stream(message, sent))

    def hang_up(self, index=-1):
        try:
            self.sockets[index].shutdown(socket.SHUT_RDWR)
        except OSError:
            pass  # It has ended already.
        self.sockets[index].close()

    def close(self):
        for index in range(len(self.sockets)):
            self.hang_up(index)
        for reader in self.readers:
            reader.join(self.timeout)


def _check_stream(message, sent):
    """Each message must come on the stream to which it belongs."""
    if not isinstance(message, dict) or "jsonrpc" not in message:
        return
    method = message.get("method")
    if method is None and message.get("id") is not None and message["id"] != sent.get("id"):
        raise Mismatch("a response came on the stream of another request")
    listens = sent.get("method") == "subscriptions/listen"
    if listens and method in ("notifications/progress", "notifications/message"):
        raise Mismatch("a request's own notification came on a listen stream")
    if sent and not listens and "subscriptionId" in json.dumps(message.get("params")):
        raise Mismatch("a subscription's notification came on the stream of another request")


class OldSse(Http):
    """HTTP with SSE, the transport of 2024-11-05."""

    empty_202 = False

    def __init__(self, url, revision, timeout):
        super().__init__(url, revision, timeout)
        self.endpoints = queue.Queue()
        self.request("GET")
        try:
            self.endpoint = self.endpoints.get(timeout=timeout)
        except queue.Empty:
            self.close()
            raise Mismatch("the stream has no endpoint event") from None

    def read_stream(self, response, sent):
        for kind, data in _events(response):
            if kind == b"endpoint":
                self.endpoints.put(data.decode())
            elif kind == b"message":
                self.deliver(data)

    def send(self, data, message):
        self.request("POST", self.endpoint, data, {"Content-Type": "application/json"})


class ProtectedHttp(Http):
    """Streamable HTTP with the token "alice", unless a step says otherwise."""

    def __init__(self, url, revision, timeout):
        super().__init__(url, revision, timeout)
        self.session["Authorization"] = "Bearer alice"
