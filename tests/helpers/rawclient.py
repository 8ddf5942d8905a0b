"""A client that shares no code with minimcp, and checks all it receives against the schemas."""

import contextlib
import http.client
import itertools
import json
import queue
import socket
import subprocess
import sys
import threading
import time
import urllib.parse

from support import ROOT, free_port
from wirecheck import NEWEST, check_message

LEGACY = "2025-11-25"
PREFIX = "io.modelcontextprotocol/"
EVERYTHING = {"elicitation": {"form": {}, "url": {}}, "sampling": {}, "roots": {}}
BEHAVIOUR_SERVER = str(ROOT / "tests" / "helpers" / "behaviour_server.py")


def eventually(condition, patience=20):
    deadline = time.monotonic() + patience
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.005)
    return value


def modern_request(method, params=None, id=1, capabilities=None):
    params = dict(params or {})
    meta = {PREFIX + "protocolVersion": NEWEST, PREFIX + "clientCapabilities": capabilities or {}}
    params["_meta"] = {**meta, **params.get("_meta", {})}
    return {"jsonrpc": "2.0", "id": id, "method": method, "params": params}


def text_of(result):
    return result["content"][0]["text"]


class RawClient:
    def __init__(self, revision=NEWEST, capabilities=EVERYTHING):
        self.revision, self.capabilities = revision, capabilities
        self.modern = revision == NEWEST
        self.inbox, self.unread, self.methods = queue.Queue(), [], {}
        self.ids = itertools.count(1)

    def __enter__(self):
        if not self.modern:
            info = {"name": "raw", "version": "1"}
            params = {"protocolVersion": self.revision, "capabilities": self.capabilities}
            self.hello = self.result("initialize", {**params, "clientInfo": info})
            self.send({"jsonrpc": "2.0", "method": "notifications/initialized"})
        return self

    def __exit__(self, *error):
        self.close()

    def send(self, message):
        self.send_bytes(json.dumps(message).encode())

    def begin(self, method, params=None):
        id = next(self.ids)
        self.methods[id] = method
        plain = {"jsonrpc": "2.0", "id": id, "method": method, "params": params or {}}
        self.send(modern_request(method, params, id, self.capabilities) if self.modern else plain)
        return id

    def cancel(self, id):
        params = {"requestId": id}
        self.send({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": params})

    def take(self, wanted=lambda message: True):
        """The first message, among those not yet taken, that is wanted."""
        while not (found := next(filter(wanted, self.unread), None)):
            message = json.loads(self.inbox.get(timeout=20).decode(), parse_constant=int)
            method = self.methods.get(message.get("id")) if isinstance(message, dict) else None
            check_message(message, self.revision, method)
            self.unread.append(message)
        self.unread.remove(found)
        return found

    def notice(self, method):
        return self.take(lambda message: message.get("method") == f"notifications/{method}")

    def reply(self, id):
        return self.take(lambda message: message.get("id") == id and "method" not in message)

    def request(self, method, params=None):
        return self.reply(self.begin(method, params))

    def result(self, method, params=None):
        reply = self.request(method, params)
        assert "result" in reply, reply
        return reply["result"]

    def call(self, name, /, **arguments):
        return self.result("tools/call", {"name": name, "arguments": arguments})

    def converse(self, name, answer, /, **arguments):
        """Call a tool, answering its questions in either era. Returns the final reply."""
        params = {"name": name, "arguments": arguments}
        id = self.begin("tools/call", params)
        while True:
            message = self.take(lambda m, id=id: m.get("id") == id or "id" in m and "method" in m)
            if "method" in message:
                self.send({"jsonrpc": "2.0", "id": message["id"], "result": answer(message)})
                continue
            result = message.get("result", {})
            if result.get("resultType") != "input_required":
                return message
            answers = {key: answer(item) for key, item in result.get("inputRequests", {}).items()}
            state = {"requestState": result["requestState"]} if "requestState" in result else {}
            id = self.begin("tools/call", {**params, **state, "inputResponses": answers})


class DirectClient(RawClient):
    def __init__(self, server, *arguments):
        super().__init__(*arguments)
        connection = server.connect(self.inbox.put)
        self.send_bytes, self.close = connection.receive, connection.close


class HandleClient(RawClient):
    def __init__(self, server, *arguments):
        super().__init__(*arguments)
        self.server = server

    def send_bytes(self, data):
        if reply := self.server.handle(data):
            self.inbox.put(reply)

    def close(self):
        pass


class PipeClient(RawClient):
    def __init__(self, command, *arguments, **options):
        super().__init__(*arguments)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.process = subprocess.Popen([sys.executable, *command], **pipes, **options)
        self.reader = threading.Thread(target=lambda: [*map(self.inbox.put, self.process.stdout)])
        self.reader.start()

    def send_bytes(self, data):
        self.process.stdin.write(data + b"\n")
        self.process.stdin.flush()

    def close(self):
        self.process.stdin.close()
        try:
            self.process.wait(20)
        finally:
            self.process.kill()
            self.reader.join()
            self.process.stdout.close()


def headers_for(message):
    params = message.get("params", {})
    headers = {"MCP-Protocol-Version": NEWEST, "Mcp-Method": message["method"]}
    if message["method"] in ("tools/call", "prompts/get", "resources/read"):
        headers["Mcp-Name"] = params.get("name") or params["uri"]
    return headers


def open_request(url, method="POST", body=None, headers=None):
    parts = urllib.parse.urlsplit(url)
    connection = http.client.HTTPConnection(parts.netloc, timeout=20)
    usual = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
    headers = {k: v for k, v in {**usual, **(headers or {})}.items() if v is not None}
    if isinstance(body, (dict, list)):
        body = json.dumps(body).encode()
    connection.request(method, url.partition(parts.netloc)[2], body, headers)
    return connection


def fetch(url, method="POST", body=None, headers=None):
    """The response, with its whole body as `.body` and, if that is JSON, as `.json`."""
    with contextlib.closing(open_request(url, method, body, headers)) as connection:
        response = connection.getresponse()
        response.body = response.read()
    is_json = response.body and response.getheader("Content-Type") == "application/json"
    response.json = json.loads(response.body) if is_json else None
    return response


def post_modern(url, method, params=None, **headers):
    message = modern_request(method, params, capabilities=EVERYTHING)
    extra = {name.replace("_", "-"): value for name, value in headers.items()}
    return fetch(url, "POST", message, {**headers_for(message), **extra})


class WebClient(RawClient):
    def __init__(self, url, *arguments, headers=None):
        super().__init__(*arguments)
        self.url, self.headers, self.sockets = url, dict(headers or {}), {}

    def send(self, message):
        headers = {**self.headers, **(headers_for(message) if self.modern else {})}
        connection = open_request(self.url, "POST", message, headers)
        if "id" in message and "method" in message:
            self.follow(message["id"], connection)
        else:
            with contextlib.closing(connection):
                assert connection.getresponse().status == 202

    def listen(self, url=None):
        connection = open_request(url or self.url, "GET", None, self.headers)
        self.follow("GET", connection, connection.getresponse)

    def follow(self, key, connection, get_now=None):
        self.sockets[key] = connection.sock
        early = get_now and get_now()

        def read():
            with contextlib.closing(connection), contextlib.suppress(OSError, ValueError):
                with contextlib.suppress(http.client.HTTPException):
                    response = early or connection.getresponse()
                    if session := response.getheader("Mcp-Session-Id"):
                        self.headers["Mcp-Session-Id"] = session
                    if response.getheader("Content-Type") == "application/json":
                        self.inbox.put(response.read())
                    for line in response:
                        if line.startswith(b"data: "):
                            self.inbox.put(line[6:])

        threading.Thread(target=read, daemon=True).start()

    def cancel(self, id):
        self.hang_up(id) if self.modern else super().cancel(id)

    def hang_up(self, key):
        with contextlib.suppress(OSError):
            self.sockets[key].shutdown(socket.SHUT_RDWR)

    def close(self):
        for key in self.sockets:
            self.hang_up(key)


class OldSSEClient(WebClient):
    def __init__(self, url, *arguments):
        super().__init__(url, *arguments)
        self.listen()
        self.url = urllib.parse.urljoin(url, self.inbox.get(timeout=20).decode().strip())

    def send(self, message):
        assert fetch(self.url, "POST", message).status == 202

    cancel = RawClient.cancel


def port_is_open(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextlib.contextmanager
def web_server(*command):
    """Runs `python COMMAND`, with {port} filled in, and gives its process with `.base`."""
    port = free_port()
    arguments = [part.format(port=port) for part in command]
    process = subprocess.Popen([sys.executable, *arguments], cwd=ROOT / "tests" / "helpers")
    try:
        eventually(lambda: process.poll() is not None or port_is_open(port))
        process.base = f"http://127.0.0.1:{port}"
        yield process
    finally:
        process.terminate()
        try:
            process.wait(3)
        except subprocess.TimeoutExpired:
            process.send_signal(2)  # Web servers wait for open streams, until told twice.
            process.wait(20)
