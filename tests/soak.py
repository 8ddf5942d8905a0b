"""Works servers and the client hard, and fails unless memory, threads and descriptors end flat.

    python tests/soak.py [FRACTION]     # of the full counts; `make soak` runs all of it

It reads /proc, so it needs Linux. Each phase runs in five equal rounds. The first two warm up,
and the end is compared with the state after them.
"""

import asyncio
import contextlib
import itertools
import json
import os
import re
import resource
import signal
import socket
import statistics
import subprocess
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from minimcp import Client, Context, MCPError, MCPServer, ToolError

SERVE = [sys.executable, __file__, "serve"]
META = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {},
}
ROUNDS = 5
# MiB, for cycles that await Python's next full collection. A leak of 30 bytes a call is more.
GROWTH_ALLOWED = 4.0
failures = []


def serve(port=None):
    server = MCPServer("soak")
    server.add_tool(os.getpid, "pid")
    server.add_resource(lambda n: n, "echo://{n}")
    server.add_prompt(lambda n: n, "echo")

    @server.tool
    def echo(n: int) -> int:
        return n

    @server.tool
    async def awaited(n: int) -> int:
        await asyncio.sleep(0)
        return n

    @server.tool
    def refuse(n: int):
        raise ToolError(str(n))

    @server.tool
    def report(n: int, ctx: Context) -> int:
        ctx.set_timeout(60)
        ctx.report_progress(1)
        return n

    @server.tool
    def ask(n: int, ctx: Context) -> str:
        return ctx.sample(str(n)).text

    @server.tool
    def turn(how: str, seconds: float):
        end = time.perf_counter() + seconds
        while (left := end - time.perf_counter()) > 0:
            if how == "sleeps":
                time.sleep(left)

    if port:
        server.run("http", port=int(port), max_sessions=1000)
    else:
        server.run()


def usage(pid):
    status = Path(f"/proc/{pid}/status").read_text()
    memory, threads = (int(re.search(rf"{key}:\s*(\d+)", status)[1]) for key in ("RSS", "Threads"))
    return round(memory / 1024, 1), threads, len(os.listdir(f"/proc/{pid}/fd"))


