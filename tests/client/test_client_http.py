"""Both clients against scripted HTTP servers and proxies on loopback."""

import concurrent.futures
import contextlib
import http.server
import json
import queue
import select
import socket
import ssl
import threading
import time

import pytest
import trustme
from clientsupport import (
    fails,
)
from hypothesis import given, settings, strategies
from support import free_port

from minimcp import (
    BAD_REPLY,
    BAD_USAGE,
    CONNECTION_FAILED,
    HTTP_ERROR,
    REQUEST_TIMEOUT,
    Client,
    MCPError,
)


class Handler(http.server.BaseHTTPRequestHandler):
    """A plain MCP server. `server.script` may deal with a request first, and then returns True."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def reply(self, status, body=b"", kind="application/json", **headers):
        self.send_response(status)
        for name, value in {"Content-Type": kind, "Content-Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body)
        return True

    def encoded(self, **members):
        return json.dumps({"jsonrpc": "2.0", "id": self.message.get("id"), **members}).encode()

    def raw(self, data):
        self.wfile.write(data)
        self.close_connection = True
        return True

    def stream(self, data=b""):
        return self.raw(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\n" + data)

    def until_closed(self):
        self.close_connection = True
        return not self.rfile.read(1)

    def serve(self):
        server = self.server
        self.message = json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)) or "{}")
        self.method = self.message.get("method", self.command)
        server.seen.append((self.method, self.headers, self.client_address, self.path))
        if server.script(self):
            return
        about = {"capabilities": {"tools": {"listChanged": True}}}
        if self.method == "initialize":
            body = self.encoded(result={"protocolVersion": "2025-11-25", **about})
            self.reply(200, body, Mcp_Session_Id=server.session)
        elif server.session and self.headers["Mcp-Session-Id"] != server.session:
            self.reply(404 if self.headers["Mcp-Session-Id"] else 400, b"No such session")
        elif "id" not in self.message:
            self.reply(202 if self.command == "POST" else 405)
        else:
            arguments = self.message["params"].get("arguments")
            result = {"supportedVersions": ["2026-07-28"], "structuredContent": arguments}
            self.reply(200, self.encoded(result={**result, **about, "tools": server.tools}))

    do_GET = do_POST = do_DELETE = do_CONNECT = serve


class Server(http.server.ThreadingHTTPServer):
    request_queue_size = 64
    block_on_close = False

    def server_bind(self):
        self.socket.bind(self.server_address)  # without the look-up of our own name

    def handle_error(self, *arguments):
        pass

    def methods(self):
        return [entry[0] for entry in self.seen]


@contextlib.contextmanager
def mock(script=lambda request: False, session="", tls=None):
    with Server(("127.0.0.1", 0), Handler) as server:
        server.script, server.session, server.seen, server.tools = script, session, [], []
        server.port = server.socket.getsockname()[1]
        server.url = f"http{'s' * bool(tls)}://127.0.0.1:{server.port}/mcp"
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.005], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def on(method, action):
    return lambda request: request.method == method and action(request)


def echo(client, value=1, **options):
    return client.call_tool("echo", {"v": value}, **options).structured_content["v"]


def test_calls_share_a_connection_and_carry_the_headers(make):
    with mock() as server, make(server.url + "?é", token="t\n", headers={"x-a": "1"}) as client:
        assert [echo(client, value) for value in ("é", "x" * 2**22)] == ["é", "x" * 2**22]
    _, headers, _, path = server.seen[-1]
    assert (headers["Authorization"], headers["X-A"], path) == ("Bearer t", "1", "/mcp?%C3%A9")
    assert (headers["Mcp-Method"], headers["Mcp-Name"]) == ("tools/call", "echo")
    assert len({entry[2] for entry in server.seen}) == 1


def test_a_chunked_stream_that_ends_after_its_reply_is_reused():
    ended = queue.Queue()

    def chunked(request):
        event = b"data: %b\n\n" % request.encoded(result={})
        head = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked"
        request.wfile.write(b"%b\r\n\r\n%x\r\n%b\r\n" % (head, len(event), event))
        time.sleep(0.02)
        ended.put(request.wfile.write(b"0\r\n\r\n"))
        return True

    with mock(on("x", chunked)) as server, Client(server.url) as client:
        for _ in range(2):
            assert client.request("x") == {}
            ended.get(timeout=20)
    assert len({entry[2] for entry in server.seen}) == 1


def test_many_calls_at_once(make):
    together = threading.Barrier(16, timeout=20)
    with mock(on("tools/call", lambda request: together.wait() < 0)) as server:
        with make(server.url) as client, concurrent.futures.ThreadPoolExecutor(16) as pool:
            assert list(pool.map(lambda n: echo(client, n), range(48))) == list(range(48))


def test_header_injection_is_refused():
    with mock() as server:
        for options in ({"token": "a\r\nX: 1"}, {"headers": {"a b": "1"}}):
            with fails(BAD_USAGE, "header"), Client(server.url, **options):
                pass
        with Client(server.url) as client:
            client.call_tool("a\r\nX: 1")
    assert "X" not in server.seen[-1][1]


@pytest.mark.parametrize("status", [401, 403, 500, 503])
def test_refusals_carry_the_status_and_decide_no_era(make, status):
    with mock(lambda request: request.reply(status, b"<p>\x1bGo away", "text/html")) as server:
        with fails(HTTP_ERROR, "<p>Go away") as caught, make(server.url + "?key=secret"):
            pass
    assert caught.value.data["status"] == status and "secret" not in str(caught.value)
    assert server.methods() == ["server/discover"]


def test_what_is_not_an_mcp_server(make):
    cases = [
        (lambda request: request.reply(200, b"<html>", "text/html"), BAD_REPLY, "text/html"),
        (lambda request: request.raw(b"SSH-2.0-x\r\n"), BAD_REPLY, "SSH"),
        (lambda request: request.reply(404, b"Nothing here"), HTTP_ERROR, "404"),
        (lambda request: request.reply(307, Location="/mcp"), HTTP_ERROR, "redirects"),
    ]
    for script, code, cause in cases:
        with mock(script) as server, fails(code, cause), make(server.url):
            pass
    with fails(CONNECTION_FAILED, "Cannot connect"), make(f"http://127.0.0.1:{free_port()}"):
        pass


@pytest.mark.parametrize("session", ["", "s"])
def test_a_dropped_call_is_not_sent_again(make, session):
    drops = [
        lambda request: request.raw(b""),
        lambda request: request.raw(b"HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n{"),
        lambda request: request.stream(b"data: {"),
    ]
    with mock(session=session) as server, make(server.url) as client:
        for drop in drops:
            server.script = on("tools/call", drop)
            with fails(CONNECTION_FAILED):
                echo(client)
        server.script = on("", None)
        assert (echo(client), server.methods().count("tools/call")) == (1, 4)


@pytest.mark.parametrize("members", [{}, {"jsonrpc": "1.0", "result": {}}])
def test_a_reply_with_a_broken_envelope_fails_its_call(make, members):
    def streamed(request):
        return request.stream(b"data: %b\n\n" % request.encoded(**members))

    with mock() as server, make(server.url) as client:
        for action in (streamed, lambda request: request.reply(200, request.encoded(**members))):
            server.script = on("x", action)
            with fails(BAD_REPLY, "malformed"):
                client.request("x")


def test_a_connection_that_the_server_closed_is_not_used(make):
    closed = threading.Event()

    def hang_up(request):
        request.reply(200, request.encoded(result={}))
        request.connection.shutdown(socket.SHUT_RDWR)
        return closed.set() or request.raw(b"")

    with mock(on("x", hang_up)) as server, make(server.url) as client:
        client.request("x")
        assert closed.wait(20) and echo(client) == 1


def test_a_legacy_stream_is_resumed(make):
    def script(request):
        if request.method == "x":
            server.owed = request.encoded(result={"n": 1})
            return request.stream(b"id: 7\nretry: 10\ndata:\n\nid: 8\ndata: {")
        return request.headers["Last-Event-ID"] == "7" and request.stream(
            b"data:%b\n\n" % server.owed
        )

    with mock(script, "s") as server, make(server.url) as client:
        assert client.request("x") == {"n": 1}
    assert server.methods()[-3:] == ["x", "GET", "DELETE"]


def test_a_forgotten_session_is_started_again(make):
    with mock(session="old") as server, make(server.url) as client:
        echo(client)
        server.session = "new"
        with concurrent.futures.ThreadPoolExecutor(8) as pool:
            assert list(pool.map(lambda n: echo(client, n), range(8))) == list(range(8))
    assert server.methods().count("initialize") == 2


def test_a_server_that_changes_its_era(make):
    with mock() as server, make(server.url) as client:
        server.session = "s"
        assert (echo(client), client.protocol_version) == (1, "2025-11-25")


@pytest.mark.parametrize("session", ["", "s"])
def test_a_time_out_cancels_as_the_era_requires(make, session):
    closed, told = threading.Event(), threading.Event()

    def script(request):
        if request.method == "notifications/cancelled":
            told.set()
        return request.method == "x" and request.until_closed() and not closed.set()

    with mock(script, session) as server, make(server.url) as client:
        with fails(REQUEST_TIMEOUT):
            client.request("x", timeout=0.1)
        assert closed.wait(20) and (not session or told.wait(20))
    assert told.is_set() == bool(session)


def test_a_byte_now_and_then_does_not_renew_the_time_out(make):
    def drip(request):
        request.raw(b"HTTP/1.1 200 OK\r\nContent-Length: 9999\r\n\r\n")
        while request.raw(b" "):
            time.sleep(0.02)

    with mock(on("x", drip)) as server, make(server.url) as client, fails(REQUEST_TIMEOUT):
        client.request("x", timeout=0.15)


def test_replies_past_the_limit_are_refused_before_they_end():
    def endless(start):
        def script(request):
            request.raw(b"HTTP/1.1 200 OK\r\n" + start)
            while request.raw(b"x" * 4096):
                pass

        return script

    starts = [b"\r\n", b"Content-Length: 99999999999\r\n\r\n"]
    starts += [b"Content-Type: text/event-stream\r\n\r\ndata: "]
    starts += [b"Transfer-Encoding: chunked\r\n\r\nfffffffff\r\n"]
    with mock() as server, Client(server.url, max_message_size=10000) as client:
        for start in starts:
            server.script = on("x", endless(start))
            with fails(BAD_REPLY, "max_message_size"):
                client.request("x")
        server.script = on("x", endless(b"X: "))
        with fails(BAD_REPLY, "valid HTTP"):
            client.request("x")


def test_close_interrupts_a_call_and_the_stream_of_notices(make):
    waiting = threading.Event()

    def script(request):
        if request.method == "GET":
            return request.stream() and request.until_closed()
        return request.method == "x" and not waiting.set() and request.until_closed()

    with mock(script, "s") as server, make(server.url, on_change=print) as client:
        with concurrent.futures.ThreadPoolExecutor(1) as pool:
            call = pool.submit(client.request, "x")
            assert waiting.wait(20)
            client.close()
            with fails(BAD_USAGE, "closed"):
                call.result()


def test_a_client_that_only_listens_outlives_a_restart(make):
    changes, restart = queue.Queue(), threading.Event()

    def listen(request):
        if (session := request.headers["Mcp-Session-Id"]) == server.session:
            request.stream()
            return restart.wait(20) if session == "old" else request.until_closed()

    with mock(on("GET", listen), "old") as server, make(server.url, on_change=changes.put):
        server.session = "new"
        restart.set()
        assert changes.get(timeout=20).method == "notifications/tools/list_changed"
        assert server.methods().count("initialize") == 2


def refusal(status, code=None):
    def refuse(request):
        error = {"code": code, "message": "not now"}
        return request.reply(status, request.encoded(error=error) if code else b"not now")

    return refuse


@pytest.mark.parametrize(
    "session, failure",
    [("s", refusal(status)) for status in (409, 429, 503)]
    + [("", refusal(status)) for status in (408, 429, 500)]
    + [("", refusal(200, code)) for code in (-31503, -32603)]
    + [("", lambda request: request.raw(b""))],
)
def test_a_passing_failure_does_not_end_the_notices(make, session, failure):
    changes, failures = queue.Queue(), [failure]

    def listen(request):
        if failures:
            return failures.pop()(request)
        accepted = {"method": "notifications/subscriptions/acknowledged", "params": {}}
        updated = {"method": "notifications/resources/updated", "params": {"uri": "a://1"}}
        events = [json.dumps({"jsonrpc": "2.0", **it}).encode() for it in (accepted, updated)]
        request.stream(b"".join(b"data: %b\n\n" % event for event in events[bool(session) :]))
        return request.until_closed()

    script = on("GET" if session else "subscriptions/listen", listen)
    with mock(script, session) as server, make(server.url, on_change=changes.put):
        # The first stands for whatever changed while the stream was refused.
        assert [changes.get(timeout=20).uri for _ in range(2)] == [None, "a://1"]


@pytest.mark.parametrize("failure", [refusal(405), refusal(404, -32601)])
def test_a_server_with_no_stream_of_notices_is_asked_once(failure):
    with mock(on("subscriptions/listen", failure)) as server:
        with Client(server.url, on_change=print) as client:
            time.sleep(0.4)
            assert echo(client) == 1
    assert server.methods().count("subscriptions/listen") == 1


def test_headers_follow_a_changed_schema(make):
    def check(request):
        error = {"code": -32020, "message": "mismatch"}
        return "Mcp-Param-V" not in request.headers and request.reply(
            400, request.encoded(error=error)
        )

    with mock(on("tools/call", check)) as server, make(server.url) as client:
        with fails(-32020):
            echo(client)
        schema = {"properties": {"v": {"type": "string", "x-mcp-header": "V"}}}
        server.tools = [{"name": "echo", "inputSchema": schema}]
        assert echo(client, "é") == "é"
    assert server.seen[-1][1]["Mcp-Param-V"] == "=?base64?w6k=?="


class Login:
    token = "Bearer old"

    def __init__(self, meanwhile=None):
        self.challenges, self.meanwhile = [], meanwhile

    def authorization(self, url):
        return self.token

    def challenged(self, url, *challenge):
        self.challenges.append(challenge)
        self.meanwhile()
        self.token = "Bearer new"
        return True


def test_a_login_may_take_longer_than_the_time_out(make, skip_time):
    def guard(request):
        refused = request.headers["Authorization"] != "Bearer new"
        return refused and request.reply(401, WWW_Authenticate="Bearer x")

    login = Login(lambda: skip_time(10_000))
    with mock(on("x", guard)) as server, make(server.url, auth=login) as client:
        assert client.request("x")
    assert login.challenges == [(401, "Bearer x", "Bearer old", 0)]


@pytest.mark.parametrize("secret", [{"token": "t"}, {"auth": Login()}])
def test_credentials_follow_a_redirect_only_within_the_origin(secret):
    def redirect(request):
        return request.reply(307, Location="/mcp/" if request.path == "/mcp" else other.url)

    with mock(session="s") as other, mock(redirect) as server:
        with Client(server.url, headers={"X-Key": "k"}, **secret) as client:
            assert echo(client) == 1
    assert all(h["Authorization"] and h["X-Key"] for _, h, _, _ in server.seen)
    assert not any(h["Authorization"] or h["X-Key"] for _, h, _, _ in other.seen)
    assert not any(h["Mcp-Session-Id"] for _, h, _, _ in server.seen)


def test_an_sse_endpoint_on_another_origin_is_refused():
    def script(request):
        return request.stream(b"event: endpoint\ndata: %b\n\n" % other.url.encode())

    with mock() as other, mock(script) as server:
        with fails(BAD_REPLY, "origin"), Client(server.url, transport="sse"):
            pass
    assert other.seen == []


@pytest.fixture(scope="module")
def tls():
    authority = trustme.CA()
    ours, theirs = ssl.create_default_context(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.configure_trust(ours)
    authority.issue_cert("127.0.0.1", "mcp.test").configure_cert(theirs)
    return ours, theirs


def test_tls_is_verified(make, tls):
    with mock(tls=tls[1]) as server, mock() as plain:
        with fails(CONNECTION_FAILED, "CERTIFICATE_VERIFY_FAILED"), make(server.url):
            pass
        with make(server.url, ssl_context=tls[0]) as client:
            assert echo(client, "x" * 2**22) == "x" * 2**22
            assert len({entry[2] for entry in server.seen}) == 1
            server.script = lambda request: request.reply(307, Location=plain.url)
            with fails(HTTP_ERROR, "HTTPS to HTTP"):
                echo(client)


def test_proxies(monkeypatch, tls):
    def tunnel(request):
        request.raw(b"HTTP/1.1 200 OK\r\n\r\n")
        with socket.create_connection(("127.0.0.1", secure.port)) as far:
            ends = {far: request.connection, request.connection: far}
            while data := (source := select.select(ends, [], [])[0][0]).recv(65536):
                ends[source].sendall(data)
        return True

    resolve = socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda _, *a, **k: resolve("127.0.0.1", *a, **k))
    with mock(on("CONNECT", tunnel)) as proxy, mock(tls=tls[1]) as secure, mock() as direct:
        for name in ("http_proxy", "https_proxy"):
            monkeypatch.setenv(name, f"http://me:p%40ss@127.0.0.1:{proxy.port}")
        monkeypatch.setenv("no_proxy", "direct.test")
        urls = ["http://mcp.test/mcp", "https://mcp.test/mcp", direct.url]
        for url in [*urls, f"http://direct.test:{direct.port}"]:
            with Client(url, ssl_context=tls[0]) as client:
                assert echo(client) == 1
    assert {entry[3] for entry in proxy.seen} == {"http://mcp.test/mcp", "mcp.test:443"}
    assert {entry[1]["Proxy-Authorization"] for entry in proxy.seen} == {"Basic bWU6cEBzcw=="}
    assert not any(entry[1]["Proxy-Authorization"] for entry in secure.seen + direct.seen)
    assert direct.methods().count("tools/call") == 2


def test_any_reply_gives_a_result_or_an_mcp_error():
    words = "id jsonrpc result error code method params content contents messages type text tools"
    words += " name resultType input_required inputRequests nextCursor annotations resource 2.0"
    word = strategies.sampled_from([*words.split(), "outputSchema", "notifications/progress"])
    values = strategies.recursive(
        strategies.none() | strategies.integers(-1, 1) | word,
        lambda inner: (
            strategies.lists(inner, max_size=2) | strategies.dictionaries(word, inner, max_size=3)
        ),
        max_leaves=8,
    )
    keys = strategies.sampled_from(["content", "contents", "messages", "tools", "inputRequests"])

    @settings(max_examples=100)
    @given(strategies.dictionaries(word, values, max_size=2), keys, values)
    def check(envelope, key, value):
        body = {"result": {key: value}, **envelope}
        server.script = lambda request: request.reply(200, request.encoded(**body))
        for method in (client.call_tool, client.read_resource, client.get_prompt):
            with contextlib.suppress(MCPError):
                assert isinstance(method("x").text, str)

    with mock() as server, Client(server.url) as client:
        check()
        server.script = on("", None)
        assert echo(client) == 1
