"""A stdio server whose hooks, process or client go wrong. Each fault costs at most its own call."""

import json
import os
import subprocess
import sys
import time

import pytest
from rawclient import PipeClient, modern_request, text_of
from scripts import call, pipe, script

# No system has room for such a stack, so from here on every new thread really fails to start.
NO_MORE_THREADS = "import threading; threading.stack_size(2**50)"


def answered(replies):
    return sorted(reply["id"] for reply in replies if "id" in reply)


@pytest.mark.parametrize(
    "place, fault",
    [
        ("tool", "raise KeyboardInterrupt"),
        ("visible", "sys.exit(2)"),
        ("visible", "raise MCPError(1, 'no', object())"),
        ("middleware", "sys.exit(2)"),
        ("afterwards", "sys.exit(2)"),
    ],
)
def test_no_exception_of_a_hook_stops_the_reader_or_loses_a_reply(place, fault):
    server = script(f"""
        def trip(place, ctx):
            if place == {place!r} and ctx.request_id == 20:
                {fault}
            return True

        def hook(ctx):
            trip("middleware", ctx)
            yield
            trip("afterwards", ctx)

        if {place!r} in ("middleware", "afterwards"):
            server.middleware(hook)

        @server.tool(visible=lambda ctx: trip("visible", ctx))
        def work(ctx: Context):
            trip("tool", ctx)
    """)
    with PipeClient(server) as client:
        for _ in range(22):  # By the 20th, the reader runs them itself.
            client.request("tools/call", {"name": "work"})


def test_an_exit_in_a_task_that_a_tool_started_does_not_stop_the_loop():
    server = script("""
        import asyncio

        async def parse_options():
            sys.exit(2)  # as argparse does

        @server.tool
        async def broken():
            await asyncio.gather(parse_options())

        @server.tool
        async def fine():
            return "fine"
    """)
    with PipeClient(server) as client:
        assert client.call("broken")["isError"]
        assert text_of(client.call("fine")) == "fine"


def test_a_forked_worker_can_be_terminated_and_sends_no_reply():
    server = script("""
        import multiprocessing

        def work(started):
            started.set()
            time.sleep(30)

        @server.tool
        def give_up() -> str:
            forking = multiprocessing.get_context("fork")
            started = forking.Event()
            worker = forking.Process(target=work, args=(started,))
            worker.start()
            started.wait()
            worker.terminate()  # Leaving `with Pool()` does this too.
            worker.join(3)
            code = worker.exitcode
            worker.kill()
            return str(code)

        server.run(shutdown_timeout=1)
    """)
    with PipeClient(server) as client:
        reply = client.request("tools/call", {"name": "give_up"})
    assert "result" in reply and text_of(reply["result"]) == "-15", reply
    assert client.inbox.empty()


def test_a_forked_worker_can_be_terminated_at_once():
    server = script("""
        import multiprocessing

        @server.tool
        def give_up() -> list:
            codes = []
            for _ in range(3):
                worker = multiprocessing.get_context("fork").Process(target=time.sleep, args=(1,))
                worker.start()
                worker.terminate()
                worker.join()
                codes.append(worker.exitcode)
            return codes
    """)
    with PipeClient(server) as client:
        assert json.loads(text_of(client.call("give_up"))) == [-15] * 3


def test_a_forked_child_that_exits_sends_no_reply():
    server = script("""
        @server.tool
        def fork() -> str:
            if os.fork() == 0:
                import signal
                signal.alarm(3)  # in case it lives on
                sys.exit(0)
            os.wait()
            return "parent"
    """)
    replies, _ = pipe(server, call("fork"))
    assert [text_of(reply["result"]) for reply in replies] == ["parent"]


def test_with_no_descriptor_left_every_line_is_still_answered():
    server = script("""
        import resource
        held = []

        @server.tool
        def leak():
            resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
            while True:
                held.append(open(os.devnull))

        @server.tool
        def mend():
            while held:
                held.pop().close()

        @server.tool
        async def later():
            return "later"

        server.run()
    """)
    with PipeClient(["-S", *server]) as client:
        assert client.call("leak")["isError"]
        client.request("tools/call", {"name": "later"})  # Its loop cannot start.
        client.send_bytes(b"{not json")
        assert "error" in client.take()
        client.call("mend")
        assert text_of(client.call("later")) == "later"


def test_with_no_thread_left_calls_are_refused_and_then_served_again():
    server = script(f"""
        @server.tool
        def starve():
            {NO_MORE_THREADS}
            time.sleep(0.2)
            threading.stack_size(0)

        @server.tool
        def nap():
            time.sleep(0.02)
    """)
    with PipeClient(server) as client:
        starving = client.begin("tools/call", {"name": "starve"})
        time.sleep(0.05)
        naps = [client.begin("tools/call", {"name": "nap"}) for _ in range(20)]
        for reply in map(client.reply, [starving, *naps]):
            assert "result" in reply or "busy" in reply["error"]["message"]
        assert client.call("nap") == client.call("nap")


