"""Stopping loses no reply and no clean-up, and waits for no handler that hangs."""

import asyncio
import concurrent.futures
import contextlib
import subprocess
import sys
import threading

import pytest
from rawclient import DirectClient, WebClient, eventually, text_of
from scheduled_server import handled
from scripts import call, script
from ways import begin, under_wsgi

from minimcp import FastMCP, MCPServer

STUBBORN = """
import contextlib, signal, sqlite3

@contextlib.contextmanager
def lifespan(server):
    yield
    print("left", file=sys.stderr)

server = FastMCP(lifespan=lifespan, shutdown_timeout=0.1, {settings})

@server.tool
def work():
    {body}

signal.signal(signal.SIGTERM, lambda *details: print("signalled", file=sys.stderr))
server.run()
"""
ENDLESS_QUERY = "with recursive c as (select 1 union all select 1 from c) select count(*) from c"


@pytest.mark.parametrize(
    "settings, body",
    [
        ("", f"sqlite3.connect(':memory:').execute({ENDLESS_QUERY!r})"),
        ("", "while True:\n        with contextlib.suppress(BaseException): time.sleep(600)"),
        ("serial=True", "time.sleep(600)"),
    ],
    ids=["in C", "catching everything", "on the main thread"],
)
def test_a_serial_tool_that_hangs_keeps_nothing_alive(settings, body):
    command = [sys.executable, *script(STUBBORN.format(settings=settings, body=body))]
    done = subprocess.run(command, input=call("work"), capture_output=True, timeout=30)
    assert (done.returncode, done.stderr.split()) == (0, [b"left"])


def lifespans(events):
    @contextlib.contextmanager
    def plain(server):
        yield
        events.append("left")

    @contextlib.asynccontextmanager
    async def awaited(server):
        yield
        events.append("left")

    return {"plain": plain, "async": awaited}


@pytest.mark.parametrize("kind", ["plain", "async"])
def test_the_lifespan_is_left_though_a_handler_holds_the_serial_thread(kind):
    events, gate = [], threading.Event()
    server = FastMCP(lifespan=lifespans(events)[kind])
    server.add_tool(lambda: events.append("began") or gate.wait(60), "hang")
    try:
        with DirectClient(server) as client:
            begin(client, "hang")
            eventually(lambda: events)
        assert events == ["began", "left"]
    finally:
        gate.set()


def test_calls_that_wait_for_the_serial_thread_are_answered_after_close():
    arrived, gate = [], threading.Event()
    server = FastMCP(middleware=[lambda ctx: arrived.append(ctx.method)])
    server.add_tool(lambda: str(gate.wait(60)), "wait")
    with under_wsgi(server) as url, WebClient(url) as client:
        ids = [begin(client, "wait") for _ in range(3)]
        eventually(lambda: arrived.count("tools/call") == 3)
        server.close()
        gate.set()
        assert [text_of(client.reply(id)["result"]) for id in ids] == ["True"] * 3


def test_a_tool_can_stop_its_server_and_still_answer():
    events = []
    server = MCPServer(lifespan=lifespans(events)["plain"])
    server.add_tool(lambda: service.stop() or "bye", "quit")
    service = server.start("http", port=0, shutdown_timeout=60)
    with WebClient(service.url) as client:
        assert text_of(client.call("quit")) == "bye"
    eventually(lambda: events == ["left"])


def test_a_lifespan_that_calls_its_own_server_is_told_so():
    @contextlib.contextmanager
    def lifespan(server):
        yield handled(server, "any")

    with pytest.raises(RuntimeError, match="cannot call its own server"):
        handled(MCPServer(lifespan=lifespan), "any")


def test_any_number_of_functions_may_wait_for_a_thread():
    server, gate = MCPServer(), concurrent.futures.Future()

    @server.tool
    async def many():
        loop = asyncio.get_running_loop()
        try:
            waiting = [loop.run_in_executor(None, gate.result) for _ in range(33_000)]
        finally:
            gate.set_result(1)
        return str(sum(await asyncio.gather(*waiting)))

    with DirectClient(server) as client:
        assert text_of(client.call("many")) == "33000"
