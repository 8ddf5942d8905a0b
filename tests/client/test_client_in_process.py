"""Both clients with a server in this process."""

import asyncio
import concurrent.futures
import contextlib
import contextvars
import json
import subprocess
import sys
import threading

import pytest
from clientsupport import fails
from scripted_server import Scripted

from minimcp import REQUEST_TIMEOUT, AsyncClient, Client, MCPServer


def adder(**options):
    server = MCPServer("adder", **options)

    @server.tool()
    def add(a: int, b: int) -> int:
        return a + b

    return server


def test_async_tools_and_the_lifespan_run_on_the_caller_s_loop():
    loops = []

    @contextlib.asynccontextmanager
    async def lifespan(server):
        loops.append(asyncio.get_running_loop())
        yield
        loops.append(asyncio.get_running_loop())

    server = MCPServer("s", lifespan=lifespan)

    @server.tool()
    async def note() -> None:
        loops.append(asyncio.get_running_loop())

    async def main():
        async with AsyncClient(server) as client:
            await client.call_tool("note")
        return asyncio.get_running_loop()

    loop = asyncio.run(main())
    assert loops == [loop] * 3


def test_a_tool_sees_the_context_variables_of_the_task_that_connected():
    server, user = MCPServer("s"), contextvars.ContextVar("user", default="nobody")

    @server.tool()
    async def who() -> str:
        return user.get()

    async def main():
        user.set("ada")
        async with AsyncClient(server) as client:
            return (await client.call_tool("who")).text

    assert asyncio.run(main()) == "ada"


@contextlib.asynccontextmanager
async def async_lifespan(server):
    yield


@pytest.mark.parametrize("lifespan", [None, async_lifespan])
def test_one_async_client_serves_one_loop_after_another(lifespan):
    server, loops = MCPServer("s", lifespan=lifespan), []

    @server.tool()
    async def note() -> None:
        loops.append(asyncio.get_running_loop())

    async def call():
        await client.call_tool("note")
        return asyncio.get_running_loop()

    client = AsyncClient(server)
    assert [asyncio.run(call()) for _ in range(2)] == loops
    asyncio.run(client.close())


NEVER_CLOSED = """
import asyncio, contextlib
from minimcp import AsyncClient, MCPServer

@contextlib.asynccontextmanager
async def lifespan(server):
    yield

client = AsyncClient(MCPServer("s", lifespan=lifespan))
print(asyncio.run(client.list_tools()))
"""


def test_an_async_client_that_is_never_closed_lets_the_program_end():
    done = subprocess.run([sys.executable, "-c", NEVER_CLOSED], capture_output=True, timeout=60)
    assert (done.returncode, done.stdout.strip(), done.stderr) == (0, b"[]", b"")


def test_an_async_client_that_is_never_used_lets_the_program_end():
    program = "from minimcp import AsyncClient; client = AsyncClient(['unused'])"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, b"")


def test_a_server_with_only_handle_is_a_target(make):
    class HandleOnly:
        def handle(self, data):
            threads.add(threading.current_thread())
            return server.handle(data)

    server, threads = adder(), set()
    with contextlib.closing(server), make(HandleOnly()) as client:
        assert client.call_tool("add", {"a": 1, "b": 2}).structured_content == {"result": 3}
    assert threads == {getattr(client, "thread", threading.current_thread())}


def listings_in(sent):
    return [json.loads(data).get("method") for data in sent].count("tools/list")


def test_tasks_that_make_their_first_calls_together_share_one_listing():
    async def main():
        async with AsyncClient(service.url, trace=lambda way, data: sent.append(data)) as client:
            calls = [client.call_tool("add", {"a": n, "b": 0}) for n in range(100)]
            return [result.text for result in await asyncio.gather(*calls)]

    sent = []
    with adder().start("http", port=0) as service:
        assert asyncio.run(main()) == [str(n) for n in range(100)]
    assert listings_in(sent) == 1


@pytest.mark.parametrize("tool", ["listed", "unlisted"])
def test_threads_share_one_listing_and_a_hasty_one_times_out_alone(tool):
    server, sent = Scripted("s", "listed"), []
    listing, go = threading.Event(), threading.Event()
    server.before_list = lambda: listing.set() or not go.wait(20)
    client = Client(server, trace=lambda way, data: sent.append(data))
    with client, concurrent.futures.ThreadPoolExecutor(8) as pool:
        calls = [pool.submit(client.call_tool, tool) for _ in range(8)]
        assert listing.wait(20)
        with fails(REQUEST_TIMEOUT):
            client.call_tool(tool, timeout=0.1)
        go.set()
        assert [call.result().text for call in calls] == [f"s {tool}"] * 8
    assert listings_in(sent) == 1