def phase(title, pids, count, work):
    """`work` gets the numbers of one round at a time."""
    started, samples = time.monotonic(), []
    for index in range(ROUNDS):
        work(range(count * index // ROUNDS, count * (index + 1) // ROUNDS))
        time.sleep(0.2)
        samples.append({who: usage(pid) for who, pid in pids.items()})
    for who in pids:
        before, after = samples[1][who], samples[-1][who]
        # A pool keeps a thread for each call that was ever under way at once.
        if (
            after[0] > before[0] + GROWTH_ALLOWED
            or after[1] > before[1] + 4
            or after[2] > before[2]
        ):
            failures.append(f"{title}: the {who} grew")
        changes = " | ".join(f"{old} → {new}" for old, new in zip(before, after))
        print(f"| {count:,} {title} | {who} | {changes} | {time.monotonic() - started:.0f} s |")


def mixed_calls(client, numbers):
    for n in numbers:
        kind = n % 20
        if n % 2000 == 1999:
            with contextlib.suppress(MCPError):  # It times out, and so is cancelled.
                client.call_tool("turn", {"how": "sleeps", "seconds": 0.01}, timeout=0.003)
        elif kind == 0:
            assert client.read_resource(f"echo://{n}").contents[0].text == str(n)
        elif kind == 1:
            assert client.get_prompt("echo", {"n": str(n)}).messages[0].content.text == str(n)
        elif kind == 2:
            assert client.list_prompts()[0].name == "echo"
        elif kind == 3:
            assert client.call_tool("echo", {"n": "wrong"}).is_error
        else:
            name = {4: "awaited", 5: "awaited", 6: "refuse", 7: "report", 8: "ask"}.get(
                kind, "echo"
            )
            assert client.call_tool(name, {"n": n}).text == str(n)


def connect(target, revision=None):
    def on_sample(request):
        return request["messages"][0]["content"]["text"]

    return Client(target, protocol_version=revision, on_sample=on_sample)


def message(method, params, id=1):
    return json.dumps({"jsonrpc": "2.0", "id": id, "method": method, "params": params}).encode()


def post(body, session=b""):
    head = b"POST /mcp HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    return b"%b%bContent-Length: %d\r\n\r\n%b" % (head, session, len(body), body)


def response(sock):
    data = sock.recv(65536)  # These are small, and sent in one piece.
    assert data.startswith(b"HTTP/1.1 200") and b'"result"' in data, data
    return data


def dial(port):
    return socket.create_connection(("127.0.0.1", port), 60)


@contextlib.contextmanager
def web_server():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with subprocess.Popen([*SERVE, str(port)], stderr=subprocess.PIPE) as process:
        try:
            assert b"serving on" in process.stderr.readline()
            yield process.pid, port
        finally:
            process.terminate()
            if errors := process.communicate(timeout=60)[1]:
                failures.append(f"the server wrote: {errors.decode()}")


def open_connections(port, count):
    with contextlib.ExitStack() as stack:
        crowd = [stack.enter_context(dial(port)) for _ in range(count)]
        for n, sock in enumerate(crowd):
            sock.sendall(post(message("tools/call", {"name": "echo", "arguments": {"n": n}}, n)))
        for n, sock in enumerate(crowd):
            assert b'"id":%d,' % n in response(sock)


def abandon_clients(port, numbers):
    for n in numbers:
        with dial(port) as sock:
            sock.sendall(post(message("initialize", {"protocolVersion": "2025-11-25"})))
            session = re.search(rb"Mcp-Session-Id: .*?\r\n", response(sock))[0]
            sock.sendall(post(message("resources/subscribe", {"uri": f"echo://{n}"}), session))
            response(sock)
            sock.sendall(b"GET /mcp HTTP/1.1\r\nHost: localhost\r\n%b\r\n" % session)
            assert b"text/event-stream" in sock.recv(65536)


def restart_clients(numbers):
    """A new client and child each time. Every second child is killed, and so started again."""
    for n in numbers:
        with connect(SERVE) as client:
            pid = int(client.call_tool("pid").text)
            if n % 2:
                os.kill(pid, signal.SIGKILL)
                with contextlib.suppress(MCPError):
                    client.list_prompts()
                pid = int(client.call_tool("pid").text)
        assert not os.path.exists(f"/proc/{pid}")


def check_idle(title, pid, patience):
    """The timer of a request that has ended may still fire, once."""

    def switches():
        texts = (path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/status"))
        return sum(int(n) for text in texts for n in re.findall(r"ctxt_switches:\s*(\d+)", text))

    for _ in range(patience):
        before = switches()
        time.sleep(5)
        if switches() == before:
            return print("| then idle: no thread woke in 5 s | server |")
    failures.append(f"idle, {title}: threads keep waking")


def ping_delays(how, quick_calls, send, receive, tries=40):
    """Milliseconds from sending a ping, just after a call that takes 50 ms, to its reply."""
    ids, delays = itertools.count(1), []

    def turn(seconds):
        arguments = {"how": how, "seconds": seconds}
        send(0, message("tools/call", {"name": "turn", "arguments": arguments}, next(ids)))

    for _ in range(tries):
        for _ in range(quick_calls):
            turn(0)
            receive(0)
        turn(0.05)
        time.sleep(0.0005)  # so that the ping cannot overtake it
        started = time.perf_counter()
        send(1, message("ping", {}, 0))
        first = receive(1)
        delays.append((time.perf_counter() - started) * 1000)
        second = receive(0)
        if b'"id":0,' not in first:
            delays[-1] = (time.perf_counter() - started) * 1000
            assert b'"id":0,' in second
    return f"{statistics.median(delays):.1f} / {max(delays):.1f}"


def measure_pings():
    print("\n| The tool | Transport | Turns slow (median / most, ms) | Was slow already |")
    for how in ("sleeps", "computes"):
        with subprocess.Popen(SERVE, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
            pipes = (
                lambda _, data: os.write(process.stdin.fileno(), data + b"\n"),
                lambda _: process.stdout.readline(),
            )
            pipes[0](0, message("initialize", {"protocolVersion": "2025-11-25"}))
            pipes[1](0)
            print(
                f"| {how} | stdio | {ping_delays(how, 5, *pipes)} | {ping_delays(how, 0, *pipes)} |"
            )
        with web_server() as (_, port), dial(port) as one, dial(port) as other:
            sockets = (
                lambda which, data: (one, other)[which].sendall(post(data)),
                lambda which: response((one, other)[which]),
            )
            figures = ping_delays(how, 5, *sockets), ping_delays(how, 0, *sockets)
            print(f"| {how} | HTTP | {figures[0]} | {figures[1]} |")


def main(fraction=1.0):
    sys.stdout.reconfigure(line_buffering=True)
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(4096, most), most))
    calls, me = int(250_000 * fraction), os.getpid()
    print("| Load | Process | Resident MiB | Threads | Descriptors | Time |")
    with web_server() as (pid, port):
        for revision in ("2026-07-28", "2025-11-25"):
            for name, target in (("stdio", SERVE), ("HTTP", f"http://127.0.0.1:{port}/mcp")):
                with connect(target, revision) as client:
                    pids = {"server": int(client.call_tool("pid").text), "client": me}
                    title = f"calls, {name}, {revision}"
                    phase(title, pids, calls, lambda numbers: mixed_calls(client, numbers))
                    if name == "stdio":
                        check_idle(title, pids["server"], 3)
        server = {"server": pid}
        crowd = int(1000 * fraction)
        title = f"connections, {crowd:,} open at once"
        phase(title, server, crowd * ROUNDS, lambda _: open_connections(port, crowd))
        count = int(10_000 * fraction)
        phase("abandoned legacy clients", server, count, lambda ns: abandon_clients(port, ns))
        check_idle("HTTP", pid, 3)
    phase("client restarts", {"client": me}, int(200 * fraction), restart_clients)
    measure_pings()
    sys.exit("\n".join(failures) or 0)


if __name__ == "__main__":
    serve(*sys.argv[2:]) if sys.argv[1:2] == ["serve"] else main(*map(float, sys.argv[1:]))
