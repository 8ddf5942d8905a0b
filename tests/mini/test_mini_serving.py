"""What MiniServer refuses, and how it treats its streams and its process."""

import functools
import json
import signal
import subprocess
import sys
import textwrap
import threading

import pytest
from copies import BARE_HOST, copy, isolated, isolated_arguments
from rawclient import PipeClient, text_of
from scripts import call, pipe
from support import ROOT

from minimcp import Context, MiniServer

PROGRAM = """
import os, sys, time
from minimcp import MiniServer

server = MiniServer(max_message_size=1000)

@server.tool
def echo(text: str) -> str:
    return text

{body}
"""


@pytest.fixture(params=["package", "mini file"])
def folder(request):
    return ROOT if request.param == "package" else copy("mini")


def program(folder, body="server.run()"):
    return isolated_arguments(folder, PROGRAM.format(body=textwrap.dedent(body)))


def texts(replies):
    return [text_of(reply["result"]) for reply in replies]


def test_it_needs_no_thread_socket_event_loop_or_subprocess(folder):
    body = """
        @server.tool
        def crash():
            raise KeyError

        print(server.handle(sys.argv[1]).decode(), flush=True)
        server.run()
    """
    code = BARE_HOST + PROGRAM.format(body=textwrap.dedent(body))
    command = [*isolated_arguments(folder, code), call("echo", text="handled").decode()]
    replies, _ = pipe(command, call("crash") + call("echo", text="piped"))
    assert texts(replies)[::2] == ["handled", "piped"]
    assert replies[1]["result"]["isError"]


@pytest.mark.parametrize(
    "use", ["threading.Thread().start()", "import socket", "import asyncio", "import subprocess"]
)
def test_the_bare_host_really_lacks_those(use):
    code = f"{BARE_HOST}\ntry:\n    {use}\nexcept (ImportError, TypeError):\n    print('lacking')"
    assert isolated(ROOT, code) == "lacking\n"


def test_whatever_a_tool_prints_goes_to_stderr_and_it_cannot_read_the_messages(folder):
    body = """
        early = sys.stdout

        @server.tool
        def noisy() -> str:
            print("by print")
            early.write("by an early reference")
            os.write(1, b"by descriptor")
            os.system("echo by a child")
            return repr(os.read(0, 100))

        server.run()
        print('{"after": "run"}')
    """
    # The blank lines keep input waiting in the pipe while the tool reads.
    data = call("noisy") + b"\n" * 100_000 + call("echo", text="next")
    (*replies, last), errors = pipe(program(folder, body), data)
    assert texts(replies) == ["b''", "next"]
    assert last == {"after": "run"}
    for way in ("print", "an early reference", "descriptor", "a child"):
        assert f"by {way}" in errors


def test_a_bom_crlf_blank_lines_and_a_last_line_with_no_end(folder):
    lines = [call("echo", text=text).strip() for text in "abc"]
    data = b"\xef\xbb\xbf" + lines[0] + b"\r\n\r\n \n" + lines[1] + b"\r\n" + lines[2]
    assert texts(pipe(program(folder), data)[0]) == ["a", "b", "c"]


@pytest.mark.parametrize("end", [b"\n", b"\r\n"])
def test_a_line_past_the_limit_is_refused_with_its_id(folder, end):
    room = 1000 - len(call("echo", text="").strip())
    sizes = [room, room + 1, room + 2, 300_000, 1]
    lines = [call("echo", id, text="x" * size).strip() for id, size in enumerate(sizes)]
    replies, _ = pipe(program(folder), end.join(lines) + end)
    assert [reply["id"] for reply in replies] == [0, 1, 2, 3, 4]
    assert texts(replies[::4]) == ["x" * room, "x"]
    for reply in replies[1:4]:
        assert "max_message_size (1000 bytes)" in reply["error"]["message"]


