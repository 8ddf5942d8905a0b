"""The stdio transport, through real pipes."""

import json
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from rawclient import BEHAVIOUR_SERVER, PipeClient, eventually, modern_request, text_of
from scripts import call, pipe, script
from support import ROOT


def test_only_messages_reach_stdout():
    server = script("""
        import ctypes, subprocess
        print("before run")

        @server.tool
        def noisy() -> str:
            print("from print 你好")
            os.write(1, b"from the descriptor")
            sys.__stdout__.write("from the old stream")
            ctypes.CDLL(None).printf(b"from C")
            child = "import sys; print('child read', len(sys.stdin.read()))"
            subprocess.run([sys.executable, "-c", child])
            return sys.stdin.read()
    """)
    replies, errors = pipe(server, call("noisy") + b" " * 200_000 + call("noisy", 2), LC_ALL="C")
    assert [text_of(reply["result"]) for reply in replies] == ["", ""]
    for text in ("before run", "print", "descriptor", "old stream", "from C", "child read 0"):
        assert text in errors


def test_the_streams_are_given_back():
    replies, _ = pipe(script("server.run()\nprint('[1]')"), b"")
    assert replies == [[1]]


@pytest.mark.parametrize("environment", [{"LC_ALL": "C"}, {"PYTHONIOENCODING": "cp1252"}])
def test_the_wire_is_utf8_however_it_was_saved(environment):
    line = call("echo", text="é你\u2028")[:-1]
    data = b"\xef\xbb\xbf" + line + b"\r\n\r\n \n\xef\xbb\xbf\n" + line  # no final newline
    replies, _ = pipe([BEHAVIOUR_SERVER], data, **environment)
    assert [text_of(reply["result"]) for reply in replies] == ["é你\u2028"] * 2


def test_a_bad_line_costs_only_itself():
    bad = {
        b"{oops": (-32700, None),
        b'"\xff"': (-32700, None),
        b'{"jsonrpc":"2.0","id":1,"method":"ping","params":{"x":NaN}}': (-32700, 1),
        b'{"jsonrpc":"2.0","id":1,"method":': (-32700, None),
        b"[" * 200_000: (-32700, None),
        b"42": (-32600, None),
        b"[]": (-32600, None),
        b'{"id":7,"method":"ping"}': (-32600, 7),
        b'{"jsonrpc":"2.0","id":"a"}': (-32600, "a"),
        b'{"jsonrpc":"2.0","id":null,"method":"ping"}': (-32600, None),
        b'{"jsonrpc":"2.0","id":true,"method":"ping"}': (-32600, None),
        b'{"jsonrpc":"2.0","id":1,"method":"ping","params":[]}': (-32602, 1),
        b'{"jsonrpc":"2.0","id":1,"method":"tools/list"}': (-32602, 1),
    }
    silent = [
        b'{"jsonrpc":"2.0","id":[],"result":{}}',
        b'{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":{}}}',
        b'{"jsonrpc":"2.0","method":"notifications/cancelled","params":7}',
        b'{"jsonrpc":"2.0","method":"tools/call","params":{"name":"add"}}',
    ]
    replies, _ = pipe([BEHAVIOUR_SERVER], b"\n".join([*bad, *silent, call("add", a=1)]))
    assert text_of(replies.pop()["result"]) == "1"
    assert [(reply["error"]["code"], reply.get("id")) for reply in replies] == list(bad.values())
    assert all(reply.get("id", 0) is not None for reply in replies)


def test_a_message_past_the_limit_is_refused_with_its_id():
    server = script("server.add_tool(lambda text: len(text), 'size')", "max_message_size=100_000")
    last = {
        "method": "tools/call",
        "params": {"id": 0, "x": "y" * 10**6},
        "jsonrpc": "2.0",
        "id": 2,
    }
    data = call("size", text="x" * 10**6) + json.dumps(last).encode() + b"\n"
    replies, _ = pipe(server, data + call("size", 3, text="x" * 99_000))
    assert [reply["id"] for reply in replies] == [1, 2, 3]
    assert "max_message_size" in replies[0]["error"]["message"]
    assert text_of(replies[2]["result"]) == "99000"


def test_128_levels_of_nesting():
    value = []
    for _ in range(127):
        value = [value]
    replies, _ = pipe(script("server.add_tool(lambda v: v, 'same')"), call("same", v=value))
    assert replies[0]["result"]["structuredContent"] == {"result": value}


