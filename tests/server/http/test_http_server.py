"""The built-in HTTP/1.1 server, through raw sockets."""

import contextlib
import json
import signal
import socket
import ssl
import threading
import time

import pytest
import trustme
from rawclient import (
    WebClient,
    eventually,
    headers_for,
    modern_request,
    port_is_open,
    post_modern,
    text_of,
    web_server,
)
from rawhttp import HEAD, PING, call, dial, read_response, serving, sized

from minimcp import Context, MCPServer


def test_requests_split_anywhere_chunked_and_pipelined(service):
    chunks = b"5;x=y\r\n%b\r\n%X\r\n%b\r\n0\r\nA: b\r\n\r\n" % (PING[:5], len(PING) - 5, PING[5:])
    data = sized() + b"\r\n" + HEAD + b"Transfer-Encoding: chunked\r\n\r\n" + chunks + sized()
    with dial(service) as (sock, file):
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for index in range(len(data)):
            sock.send(data[index : index + 1])
        assert [read_response(file)[0] for _ in range(3)] == [200] * 3
        flood = b"".join(call("big", n, size=n * 100) for n in range(600))
        threading.Thread(target=sock.sendall, args=(flood,)).start()
        assert [json.loads(read_response(file)[1])["id"] for _ in range(600)] == list(range(600))


@pytest.mark.parametrize(
    "request_, status",
    [
        (HEAD + b"Content-Length: 1\r\nContent-Length: 1\r\n\r\nx", 400),
        (HEAD + b"Content-Length: +1\r\n\r\nx", 400),
        (HEAD + b"Content-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n", 400),
        (HEAD + b"Transfer-Encoding: gzip, chunked\r\n\r\n0\r\n\r\n", 400),
        (HEAD + b"Transfer-Encoding: chunked\r\n\r\n0x1\r\nx\r\n0\r\n\r\n", 400),
        (HEAD + b"Transfer-Encoding: chunked\r\n\r\n1\r\nxy\r\n0\r\n\r\n", 400),
        (HEAD + b"Content-Length : 0\r\n\r\n", 400),
        (HEAD + b"A: b\r\n folded\r\n\r\n", 400),
        (HEAD + b"A: b\nContent-Length: 0\r\n\r\n", 400),
        (HEAD + b"Host: localhost\r\n\r\n", 400),
        (HEAD + b"A: b\r\n" * 101 + b"\r\n", 400),
        (b"GET /health HTTP/1.1\r\n\r\n", 400),
        (b"GET /health HTTP/1.1\nHost: localhost\n\n", 400),
        (b"GET /health HTTP/2\r\nHost: localhost\r\n\r\n", 400),
        (b"\x16\x03\x01", 400),
        (HEAD + b"A: " + b"b" * 70_000, 431),
        (sized(b"x" * 5_000_000), 413),
        (HEAD + b"Transfer-Encoding: chunked\r\n\r\nFFFFFF\r\n" + b"x" * 5_000_000, 413),
        (b"GET /health HTTP/1.0\r\n\r\n", 200),
        (HEAD + b"Connection: close\r\n" + sized()[len(HEAD) :], 200),
    ],
    ids=lambda value: repr(value).replace(repr(HEAD)[2:-1], "")[:60],
)
def test_refusals_and_last_requests_close_the_connection(service, request_, status):
    with dial(service) as (sock, file):
        sock.sendall(request_ + sized() * (b"\n\n" not in request_))
        answered, body = read_response(file)
        assert (answered, file.read()) == (status, b"")
        assert status != 413 or b"max_message_size" in body


def test_expect_and_head(service):
    with dial(service) as (sock, file):
        sock.sendall(HEAD + b"Expect: 100-continue\r\nContent-Length: %d\r\n\r\n" % len(PING))
        assert read_response(file)[0] == 100
        sock.sendall(PING + b"HEAD /health HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n")
        assert [read_response(file)[0], read_response(file)] == [200, (200, b"")]


