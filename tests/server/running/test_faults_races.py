"""Cancellation, time-outs, takeover of the reader and shutdown, each racing with the reply.

The server runs with a tiny switch interval, so its threads change places at every chance. Set
MINIMCP_RACE_SCALE=50 for a longer run.
"""

import collections
import contextlib
import json
import os
import random
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from rawclient import eventually, modern_request, text_of, web_server
from rawhttp import call, dial, read_response

from minimcp import Client, MCPError

SCALE = int(os.environ.get("MINIMCP_RACE_SCALE", 1))
SERVER = """
import asyncio, collections, sys, time
from minimcp import Context, MCPServer
sys.setswitchinterval(1e-6)
server = MCPServer(sse_path="/sse", %s)
runs, inside, most = [], [], [0]

def pause(n):
    "Mostly none, so that the reader runs the call itself; else about as long as a takeover."
    return (n %% 7) / 1000 if n %% 5 == 0 else 0

@server.tool
def plain(n: int, ctx: Context, limit: float = 0) -> int:
    runs.append(n)
    limit and ctx.set_timeout(limit)
    inside.append(n)
    most[0] = max(most[0], len(inside))
    pause(n) and time.sleep(pause(n))
    inside.pop()
    return n

@server.tool
async def awaited(n: int, ctx: Context, limit: float = 0) -> int:
    runs.append(n)
    limit and ctx.set_timeout(limit)
    await asyncio.sleep(pause(n))
    return n

@server.tool
def asks(n: int, ctx: Context, limit: float = 0) -> int:
    runs.append(n)
    return int(ctx.sample(str(n)).text)

@server.resource("state://all")
def state():
    engine = server._core
    lanes = engine.lifespan.scheduler._lanes[0]
    places = [len(lanes["threads"].running), len(lanes["tasks"].running), len(engine.dialogues)]
    return dict(twice=len(runs) - len(set(runs)), most=most[0], places=places)

def through(ctx):
    yield

if %r:
    server.middleware(through)
server.run("http", port=int(sys.argv[1])) if sys.argv[1:] else server.run()
"""


def line(message):
    return json.dumps(message).encode() + b"\n"


def cancellation(id):
    return {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": id}}


@pytest.mark.parametrize(
    "settings, middleware, most",
    [("", False, 64), ("max_threads=1", False, 1), ("max_threads=1", True, 1), ("serial=1", 1, 1)],
)
def test_on_stdio_each_call_ends_once(settings, middleware, most):
    dice, cancelled, replies = random.Random(1), set(), []
    command = [sys.executable, "-c", SERVER % (settings, middleware)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:

        def exchange(messages, awaited):
            process.stdin.write(b"".join(map(line, messages)))
            process.stdin.flush()
            while awaited:
                replies.append(json.loads(process.stdout.readline()))
                awaited.discard(replies[-1]["id"])
            return replies[-1]

        for first in range(0, 400 * SCALE, 4):
            messages = []
            for n in range(first, first + 4):
                arguments = {"n": n, "limit": dice.choice([0, 0, 0, 0.001])}
                name = dice.choice(["plain", "plain", "plain", "awaited"])
                params = {"name": name, "arguments": arguments}
                messages.append(modern_request("tools/call", params, n))
            cancelled.add(victim := first + dice.randrange(4))
            exchange([*messages, cancellation(victim)], set(range(first, first + 4)) - cancelled)

        def settled():
            request = modern_request("resources/read", {"uri": "state://all"}, "state")
            state = json.loads(exchange([request], {"state"})["result"]["contents"][0]["text"])
            return state if state["places"] in ([0, 0, 0], [1, 0, 0]) else None  # this very call

        state = eventually(settled)
        process.stdin.close()
        replies += map(json.loads, process.stdout)
    replies = [reply for reply in replies if reply["id"] != "state"]
    assert set(collections.Counter(reply["id"] for reply in replies).values()) == {1}
    for reply in replies:
        if "error" in reply:
            assert "took over" in reply["error"]["message"]
        else:
            assert text_of(reply["result"]) == str(reply["id"])
    assert state["twice"] == 0 and state["most"] <= most


@pytest.fixture(scope="module")
def web():
    with web_server("-c", SERVER % ("input_timeout=0.3", False), "{port}") as process:
        process.port = int(process.base.rpartition(":")[2])
        process.numbers = iter(range(10**9))
        yield process


@contextlib.contextmanager
def switching_often():
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        yield
    finally:
        sys.setswitchinterval(usual)


@pytest.mark.parametrize(
    "path, revision",
    [("/mcp", "2026-07-28"), ("/mcp", "2025-11-25"), ("/sse", None), ("", None)],
    ids=["modern", "legacy", "sse", "stdio"],
)
def test_callers_that_give_up_at_any_moment_get_no_other_s_reply(web, path, revision):
    def caller(seed):
        dice = random.Random(seed)
        for _ in range(30 * SCALE):
            n, timeout = next(web.numbers), dice.choice([20, 20, dice.uniform(0.0005, 0.008)])
            name = dice.choice(["plain", "plain", "awaited", "asks"])
            try:
                assert client.call_tool(name, {"n": n}, timeout=timeout).text == str(n)
            except MCPError as error:
                if not (timeout < 1 and "timed out" in error.message or "in time" in error.message):
                    raise

    def settled():
        state = json.loads(client.read_resource("state://all").contents[0].text)
        return state if state["places"] in ([0, 0, 0], [1, 0, 0]) else None

    def on_sample(request):
        return request["messages"][0]["content"]["text"]

    stdio = [sys.executable, "-c", SERVER % ("input_timeout=0.3", False)]
    target, env = web.base + path if path else stdio, {"PYTHONPATH": os.environ["PYTHONPATH"]}
    with Client(target, env=env, protocol_version=revision, on_sample=on_sample) as client:
        client.list_tools()
        with switching_often(), ThreadPoolExecutor(5) as pool:
            list(pool.map(caller, range(5)))
        assert eventually(settled)["twice"] == 0
        assert client.stderr == ""


def test_pipelined_requests_keep_their_order_through_takeovers(web):
    def caller(_):
        numbers = [next(web.numbers) for _ in range(100 * SCALE)]
        data = b"".join(call(("plain", "awaited")[n % 9 == 0], n, n=n) for n in numbers)
        with dial(web) as (sock, file):
            threading.Thread(target=sock.sendall, args=(data,)).start()
            for n in numbers:
                reply = json.loads(read_response(file)[1])
                assert (reply["id"], text_of(reply["result"])) == (n, str(n))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(caller, range(4)))


REPORTING = (SERVER % ("", False)) + "open(sys.argv[2], 'w').write(repr(runs))"


@pytest.mark.parametrize("round", range(SCALE))
def test_every_call_that_ran_before_a_shutdown_has_its_reply(tmp_path, round):
    answered = []

    def caller(first):
        with contextlib.suppress(OSError, IndexError), dial(process) as (sock, file):
            for n in range(first, 10**6, 4):
                sock.sendall(call(("plain", "awaited")[n % 3 == 0], n, n=n))
                answered.append(int(text_of(json.loads(read_response(file)[1])["result"])))

    with web_server("-c", REPORTING, "{port}", str(tmp_path / "runs")) as process:
        process.port = int(process.base.rpartition(":")[2])
        with ThreadPoolExecutor(4) as pool:
            callers = pool.map(caller, range(4))
            eventually(lambda: len(answered) > 100)
            process.send_signal(signal.SIGTERM)
            list(callers)
        assert process.wait(20) == 0
    assert sorted(json.loads((tmp_path / "runs").read_text())) == sorted(answered)
