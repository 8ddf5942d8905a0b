"""The built-in HTTP server, and `connect`, when one client or hook goes wrong among others."""

import contextlib
import json
import queue
import signal
import socket
import struct
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from rawclient import (
    DirectClient,
    WebClient,
    eventually,
    fetch,
    headers_for,
    modern_request,
    post_modern,
    text_of,
    web_server,
)
from rawhttp import call, dial, read_response, serving, sized

from minimcp import Context, MCPServer

HELLO = {"protocolVersion": "2025-03-26", "capabilities": {}, "clientInfo": {"name": "a"}}


def legacy(method, params, id=1):
    return {"jsonrpc": "2.0", "id": id, "method": method, "params": params}


def test_an_initialize_in_a_batch_costs_the_other_requests_nothing():
    server = MCPServer()
    server.add_tool(lambda: time.sleep(0.05), "nap")
    batch = [legacy("tools/call", {"name": "nap"}, 1), legacy("initialize", HELLO, 2)]
    with serving(server, shutdown_timeout=0) as service:
        response = fetch(service.url, body=[*batch, legacy("tools/list", {}, 3)])
    assert {reply["id"]: "result" in reply for reply in response.json} == {1: 1, 2: 0, 3: 1}
    assert response.getheader("Mcp-Session-Id") is None


@pytest.mark.parametrize("place", ["clientInfo", "name"])
def test_nesting_near_the_interpreter_s_limit_gets_a_response(place):
    if place == "name":
        message = modern_request("tools/call", {"name": "HERE"})
        headers = {**headers_for(message), "Mcp-Name": "big"}
    else:
        message, headers = legacy("initialize", {**HELLO, place: {"name": "HERE"}}), {}
    with serving(shutdown_timeout=0) as service:
        for depth in range(970, 1030):
            body = json.dumps(message).replace('"HERE"', "[" * depth + "]" * depth) + " " * 4096
            assert fetch(service.url, body=body.encode(), headers=headers).json


@pytest.mark.parametrize("hook", ["visible", "middleware", "afterwards"])
def test_a_slow_hook_delays_no_other_client(hook):
    entered, released, outcomes = threading.Event(), threading.Event(), []

    def stall(place, ctx):
        if place == hook and ctx.request_id == "slow":
            entered.set()
            outcomes.append(released.wait(5))
        return True

    def middleware(ctx):
        stall("middleware", ctx)
        yield
        stall("afterwards", ctx)

    server = MCPServer(middleware=[] if hook == "visible" else [middleware])
    server.add_tool(lambda: None, "secret", visible=lambda ctx: stall("visible", ctx))
    message = legacy("initialize" if hook == "middleware" else "tools/list", HELLO, "slow")
    with serving(server) as service, dial(service) as (sock, file):
        for body in [legacy("tools/list", {})] * 20:
            assert fetch(service.url, body=body).status == 200
        sock.sendall(sized(json.dumps(message).encode()))
        assert entered.wait(20)
        assert fetch(service.url, body=legacy("ping", {})).status == 200
        released.set()
        assert read_response(file)[0] == 200
    assert outcomes == [True], "the ping was answered only after the hook"


def test_clients_that_die_at_any_byte_leave_nothing_and_run_nothing():
    ran, server = [], MCPServer()
    server.add_tool(lambda: ran.append(1), "once")
    request = call("once")
    with serving(server) as service:
        for cut in range(len(request)):
            with socket.create_connection(("127.0.0.1", service.port)) as sock:
                sock.sendall(request[:cut])
                if cut % 2:  # a reset, as when a process is killed with input unread
                    sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        assert post_modern(service.url, "tools/call", {"name": "once"}).status == 200
        eventually(lambda: not service.connections)
        assert (ran, service.buffered) == ([1], 0)


