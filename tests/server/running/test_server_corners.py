"""Promises of the scheduler in its corners."""

import asyncio
import contextlib
import json
import threading

import pytest
from rawclient import DirectClient, PipeClient, eventually, text_of
from scheduled_server import make
from scripts import call, script
from ways import begin, count, outcome

from minimcp import AsyncClient, Client, Context, MCPError, MCPServer, MiniServer


def test_the_calls_that_one_handler_gathers_keep_to_max_threads():
    server = make(max_threads=2)

    async def gather():
        async with AsyncClient(server) as client:
            results = await asyncio.gather(*(client.call_tool("overlap") for _ in range(50)))
        return max(int(result.text) for result in results)

    server.add_tool(lambda: asyncio.run(gather()), "gather")
    with DirectClient(server) as client:
        assert int(text_of(client.call("gather"))) <= 2


def test_an_id_that_is_used_again_after_its_reply_can_be_cancelled():
    server = make()
    connection = server.connect(lambda reply: connection.receive(call("sleep", 1, seconds=600)))
    cancel = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}}
    with contextlib.closing(connection), DirectClient(server) as watcher:
        connection.receive(call("leaf_def", 1))
        eventually(lambda: count(watcher, "slept"))
        connection.receive(json.dumps(cancel).encode())
        eventually(lambda: count(watcher, "cancelled"))


@pytest.mark.parametrize("settings", [{"max_threads": 1}, {"serial": True}], ids=str)
def test_two_calls_that_each_hold_what_the_other_needs_are_answered(settings):
    server, both = make(**settings), threading.Barrier(2, timeout=20)

    @server.tool
    def holds_the_thread(ctx: Context):
        both.wait()
        return ctx.read_resource("leaf://async")[0].content

    @server.tool
    async def holds_the_loop():
        both.wait()
        with Client(server) as client:
            return client.call_tool("leaf_def").text

    with DirectClient(server) as client:
        for id in [begin(client, "holds_the_thread"), begin(client, "holds_the_loop")]:
            text = outcome(client.reply(id))
            assert text == "leaf" or "block" in text


def test_a_read_is_not_refused_for_the_bytes_of_the_calls_behind_it():
    server, gate = make(max_threads=1), threading.Event()

    @server.tool
    def read(ctx: Context):
        gate.wait(20)
        return ctx.read_resource("leaf://def")[0].content

    with DirectClient(server) as client:
        id = begin(client, "read")
        for size in range(24, -1, -1):  # Halving the size fills the room to its last KiB.
            for _ in range(3 if size == 24 else 1):
                begin(client, "nap", seconds=0, padding="x" * (1 << size))
        gate.set()
        assert outcome(client.reply(id)) == "leaf"


def test_awaiting_a_read_that_fails_at_once_lets_the_loop_run():
    server = MCPServer()

    @server.tool
    async def read(ctx: Context):
        ran = []
        asyncio.get_running_loop().call_soon(ran.append, "ran")
        with contextlib.suppress(MCPError):
            await ctx.read_resource("no://such")
        return str(ran)

    with DirectClient(server) as client:
        assert text_of(client.call("read")) == "['ran']"


@pytest.mark.parametrize("kind", [MiniServer, MCPServer])
def test_an_exception_that_cannot_be_printed_is_answered(kind):
    body = f"""
        server = {kind.__name__}()

        class Unprintable(ToolError):
            def __str__(self):
                return self.missing

        @server.tool
        def fail():
            raise Unprintable
    """
    with PipeClient(script(body)) as client:
        assert client.call("fail")["isError"]


def test_cancelling_a_call_cancels_the_read_that_it_awaits():
    server, events = MCPServer(), []

    @server.resource("slow://one")
    async def slow():
        events.append("began")
        try:
            await asyncio.sleep(600)
        finally:
            events.append("ended")

    @server.tool
    async def read(ctx: Context):
        await ctx.read_resource("slow://one")

    with DirectClient(server) as client:
        id = begin(client, "read")
        eventually(lambda: events)
        client.cancel(id)
        eventually(lambda: events == ["began", "ended"])