def test_a_broken_line_costs_only_itself(folder):
    data = b"{\n\xff\n" + b"[" * 999 + b"\n" + call("echo", text="alive")
    *refusals, reply = pipe(program(folder), data)[0]
    assert [refusal["error"]["code"] for refusal in refusals] == [-32700] * 3
    assert texts([reply]) == ["alive"]


def test_sys_exit_fails_only_that_call(folder):
    body = """
        @server.tool
        def leave():
            sys.exit(3)

        server.run()
    """
    replies, errors = pipe(program(folder, body), call("leave") + call("echo", text="alive"))
    assert replies[0]["result"]["isError"]
    assert texts(replies[1:]) == ["alive"]
    assert "SystemExit" in errors


@pytest.mark.skipif(sys.platform == "win32", reason="Ctrl-C cannot be sent to one process")
@pytest.mark.parametrize("busy", [False, True], ids=["idle", "in a tool"])
def test_ctrl_c_makes_run_return(folder, busy):
    body = """
        @server.tool
        def hang():
            os.write(2, b"hanging\\n")
            while True:
                time.sleep(0.01)

        server.run()
        print("returned", file=sys.stderr)
    """
    with PipeClient(program(folder, body), stderr=subprocess.PIPE) as client:
        with client.process.stderr as errors:
            assert text_of(client.call("echo", text="up")) == "up"
            if busy:
                client.begin("tools/call", {"name": "hang"})
                assert errors.readline() == b"hanging\n"
            client.process.send_signal(signal.SIGINT)
            assert client.process.wait(20) == 0
            assert errors.read() == b"returned\n"


def test_it_ends_quietly_when_the_client_stops_reading(folder):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([sys.executable, *program(folder)], **pipes) as process:
        process.stdout.close()
        process.stdin.write(call("echo", text="unheard"))
        process.stdin.flush()
        assert process.wait(20) == 0
        assert process.stderr.read() == b""


def test_handle_takes_text_or_bytes_and_runs_the_tool_on_the_calling_thread():
    server = MiniServer(max_message_size=1000)
    server.add_tool(lambda text="": str(threading.get_ident()), "where")
    for message in (call("where"), call("where").decode(), b"\xef\xbb\xbf" + call("where")):
        assert texts([json.loads(server.handle(message))]) == [str(threading.get_ident())]
    assert server.handle('{"jsonrpc": "2.0", "method": "notifications/initialized"}') is None
    refusal = json.loads(server.handle(call("where", 7, text="x" * 1000)))
    assert (refusal["id"], refusal["error"]["code"]) == (7, -32600)


def test_a_tool_may_call_its_own_server():
    server = MiniServer()
    server.add_tool(lambda: "inner", "inner")
    server.add_tool(lambda: texts([json.loads(server.handle(call("inner")))])[0], "outer")
    assert texts([json.loads(server.handle(call("outer")))]) == ["inner"]


def plain(): ...


async def waits(): ...


def asks(ctx: Context): ...


def asks_by_name(ctx: "somewhere.Context"): ...  # noqa: F821


@pytest.mark.parametrize(
    "function, options",
    [
        (waits, {}),
        (functools.partial(waits), {}),
        (asks, {}),
        (asks_by_name, {}),
        (plain, {"visible": bool}),
    ],
)
def test_a_handler_that_needs_more_is_refused_with_a_pointer_to_mcpserver(function, options):
    server = MiniServer()
    resource = functools.partial(server.add_resource, uri="notes://a")
    for add in (server.add_tool, server.add_prompt, resource):
        with pytest.raises(TypeError, match="MCPServer"):
            add(function, **options)
    assert json.loads(server.handle(call("waits")))["error"]["code"] == -32602


def test_so_are_scopes_an_async_completion_and_http():
    server = MiniServer()
    with pytest.raises(TypeError, match="'plain'.*MCPServer"):
        server.add_tool(plain, scopes=["admin"])
    with pytest.raises(TypeError, match="MCPServer"):
        server.completion(waits)
    with pytest.raises(ValueError, match="MCPServer"):
        server.run("http")
    with pytest.raises(ValueError, match="MCPServer"):
        server.run("http", port=8000)
