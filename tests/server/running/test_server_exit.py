"""`run()` returns, and the program ends as Python ends it."""

import contextlib
import subprocess
import sys
import time

import pytest
from rawclient import PipeClient, WebClient, eventually, text_of
from scripts import call, script

from minimcp import FastMCP

PROGRAM = """
import asyncio, concurrent.futures, contextlib, logging
journal = open(sys.argv[1], "w")  # never closed or flushed

@contextlib.contextmanager
def lifespan(server):
    yield
    journal.write("left ")

own_pool = concurrent.futures.ThreadPoolExecutor(1)
own_pool.submit(int).result()
server = MCPServer(lifespan=lifespan, {settings})

def nap(seconds):
    print("began", flush=True)
    time.sleep(seconds)
    journal.write("woke ")

@server.tool
{tool}

server.run({timeout})
journal.write("returned")
sys.exit(3)
"""
TOOLS = {
    "def": ("def work(seconds: float): nap(seconds)", ""),
    "serial": ("def work(seconds: float): nap(seconds)", "serial=True"),
    "to_thread": ("async def work(seconds: float): await asyncio.to_thread(nap, seconds)", ""),
    "blocking the loop": ("async def work(seconds: float): nap(seconds)", ""),
}
NOISY = {
    "printing": "print('x' * 50)",
    "writing to stderr": "print('x' * 50, file=sys.stderr)",
    "logging": "logging.warning('x' * 50)",
}


@contextlib.contextmanager
def running(journal, tool, settings, seconds, timeout=""):
    command = script(PROGRAM.format(tool=tool, settings=settings, timeout=timeout))
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, *command, journal], bufsize=0, **pipes) as process:
        try:
            process.stdin.write(call("work", seconds=seconds))
            assert process.stderr.readline()
            yield process
        finally:
            process.kill()


@pytest.mark.parametrize("kind", TOOLS)
def test_a_cancelled_handler_is_waited_for(kind, tmp_path):
    cancel = b'{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":1}}\n'
    with running(tmp_path / "journal", *TOOLS[kind], seconds=1) as process:
        assert process.communicate(cancel, 30) == (b"", b"")
    assert (process.returncode, (tmp_path / "journal").read_text()) == (3, "woke left returned")


@pytest.mark.parametrize("kind", TOOLS)
def test_a_handler_that_hangs_keeps_nothing_alive_and_loses_nothing(kind, tmp_path):
    with running(tmp_path / "journal", *TOOLS[kind], 600, "shutdown_timeout=0.1") as process:
        replies, errors = process.communicate(timeout=30)
    assert b"shut down" in replies and errors == b""
    assert (process.returncode, (tmp_path / "journal").read_text()) == (3, "left returned")


@pytest.mark.parametrize("kind", NOISY)
def test_a_handler_that_writes_for_ever_does_not_abort_the_exit(kind, tmp_path):
    tool = f"def work(seconds):\n    while True: {NOISY[kind]}"
    with running(tmp_path / "journal", tool, "", 0, "shutdown_timeout=0") as process:
        errors = process.communicate(timeout=30)[1]
    assert b"Fatal" not in errors
    assert (process.returncode, (tmp_path / "journal").read_text()) == (3, "left returned")


@pytest.mark.parametrize("kind", TOOLS)
def test_sigterm_cuts_the_wait_short_as_a_host_will_kill_next(kind, tmp_path):
    with running(tmp_path / "journal", *TOOLS[kind], 600, "shutdown_timeout=600") as process:
        process.stdin.close()
        time.sleep(0.3)
        process.terminate()
        assert process.wait(30) == 3
    assert (tmp_path / "journal").read_text() == "left returned"


def test_a_finished_reply_is_written_before_the_next_call_runs():
    server = script("""
        server.add_tool(lambda: "done", "quick")
        server.add_tool(lambda fatal: fatal and os.kill(os.getpid(), 9), "risky")
    """)
    with PipeClient(server) as client:
        for _ in range(10):  # Now the reading thread runs both itself.
            client.call("quick"), client.call("risky", fatal=False)
        client.send_bytes(call("quick", 90) + call("risky", 91, fatal=True))
        assert text_of(client.reply(90)["result"]) == "done"


@pytest.mark.skipif(sys.platform != "linux", reason="it is about glibc")
def test_the_host_program_s_allocator_is_left_alone():
    program = """
        def resident():
            return int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGESIZE")

        server.wsgi_app(), server.asgi_app()
        server.run()
        before = resident()
        buffers = [bytearray(b"x") * 2**20 for _ in range(40)]
        del buffers
        print((resident() - before) // 2**20)
    """
    done = subprocess.run([sys.executable, *script(program)], input=b"", capture_output=True)
    assert int(done.stdout) < 10


@pytest.mark.parametrize("settings, most", [({}, 1), ({"serial": False}, 4)])
def test_fastmcp_runs_def_tools_one_at_a_time_and_needs_no_pump(settings, most):
    server, inside, counts = FastMCP("ported", **settings), [], []

    @server.tool()
    def work():
        inside.append(1)
        time.sleep(0.05)
        counts.append(len(inside))
        eventually(lambda: max(counts) >= most)
        inside.pop()

    with server.start("http", port=0) as service, WebClient(service.url) as client:
        ids = [client.begin("tools/call", {"name": "work"}) for _ in range(4)]
        assert all("isError" not in client.reply(id)["result"] for id in ids)
    assert max(counts) == most
