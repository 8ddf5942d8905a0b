"""Each `await ctx.…` lets the loop run, and is a point at which a tool can be cancelled."""

import asyncio

import pytest
from rawclient import LEGACY, eventually, text_of
from scheduled_server import AWAITS, handled, make
from ways import STREAMING_WAYS, WAYS, begin, client_of, count, scheduled
from wirecheck import NEWEST

from minimcp import AsyncClient, MCPServer

HAS_EAGER_TASKS = hasattr(asyncio, "eager_task_factory")  # from Python 3.12
# A modern client cancels over HTTP by hanging up, which WSGI learns of only from a later write.
CANCELLING = [(way, LEGACY) for way in WAYS] + [(way, NEWEST) for way in ("stdio", "http", "asgi")]


def cancel_at_each_await(client):
    if not client.modern:
        client.result("logging/setLevel", {"level": "error"})
    for on in AWAITS:
        id = begin(client, "spin", on=on)
        # `counts` is async too, so it answers only if the loop runs.
        eventually(lambda on=on: count(client, f"spun on {on}"))
        client.cancel(id)
        eventually(lambda on=on: count(client, f"cancelled on {on}"))
    assert [message for message in client.unread if "id" in message] == []


@pytest.mark.parametrize(("way", "revision"), CANCELLING)
def test_others_go_on_and_the_tool_can_be_cancelled(way, revision):
    with scheduled(way, revision) as client:
        cancel_at_each_await(client)


@pytest.mark.parametrize("way", STREAMING_WAYS)
def test_what_was_sent_leaves_before_the_tool_goes_on(way):
    server = make()
    params = {"name": "report_then_block", "_meta": {"progressToken": 1}}
    with scheduled(way) if way == "stdio" else client_of(server, way) as client:
        id = client.begin("tools/call", params)
        assert client.notice("progress")["params"]["progress"] == 1
        if way == "asgi":  # The tool is blocking the web server itself.
            handled(server, "open_gate_from_a_thread")
        else:
            client.call("open_gate_from_a_thread")
        assert text_of(client.reply(id)["result"]) == "True"


@pytest.mark.parametrize("eager", [False, True] if HAS_EAGER_TASKS else [False])
def test_an_async_client_runs_and_cancels_tools_on_its_own_loop(eager):
    server = MCPServer()

    async def main():
        loop = asyncio.get_running_loop()
        if eager:
            loop.set_task_factory(asyncio.eager_task_factory)
        started, cancelled = loop.create_future(), loop.create_future()

        @server.tool
        async def wait():
            started.set_result(asyncio.get_running_loop())
            try:
                await asyncio.sleep(600)
            except asyncio.CancelledError:
                cancelled.set_result(True)
                raise

        async with AsyncClient(server) as client:
            call = asyncio.ensure_future(client.call_tool("wait"))
            assert await asyncio.wait_for(started, 20) is loop
            call.cancel()
            assert await asyncio.wait_for(cancelled, 20)

    asyncio.run(main())


if HAS_EAGER_TASKS:

    @pytest.mark.parametrize("way", WAYS)
    def test_cancellation_with_eager_tasks(way):
        with scheduled(way, LEGACY) as client:
            assert not client.call("start_tasks_eagerly").get("isError")
            id = begin(client, "sleep", seconds=600)
            eventually(lambda: count(client, "slept"))
            client.cancel(id)
            eventually(lambda: count(client, "cancelled"))
            cancel_at_each_await(client)