def test_slow_and_idle_clients_are_dropped_but_slow_tools_are_not():
    server = MCPServer()
    server.add_tool(lambda: time.sleep(0.8), "nap")
    with serving(server, request_timeout=0.3) as service:
        with dial(service) as (_, idle), dial(service) as (slow, _), dial(service) as (sock, file):
            sock.sendall(call("nap"))
            with pytest.raises(OSError):
                for byte in HEAD * 100:
                    slow.send(bytes([byte]))
                    time.sleep(0.01)
            assert idle.read() == b"" and read_response(file)[0] == 200


def test_idle_connections_cost_no_thread_and_give_way():
    with serving(max_connections=50) as service, contextlib.ExitStack() as stack:
        threads = threading.active_count()
        files = [stack.enter_context(dial(service))[1] for _ in range(50)]
        assert post_modern(service.url, "tools/list").status == 200
        assert files[0].read() == b"" and threading.active_count() <= threads + 1


def test_a_client_that_stops_reading_is_dropped_and_its_call_cancelled():
    server, ended = MCPServer(max_message_size=100_000), threading.Event()

    @server.tool
    def chatter(ctx: Context):
        for step in range(100_000):
            ctx.report_progress(step, message="x" * 10_000)
            if ctx.cancelled:
                return ended.set()

    message = modern_request("tools/call", {"name": "chatter", "_meta": {"progressToken": 1}})
    fields = "".join(f"{name}: {value}\r\n" for name, value in headers_for(message).items())
    with serving(server) as service, dial(service) as (sock, _):
        sock.sendall(sized(json.dumps(message).encode()).replace(HEAD, HEAD + fields.encode()))
        assert ended.wait(20)


def test_a_disconnect_before_the_first_byte_cancels():
    server, calls = MCPServer(), []

    @server.tool
    def wait(ctx: Context):
        calls.append(ctx)
        eventually(lambda: ctx.cancelled)

    with serving(server) as service, WebClient(service.url) as client:
        id = client.begin("tools/call", {"name": "wait"})
        eventually(lambda: calls)
        client.cancel(id)
        eventually(lambda: calls[0].cancelled)


def test_tls():
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    trusting = ssl.create_default_context()
    authority.configure_trust(trusting)
    with serving(ssl_context=context) as service:
        assert service.url.startswith("https://")
        with dial(service) as (plain, file), contextlib.suppress(ConnectionError):
            plain.sendall(sized())
            assert not file.read().startswith(b"HTTP")
        with (
            dial(service) as (sock, _),
            trusting.wrap_socket(sock.dup(), server_hostname="127.0.0.1") as tls,
        ):
            tls.settimeout(20)
            tls.sendall(sized(PING + b" " * 300_000) + call("big", size=20_000_000))
            with tls.makefile("rb") as file:
                assert read_response(file)[0] == 200
                assert len(text_of(json.loads(read_response(file)[1])["result"])) == 20_000_000


def test_ipv6_and_stopping():
    with serving(host="::1") as service:
        assert service.url == f"http://[::1]:{service.port}/mcp"
        assert post_modern(service.url, "tools/list").status == 200
    with pytest.raises(ConnectionError):
        post_modern(service.url, "tools/list")


def test_sigterm_finishes_the_calls_under_way():
    code = (
        "import sys, time; from behaviour_server import *\n"
        "@server.tool\n"
        "def nap(ctx: Context): ctx.report_progress(1); time.sleep(0.7); return 'rested'\n"
        "server.run('http', port=int(sys.argv[1]))"
    )
    with web_server("-c", code, "{port}") as process, WebClient(process.base + "/mcp") as client:
        listening = client.begin("subscriptions/listen", {"notifications": {}})
        id = client.begin("tools/call", {"name": "nap", "_meta": {"progressToken": 1}})
        client.notice("progress"), client.notice("subscriptions/acknowledged")
        process.send_signal(signal.SIGTERM)
        eventually(lambda: not port_is_open(int(process.base.rpartition(":")[2])))
        assert text_of(client.reply(id)["result"]) == "rested"
        assert "result" in client.reply(listening) and process.wait(20) == 0