def test_with_no_thread_left_the_calls_under_way_are_answered_before_exit():
    server = script(f"""
        @server.tool
        def starve(ctx: Context):
            {NO_MORE_THREADS}
            ctx.report_progress(1)
            time.sleep(0.2)
    """)
    with PipeClient(server) as client:
        id = client.begin("tools/call", {"name": "starve", "_meta": {"progressToken": 1}})
        client.notice("progress")
    assert not client.inbox.empty(), "it exited without the reply"
    assert "result" in client.reply(id)


CAPPED = """
    import resource

    @server.tool
    def cap():
        pages = int(open("/proc/self/statm").read().split()[0])
        room = pages * resource.getpagesize() + 48 * 2**20
        resource.setrlimit(resource.RLIMIT_AS, (room, room))
"""


def test_input_past_the_limits_is_refused_under_a_memory_cap():
    with PipeClient(script(CAPPED, "max_message_size=2**20")) as client:
        assert "isError" not in client.call("cap")
        for _ in range(300):
            client.process.stdin.write(b"x" * 2**20)
        client.send_bytes(b"")
        assert "max_message_size" in client.take()["error"]["message"]
        for bad in (b"[" * 10**6, b'{"a":' * 200_000, b"1" * 10**6):
            client.send_bytes(bad)
            assert client.take()["error"]["code"] in (-32700, -32600)
        assert client.result("tools/list")["tools"]


def test_a_message_that_does_not_fit_in_memory_costs_only_itself():
    with PipeClient(script(CAPPED), env={**os.environ, "MALLOC_ARENA_MAX": "1"}) as client:
        assert "isError" not in client.call("cap")
        client.send_bytes(b"[" + b"{}," * 3_000_000 + b"{}]")  # 9 MB, and 220 MB once parsed
        assert "error" in client.take()
        assert client.result("tools/list")["tools"]


def test_a_message_may_come_byte_by_byte_and_the_last_may_be_cut_short():
    server = script("server.add_tool(lambda text: text, 'echo')")
    with PipeClient(server, bufsize=0) as client:
        client.result("tools/list")
        for byte in call("echo", 7, text="你好"):
            client.process.stdin.write(bytes([byte]))
            time.sleep(0.0002)
        assert text_of(client.reply(7)["result"]) == "你好"
        client.process.stdin.write(call("echo", 8, text="cut")[:-9])
    assert client.take()["error"]["code"] == -32700
    assert client.process.returncode == 0 and client.inbox.empty()


def test_a_client_that_pauses_its_reading_gets_whole_replies_once():
    server = script("""
        server.add_tool(lambda n: str(n % 10) * 70_000, "plain")

        @server.tool
        async def awaited(n: int):
            return str(n % 10) * 70_000
    """)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, *server], **pipes) as process:
        process.stdin.write(b"".join(call(("plain", "awaited")[n % 2], n, n=n) for n in range(200)))
        process.stdin.flush()
        process.stdout.peek(1)
        time.sleep(0.1)
        process.stdin.close()
        replies = [json.loads(line) for line in process.stdout]
    assert answered(replies) == list(range(200))
    assert all(text_of(r["result"]) == str(r["id"] % 10) * 70_000 for r in replies)


def test_tasks_that_read_resources_do_not_wait_for_each_other():
    """As many tools as may run at once each need one more task, for the resource."""
    server = script("""
        import asyncio
        arrived = []

        @server.resource("notes://one")
        async def note():
            return "note"

        @server.tool
        async def quote(ctx: Context):
            arrived.append(1)
            while len(arrived) < 1024:
                await asyncio.sleep(0.05)
            return (await ctx.read_resource("notes://one"))[0].content

        server.run(shutdown_timeout=3)
    """)
    replies, _ = pipe(server, b"".join(call("quote", id) for id in range(1024)))
    assert answered(replies) == list(range(1024))
    assert [reply for reply in replies if "result" not in reply][:1] == []


def test_nesting_near_the_interpreter_s_limit_gets_a_reply_wherever_it_stands():
    server = script("""
        server.add_tool(lambda value: value, "echo")
        server.add_prompt(lambda value: "text", "echo")
    """)
    places = [
        ("tools/call", {"name": "echo", "arguments": {"value": "HERE"}}),
        ("tools/call", {"name": "echo", "arguments": {"value": "HERE"}, "requestState": "a.b"}),
        ("tools/call", {"name": "HERE"}),
        ("prompts/get", {"name": "echo", "arguments": {"value": "HERE"}}),
        ("tools/list", {"_meta": {"io.modelcontextprotocol/logLevel": "HERE"}}),
    ]
    lines = [
        json.dumps(modern_request(*place)).replace('"HERE"', "[" * depth + "]" * depth) + " " * 4096
        for place in places
        for depth in range(970, 1030)
    ]
    data = "\n".join(lines).encode()
    done = subprocess.run([sys.executable, *server], input=data, capture_output=True, timeout=20)
    assert len(done.stdout.splitlines()) == len(lines)
