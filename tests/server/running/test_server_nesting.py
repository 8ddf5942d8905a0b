"""What counts as a request that a handler makes of its own server, and what such a one may use."""

import asyncio
import collections
import contextlib
import json
import threading

import pytest
from rawclient import DirectClient, eventually, text_of
from scheduled_server import handled, make
from scripts import call
from ways import begin, client_of, count, outcome, scheduled

from minimcp import Client, Context, MCPServer


def test_a_def_tool_reads_an_async_resource_on_the_loop_of_the_lifespan():
    @contextlib.asynccontextmanager
    async def lifespan(server):
        yield asyncio.get_running_loop()

    server = MCPServer(lifespan=lifespan)

    @server.resource("loop://same")
    async def same(ctx: Context):
        return str(ctx.lifespan_context is asyncio.get_running_loop())

    @server.tool
    def read(ctx: Context):
        return ctx.read_resource("loop://same")[0].content

    with client_of(server, "asgi") as client:
        assert text_of(client.call("read")) == "True"


@pytest.mark.parametrize("name", ["leaf_def", "leaf_async"])
def test_a_request_that_is_sent_on_receiving_a_reply_is_not_nested(name):
    texts = []

    def send(reply):
        texts.append(outcome(json.loads(reply)))
        if len(texts) < 40:
            connection.receive(call(name, len(texts)))

    with contextlib.closing(make().connect(send)) as connection:
        connection.receive(call(name, 0))
        eventually(lambda: len(texts) == 40)
    assert set(texts) == {"leaf"}


def test_handlers_that_wait_for_a_read_still_count_towards_max_threads():
    server, threads = MCPServer(max_threads=2), set()

    @server.resource("slow://one")
    async def slow():
        await asyncio.sleep(0.005)
        return "read"

    @server.tool
    def read(ctx: Context):
        threads.add(threading.get_ident())
        at_once = len(threads)
        ctx.read_resource("slow://one")
        threads.remove(threading.get_ident())
        return at_once

    with DirectClient(server) as client:
        ids = [begin(client, "read") for _ in range(20)]
        assert {outcome(client.reply(id)) for id in ids} <= {"1", "2"}


def test_the_reads_of_calls_that_were_let_in_are_not_refused():
    with scheduled("stdio", max_threads=1, max_queued=1) as client:
        ids = [begin(client, "hold")]
        eventually(lambda: count(client, "held"))
        for _ in range(10):
            ids.append(begin(client, "from_async", route="read_resource", target="leaf_def"))
        client.call("set_gate", open=True)
        texts = collections.Counter(outcome(client.reply(id)) for id in ids)
    assert texts == {"True": 1, "leaf": 10}


def test_a_call_back_from_to_thread_can_use_to_thread():
    server = MCPServer(max_threads=1)

    @server.tool
    async def inner():
        return await asyncio.to_thread(str, "inner")

    @server.tool
    async def outer():
        return await asyncio.to_thread(handled, server, "inner")

    with DirectClient(server) as client:
        assert text_of(client.call("outer")) == "inner"


def test_middleware_may_call_its_own_server():
    server, seen = make(max_threads=1), []

    @server.middleware
    def look_up(ctx):
        if ctx.params.get("name") == "leaf_async":
            with Client(server) as client:
                seen.append(client.call_tool("leaf_def").text)

    with DirectClient(server) as client:
        assert [text_of(client.call("leaf_async"))] == seen == ["leaf"]


def test_a_serial_handler_that_runs_a_loop_is_reached_again_from_that_loop():
    with scheduled("connect", serial=True) as client:
        text = outcome(client.reply(begin(client, "def_async_def", route="AsyncClient")))
    assert text == "leaf" or "blocks the thread" in text


def test_callers_of_handle_do_not_keep_a_serial_server_from_its_other_clients():
    server, done = make(serial=True), threading.Event()

    def keep_calling():
        while not done.is_set():
            handled(server, "overlap")

    threads = [threading.Thread(target=keep_calling) for _ in range(3)]
    with contextlib.closing(server), DirectClient(server) as client:
        for thread in threads:
            thread.start()
        try:
            eventually(lambda: count(client, "out") > 10)
            assert text_of(client.call("overlap")) == "1"
        finally:
            done.set()
            for thread in threads:
                thread.join()
