"""Both clients against our own server, over every transport and in both eras."""

import contextlib
import os
import queue
import runpy
import sys
import time

import pytest
from clientsupport import client_threads, fails
from support import ROOT, free_port

from minimcp import CONNECTION_FAILED, REQUEST_TIMEOUT, Client

SERVER = """
import threading, time
from minimcp import Context, MCPServer

server, cancelled = MCPServer("own"), threading.Event()

@server.tool()
def add(a: int, b: int) -> int:
    return a + b

@server.tool()
def chat(ctx: Context) -> str:
    form = {"type": "object", "properties": {"n": {"type": "integer", "default": 4}}}
    return f"{ctx.elicit('?', form).data['n']} {ctx.sample('Hi').text}"

@server.tool()
def work(ctx: Context) -> None:
    ctx.info("starting")
    ctx.report_progress(1, 2)
    ctx.notify_resource_updated("notes://todo")

@server.tool()
def hang(ctx: Context) -> None:
    while not ctx.cancelled:
        time.sleep(0.01)
    cancelled.set()

@server.tool()
def was_cancelled() -> bool:
    return cancelled.wait(20)

@server.resource("notes://todo")
def todo() -> str:
    return "milk"

if __name__ == "__main__":
    server.run()
"""


@pytest.fixture
def script(tmp_path):
    (tmp_path / "server.py").write_text(SERVER)
    return tmp_path / "server.py"


@contextlib.contextmanager
def serving(script, port):
    server = runpy.run_path(str(script))["server"]
    with server.start("http", port=port):
        yield server


@pytest.mark.parametrize("version", [None, "2025-11-25"])
@pytest.mark.parametrize("transport", ["object", "stdio", "http"])
def test_tour(make, script, transport, version):
    events, changes, port = [], queue.Queue(), free_port()
    options = {
        "env": {"PYTHONPATH": str(ROOT)},
        "protocol_version": version,
        "on_log": lambda log: events.append(log.data),
        "on_change": changes.put,
        "on_elicit": lambda form: {"action": "accept"},
        "on_sample": lambda request: "Hello",
    }
    with serving(script, port) as server:
        url = f"http://127.0.0.1:{port}/mcp"
        target = {"object": server, "stdio": [sys.executable, script], "http": url}[transport]
        with make(target, **options) as client:
            assert (client.protocol_version, client.server_info.name) == (
                version or "2026-07-28",
                "own",
            )
            assert client.call_tool("add", {"a": 1, "b": 2}).structured_content == {"result": 3}
            assert client.call_tool("chat").text == "4 Hello"
            client.subscribe("notes://todo")
            client.call_tool("work", on_progress=lambda *values: events.append(values))
            assert events == ["starting", (1, 2, None)]
            assert changes.get(timeout=20).uri == "notes://todo"
            with fails(REQUEST_TIMEOUT):
                client.call_tool("hang", timeout=0.1)
            assert client.call_tool("was_cancelled").structured_content == {"result": True}


@pytest.mark.parametrize("version", [None, "2025-11-25"])
def test_a_subscription_outlives_a_restart(script, version):
    changes, port = queue.Queue(), free_port()
    client = Client(f"http://127.0.0.1:{port}/mcp", on_change=changes.put, protocol_version=version)
    with contextlib.closing(client):
        with serving(script, port):
            client.subscribe("notes://todo")
        with fails(CONNECTION_FAILED):
            client.list_tools()
        with serving(script, port) as server:
            while changes.get(timeout=20).uri is None:  # the notices that cover the gap
                pass
            server.notify_resource_updated("notes://todo")
            assert changes.get(timeout=20).uri == "notes://todo"


def test_an_idle_client_wakes_no_thread(script):
    def switches():
        if not os.path.exists("/proc/self/task"):
            return round(time.process_time(), 2)
        paths = [f"/proc/self/task/{thread.native_id}/status" for thread in client_threads()]
        assert paths
        with contextlib.ExitStack() as files:
            return [line for p in paths for line in files.enter_context(open(p)) if "ctxt" in line]

    with Client([sys.executable, script], env={"PYTHONPATH": str(ROOT)}, on_change=print) as client:
        client.call_tool("add", {"a": 1, "b": 2})
        for _ in range(20):  # until it has settled
            before = switches()
            time.sleep(0.25)
            if switches() == before:
                return
    pytest.fail("a thread keeps waking")