@pytest.mark.parametrize("revision", ["2024-11-05", "2025-03-26", "2025-06-18", "2026-07-28"])
def test_batches(revision):
    def part(id, name, **arguments):
        params = {"name": name, "arguments": arguments}
        return {"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params}

    notice = {"jsonrpc": "2.0", "method": "notifications/other"}
    with PipeClient([BEHAVIOUR_SERVER], revision) as client:
        client.send([part(5, "add", a=1), notice, part(6, "echo", text="e"), modern_request("x")])
        reply = client.take()
        if revision != "2025-03-26":
            assert reply["error"]["code"] == -32600
            return
        outcomes = {r["id"]: text_of(r["result"]) if "result" in r else "refused" for r in reply}
        assert outcomes == {5: "1", 6: "e", 1: "refused"}
        client.send([notice, {**notice, "method": "initialize"}])
        assert client.result("ping") == {} and client.unread == []


@pytest.mark.parametrize("settings", ["", "serial=True"])
def test_a_flood_is_answered_in_full_before_exit(settings):
    server = script("""
        server.add_tool(lambda n: n, "plain")

        @server.tool
        async def later(n: int) -> int:
            return n
    """, settings)  # fmt: skip
    data = b"".join(call(("plain", "later")[n % 2], n % 3000, n=n) for n in range(6000))
    replies, _ = pipe(server, data)
    assert sorted(int(text_of(reply["result"])) for reply in replies) == list(range(6000))


HANGS = {
    "printing": ("def hang():\n    while True: print('x' * 50); time.sleep(0.001)", ""),
    "serial": ("def hang(): time.sleep(600)", "serial=True"),
    "in a pool": ("async def hang(): await __import__('asyncio').to_thread(time.sleep, 600)", ""),
    "blocking the loop": ("async def hang(): time.sleep(600)", ""),
}


@pytest.mark.parametrize("kind", HANGS)
def test_the_process_exits_though_a_tool_hangs(kind):
    tool, settings = HANGS[kind]
    body = f"import atexit; atexit.register(os.write, 2, b'tidied')\n@server.tool\n{tool}\n"
    replies, errors = pipe(
        script(body + "server.run(shutdown_timeout=0.2)", settings), call("hang")
    )
    assert "shut down" in replies[0]["error"]["message"]
    assert "tidied" in errors and "Traceback" not in errors and "Fatal" not in errors


LIFESPAN = """
    import contextlib

    @contextlib.contextmanager
    def lifespan(server):
        print("entered")
        yield
        print("left")

    server = MCPServer(lifespan=lifespan)
    server.add_tool(lambda: "x" * 100_000, "big")
"""


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_ends_it_in_order(number):
    with PipeClient(script(LIFESPAN), stderr=subprocess.PIPE) as client:
        id = client.begin("subscriptions/listen", {"notifications": {}})
        client.take()
        client.process.send_signal(number)
        assert client.reply(id)["result"]["resultType"] == "complete"
        assert client.process.wait(20) == 0
    with client.process.stderr as errors:
        assert errors.read().split() == [b"entered", b"left"]


def test_the_client_dies():
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, *script(LIFESPAN)], **pipes) as process:
        process.stdin.write(call("big") * 20)
        process.stdin.flush()
        process.stdout.read(10)
        process.stdout.close()
        assert process.wait(20) == 0
        assert process.stderr.read().split() == [b"entered", b"left"]


def test_a_plain_server_loads_nothing_heavy():
    server = script('''
        @server.tool
        def add(a: int, b: int = 0) -> int:
            """Add."""
            return a + b

        server.add_tool(lambda: list(sys.modules), "modules")
    ''')
    server[1] = server[1].replace("import *", "import MCPServer")
    with PipeClient(["-S", *server]) as client:
        assert text_of(client.call("add", a=1)) == "1"
        loaded = set(client.call("modules")["structuredContent"]["result"])
    heavy = "asyncio http dataclasses inspect logging socket orjson uvloop"
    assert loaded.isdisjoint([*heavy.split(), "minimcp.schema.validate.validator"])


def test_an_idle_server_wakes_no_thread():
    def switches():
        statuses = Path(f"/proc/{client.process.pid}/task").glob("*/status")
        return [re.findall(r"ctxt_switches:\s*(\d+)", status.read_text()) for status in statuses]

    def sleeps():
        before = switches()
        time.sleep(0.3)
        return before and before == switches()

    with PipeClient([BEHAVIOUR_SERVER]) as client:
        for _ in range(5):
            assert client.call("add", a=1) and client.call("echo", text="a")
        assert sys.platform != "linux" or eventually(sleeps)


def test_the_core_alone_serves():
    with PipeClient([str(ROOT / "examples" / "core_only.py")], "2025-06-18") as client:
        assert client.result("tools/list")["tools"][0]["name"] == "shout"
        assert text_of(client.call("shout", text="hi")) == "HI"
        client.modern, client.revision = True, "2026-07-28"
        assert "2024-11-05" in client.result("server/discover")["supportedVersions"]
        assert client.call("shout", text="hi")["resultType"] == "complete"