def test_partial_bodies_are_capped_in_sum_and_the_room_comes_back():
    half = sized(b" " * 100_000)[:-1]
    with serving(MCPServer(max_message_size=100_000)) as service:
        with contextlib.ExitStack() as stack:
            for count in range(1, 9):
                stack.enter_context(dial(service))[0].sendall(half)
                eventually(lambda count=count: service.buffered == count * 99_999)
            sock, file = stack.enter_context(dial(service))
            sock.sendall(half)
            assert read_response(file)[0] == 503
        eventually(lambda: service.buffered == 0)
        with dial(service) as (sock, file):
            sock.sendall(half + b" ")
            assert read_response(file)[0] == 400  # It was read, and is not JSON.


def test_unsent_replies_are_capped_in_sum():
    with serving(MCPServer(max_message_size=100_000), shutdown_timeout=0) as service:
        with contextlib.ExitStack() as stack:
            crowd = [stack.enter_context(dial(service)) for _ in range(3)]
            for sock, file in crowd:
                sock.sendall(call("big", size=8_000_000))
                file.peek(1)
            eventually(lambda: len(service.connections) <= 1)


def test_that_cap_costs_clients_that_do_read_nothing():
    def download(_):
        with dial(service) as (sock, file):
            sock.sendall(call("big", size=8_000_000))
            file.peek(1)
            all_began.wait(20)
            return len(read_response(file)[1]) > 8_000_000

    all_began = threading.Barrier(3)
    with serving(MCPServer(max_message_size=100_000)) as service, ThreadPoolExecutor(3) as pool:
        assert list(pool.map(download, range(3))) == [True] * 3


SHORT_OF_DESCRIPTORS = """
import resource, sys, time
from minimcp import MCPServer
server = MCPServer()
server.add_tool(lambda: time.sleep(0.05), "nap")
resource.setrlimit(resource.RLIMIT_NOFILE, (32, 32))
server.run("http", port=int(sys.argv[1]))
"""


def test_with_few_descriptors_a_crowd_is_served_in_turn_and_ctrl_c_ends_it():
    closing = call("nap").replace(b"\r\n\r\n", b"\r\nConnection: close\r\n\r\n")
    with web_server("-c", SHORT_OF_DESCRIPTORS, "{port}") as process:
        process.port = int(process.base.rpartition(":")[2])
        with contextlib.ExitStack() as stack:
            crowd = [stack.enter_context(dial(process)) for _ in range(80)]
            for sock, _ in crowd:
                sock.sendall(closing)
            for sock, file in crowd:
                assert read_response(file)[0] == 200
                sock.shutdown(socket.SHUT_RDWR)
        with WebClient(process.base + "/mcp") as client:
            client.begin("subscriptions/listen", {"notifications": {}})
            client.notice("subscriptions/acknowledged")
            process.send_signal(signal.SIGINT)
            assert process.wait(20) == 0


@contextlib.contextmanager
def broken_channel(server):
    """A `connect` client whose `send` starts to raise, as a closed WebSocket's does."""
    client, broken, tried = DirectClient(server, "2025-11-25"), [], queue.Queue()
    client.close()

    def send(message):
        if broken:
            tried.put(message)
            raise ConnectionResetError
        client.inbox.put(message)

    connection = server.connect(send)
    client.send_bytes, client.close = connection.receive, connection.close
    with client:
        yield client, broken, tried


def test_a_send_that_raises_costs_other_clients_no_notice():
    server = MCPServer()
    with broken_channel(server) as (_, broken, _), DirectClient(server, "2025-11-25") as healthy:
        broken.append(True)
        server.add_tool(lambda: None, "new")
        healthy.notice("tools/list_changed")


def test_a_send_that_raises_costs_other_clients_no_time_out():
    server = MCPServer()

    @server.tool
    def hang(ctx: Context):
        ctx.set_timeout(0.01)
        deadline = time.monotonic() + 3
        while not ctx.cancelled and time.monotonic() < deadline:
            time.sleep(0.005)
        return "never timed out"

    with broken_channel(server) as (first, broken, tried), DirectClient(server) as second:
        broken.append(True)
        first.begin("tools/call", {"name": "hang"})
        tried.get(timeout=20)
        reply = second.request("tools/call", {"name": "hang"})
        assert "error" in reply, text_of(reply["result"])
