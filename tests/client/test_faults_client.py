"""The client against servers that restart, stall, flood or die."""

import asyncio
import contextlib
import json
import subprocess
import sys
import textwrap
import time

import pytest
from clientsupport import client_threads, threads_left_since

from minimcp import AsyncClient, Client, Context, MCPError, MCPServer

# A modern stdio server in a few lines. `on_call(id)` is what it does for a tool call.
SCRIPTED = """
import json, os, sys, time
out = sys.stdout.buffer

def line(**message):
    return json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\\n"

def result(id, **fields):
    return line(id=id, result={"resultType": "complete", **fields})

TOOLS = []
%s
for request in map(json.loads, sys.stdin):
    if request.get("method") == "tools/call":
        on_call(request["id"])
    elif "id" in request and "method" in request:
        fields = {"supportedVersions": ["2026-07-28"], "capabilities": {}, "tools": TOOLS}
        out.write(result(request["id"], **fields))
    out.flush()
"""


def scripted(body):
    return [sys.executable, "-S", "-c", SCRIPTED % textwrap.dedent(body)]


def test_a_tool_that_asks_after_a_restart_does_not_run_twice():
    """The new process learns that the session is lost only once the tool has begun."""
    charges = []

    def shop():
        server = MCPServer()

        @server.tool
        def buy(ctx: Context):
            charges.append(1)
            return ctx.list_roots().roots[0].uri

        return server

    with shop().start("http", port=0) as service:
        client = Client(service.url, protocol_version="2025-11-25", roots=["file:///a"])
        client.list_tools()
    with contextlib.closing(client), shop().start("http", port=service.port):
        with contextlib.suppress(MCPError):
            client.call_tool("buy")
        assert len(charges) <= 1
        assert client.call_tool("buy").text == "file:///a"


@pytest.mark.parametrize("code", [-32020, -32021, -32022, -32600])
def test_an_error_that_a_tool_passes_on_does_not_make_it_run_twice(code):
    runs, server = [], MCPServer()

    @server.tool
    def gateway():
        runs.append(1)
        raise MCPError(code, "from the session upstream")

    with server.start("http", port=0) as service, Client(service.url) as client:
        with pytest.raises(MCPError, match="upstream"):
            client.call_tool("gateway")
    assert runs == [1]


def test_a_reply_may_come_byte_by_byte_and_half_of_one_is_an_error():
    server = scripted("""
        calls = []
        def on_call(id):
            calls.append(id)
            data = result(id, content=[{"type": "text", "text": "whole"}])
            for byte in data if len(calls) == 1 else data[:-20]:
                os.write(1, bytes([byte]))
                time.sleep(0.0002)
            if len(calls) == 2:
                os.kill(os.getpid(), 9)
    """)
    with Client(server) as client:
        assert client.call_tool("any").text == "whole"
        with pytest.raises(MCPError, match="exited with code -9"):
            client.call_tool("any")


PEAK_KILOBYTES = """
import json, sys, threading
from minimcp import Client
over = threading.Event()
with Client(json.loads(sys.argv[1]), on_change=lambda notice: over.wait()) as client:
    client.call_tool("any")
    over.set()
    print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0], flush=True)
"""


@pytest.mark.parametrize(
    "message",
    [
        'line(id="x" * 2**20, method="ping")',  # It never reads the answers.
        'line(method="notifications/resources/updated", params={"uri": "x" * 2**20})',
        'b"x" * 2**20',  # one endless line
    ],
    ids=["requests", "notices", "line"],
)
def test_a_flood_from_the_server_is_not_kept(message):
    server = scripted(f"""
        def on_call(id):
            data = {message}
            for _ in range(200):
                out.write(data)
            out.write(b"\\n" + result(id, content=[]))
            out.flush()
            os._exit(0)
    """)
    command = [sys.executable, "-c", PEAK_KILOBYTES, json.dumps(server)]
    assert int(subprocess.check_output(command, timeout=60)) < 160 * 1024


def test_nesting_near_the_interpreter_s_limit_gives_a_result_or_an_mcp_error():
    server = scripted("""
        cases = iter([(place, depth) for depth in range(900, 1030, 3) for place in range(4)])
        def on_call(id):
            place, depth = next(cases)
            data = [
                line(id=id, error="HERE"),
                line(id=id, error={"code": 1, "message": "HERE"}),
                result(id, content=["HERE"], structuredContent="HERE"),
                line(method="HERE") + result(id, content=[]),
            ][place]
            out.write(data.replace(b'"HERE"', b"[" * depth + b" " * 4096 + b"]" * depth))
    """)
    with Client(server, timeout=5) as client:
        for _ in range(len(range(900, 1030, 3)) * 4):
            try:
                client.call_tool("any")
            except MCPError as error:
                assert "timed out" not in error.message


def test_a_pattern_that_explodes_under_backtracking_does_not_hang_the_client():
    server = scripted("""
        schema = {"type": "object", "properties": {"a": {"pattern": "^(a+)+$"}}}
        TOOLS = [{"name": "any", "inputSchema": {"type": "object"}, "outputSchema": schema}]
        def on_call(id):
            out.write(result(id, content=[], structuredContent={"a": "a" * 200 + "!"}))
    """)
    with Client(server) as client, pytest.raises(MCPError, match="outputSchema"):
        client.call_tool("any")


SHORT_OF_DESCRIPTORS = """
import json, os, resource, sys
from minimcp import Client, MCPError
target = json.loads(sys.argv[1])
with Client(target) as client:
    pass
resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
held = []
try:
    while True:
        held.append(os.open(os.devnull, os.O_RDONLY))
except OSError:
    failures = 0
for _ in range(20):
    try:
        with Client(target) as client:
            client.list_tools()
        break
    except MCPError:
        failures += 1
        os.close(held.pop())
else:
    sys.exit("failed tries kept the descriptors that were freed")
assert failures
"""


@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_running_out_of_descriptors_is_an_mcp_error_and_leaks_none(transport):
    with MCPServer().start("http", port=0) as service:
        target = service.url if transport == "http" else scripted("")
        command = [sys.executable, "-c", SHORT_OF_DESCRIPTORS, json.dumps(target)]
        subprocess.run(command, check=True, timeout=60)


@pytest.mark.parametrize("revision", ["2026-07-28", "2025-11-25"])
def test_cancelled_tasks_leave_no_reply_on_a_shared_connection(revision):
    server, runs = MCPServer(), []

    @server.tool
    def echo(n: int) -> int:
        runs.append(n)
        time.sleep(n % 4 / 1000)
        return n

    async def caller(client, first):
        for n in range(first, first + 25):
            task = asyncio.ensure_future(client.call_tool("echo", {"n": n}))
            if n % 3:
                asyncio.get_running_loop().call_later(n % 7 / 1000, task.cancel)
            await asyncio.wait([task])
            assert task.cancelled() or task.result().text == str(n)

    async def main():
        async with AsyncClient(service.url, protocol_version=revision) as client:
            await client.list_tools()
            await asyncio.gather(*(caller(client, first) for first in range(0, 150, 25)))

    before = client_threads()
    with server.start("http", port=0) as service:
        asyncio.run(main())
    assert len(runs) == len(set(runs)) >= 50
    assert not threads_left_since(before)
