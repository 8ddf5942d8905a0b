"""Where and when handlers run: threads, the loop, limits, the lifespan and middleware."""

import asyncio
import contextlib
import contextvars
import json
import sqlite3
import threading

import pytest
from rawclient import LEGACY, DirectClient, WebClient, eventually, modern_request, text_of
from wirecheck import NEWEST

from minimcp import Context, Elicit, InputRequiredResult, MCPError, MCPServer

FORM = {"type": "object", "properties": {}}
ACCEPT = {"action": "accept", "content": {}}


def handle(server, name, **params):
    request = modern_request("tools/call", {"name": name, **params}, 1, {"elicitation": {}})
    return json.loads(server.handle(json.dumps(request).encode()))


def begin(client, name, **params):
    return client.begin("tools/call", {"name": name, **params})


def test_handle_runs_def_here_and_async_on_the_loop():
    server = MCPServer()
    server.add_tool(lambda: threading.get_ident(), "here")

    @server.tool
    async def there():
        return threading.get_ident()

    before = set(threading.enumerate())
    assert text_of(handle(server, "here")["result"]) == str(threading.get_ident())
    assert set(threading.enumerate()) <= before
    assert handle(server, "there") == handle(server, "there") != handle(server, "here")
    assert server.handle('{"jsonrpc": "2.0", "method": "notifications/x"}') is None
    server.close()
    eventually(lambda: set(threading.enumerate()) <= before)


@pytest.mark.parametrize("asynchronous", [False, True])
def test_the_lifespan_surrounds_all_users_and_can_start_again(asynchronous):
    events = []

    @contextlib.contextmanager
    def plain(server):
        events.append("in")
        yield "state"
        events.append("out")

    @contextlib.asynccontextmanager
    async def awaited(server):
        task = asyncio.current_task()
        with plain(server) as state:
            yield state
            assert asyncio.current_task() is task

    server = MCPServer(lifespan=awaited if asynchronous else plain)

    @server.tool
    def state(ctx: Context):
        return ctx.request_context.lifespan_context

    for rounds in (1, 2):
        with DirectClient(server) as first:
            with DirectClient(server):
                pass
            assert text_of(first.call("state")) == "state"
        assert events == ["in", "out"] * rounds


def test_a_lifespan_that_fails_stops_the_start():
    @contextlib.asynccontextmanager
    async def lifespan(server):
        raise OSError("no database")
        yield

    with pytest.raises(OSError, match="no database"):
        MCPServer(lifespan=lifespan).start("http", port=0)


def database_server():
    @contextlib.contextmanager
    def lifespan(server):
        with contextlib.closing(sqlite3.connect(":memory:")) as database:
            yield database

    server = MCPServer(serial=True, lifespan=lifespan)

    @server.tool
    def query(ctx: Context) -> int:
        return ctx.lifespan_context.execute("select 7").fetchone()[0]

    return server


def test_a_host_program_pumps_serial_handlers():
    server = database_server()
    with server.start("http", port=0) as service, WebClient(service.url) as client:
        ids = [begin(client, "query") for _ in range(3)]
        assert client.result("tools/list") and client.unread == []
        ran = 0
        while ran < 3:
            ran += server.pump(20)
        assert [text_of(client.reply(id)["result"]) for id in ids] == ["7"] * 3
        assert [server.pump() for _ in range(100)] == [0] * 100  # It never blocks the host.


def test_serial_handlers_get_one_thread_where_nobody_pumps():
    with DirectClient(database_server()) as client:
        assert text_of(client.call("query")) == "7"


def test_a_serial_server_still_serves_clients_after_handle():
    server = MCPServer(serial=True)
    server.add_tool(lambda: "ran", "run")
    assert text_of(handle(server, "run")["result"]) == "ran"
    with DirectClient(server) as client:
        assert text_of(client.call("run")) == "ran"
    server.close()


def test_threads_are_capped_and_the_queue_is_bounded():
    server, gate, running = MCPServer(max_threads=3, max_queued=2), threading.Event(), []
    server.add_tool(lambda: (running.append(1), gate.wait(20))[1], "wait")
    server.middleware(lambda ctx: None)
    with DirectClient(server, LEGACY) as client:
        ids = [begin(client, "wait") for _ in range(3)]
        eventually(lambda: len(running) == 3)
        for _ in range(3):
            ids.append(begin(client, "wait"))
            assert client.result("ping") == {}
        refused = client.take()
        assert "busy" in refused["error"]["message"] and len(running) == 3
        gate.set()
        assert all("result" in client.reply(id) for id in ids if id != refused["id"])


def asking_server(**settings):
    server = MCPServer(**settings)
    server.add_tool(lambda: "free", "other")

    @server.tool
    def ask(ctx: Context, n: int = 0):
        return ctx.elicit("Sure?", FORM).action

    @server.tool
    def ask_statelessly(ctx: Context, n: int = 0):
        asking = InputRequiredResult(input_requests={"q": Elicit("Sure?", FORM)}, request_state=[n])
        return ctx.request_state or asking

    return server


@pytest.mark.parametrize("revision", [NEWEST, LEGACY])
def test_unanswered_questions_starve_nothing_and_have_their_own_cap(revision):
    with DirectClient(asking_server(max_threads=1, max_waiting=3), revision) as client:
        for _ in range(3):
            begin(client, "ask")
            assert "error" not in client.take()
        assert "max_waiting" in client.request("tools/call", {"name": "ask"})["error"]["message"]
        assert text_of(client.call("other")) == "free"


def test_a_waiting_call_takes_its_token_once_and_for_itself():
    with DirectClient(asking_server()) as client:

        def retry(token, answers, **arguments):
            params = {"requestState": token, "inputResponses": answers, "arguments": arguments}
            return client.reply(begin(client, "ask", **params))

        first = client.call("ask")["requestState"]
        assert "error" in retry(first, {"answer": ACCEPT}, n=1)
        second = retry(first, {})["result"]["requestState"]  # No answer, so it asks again.
        assert "error" in retry(first, {"answer": ACCEPT})
        assert text_of(retry(second, {"answer": ACCEPT})["result"]) == "accept"
        assert "error" in retry(second, {"answer": ACCEPT})


def test_a_question_expires():
    server = asking_server(input_timeout=0.05, max_waiting=1)
    with DirectClient(server, LEGACY) as client:
        assert "input_timeout" in client.reply(begin(client, "ask"))["error"]["message"]
    with DirectClient(server) as client:
        token = client.call("ask")["requestState"]
        eventually(lambda: "result" in client.reply(begin(client, "ask")))
        assert "error" in client.reply(begin(client, "ask", requestState=token))


def test_where_waiting_would_block_the_error_points_to_the_stateless_form():
    server = asking_server()
    assert "InputRequiredResult" in handle(server, "ask")["error"]["message"]
    assert handle(server, "ask_statelessly")["result"]["resultType"] == "input_required"
    server.close()
    for revision in (NEWEST, LEGACY):
        with DirectClient(asking_server(serial=True), revision) as client:
            assert "InputRequiredResult" in client.converse("ask", None)["error"]["message"]
            assert text_of(client.converse("ask_statelessly", lambda _: ACCEPT)["result"]) == "[0]"


def test_signed_state_is_bound_to_key_request_and_time():
    def state_from(**settings):
        return handle(asking_server(**settings), "ask_statelessly")["result"]["requestState"]

    def accepted(state, **params):
        reply = handle(
            asking_server(state_key="k" * 32), "ask_statelessly", requestState=state, **params
        )
        return "result" in reply

    good = state_from(state_key="k" * 32)
    assert accepted(good)
    assert not accepted(good, arguments={"n": 1})
    assert not accepted("A" + good[1:]) and not accepted("é")
    assert not accepted(state_from(state_key="x" * 32))
    assert not accepted(state_from(state_key="k" * 32, input_timeout=-1))


def test_a_guard_that_cannot_run_lets_nothing_through():
    class Guard:
        async def __call__(self, ctx):
            raise MCPError(-31403, "No")

    ran = []
    with pytest.raises(TypeError, match="visible= takes a function"):
        MCPServer().add_tool(lambda: None, "tool", visible=False)
    for settings, options in (({"middleware": [Guard()]}, {}), ({}, {"visible": Guard()})):
        server = MCPServer(**settings)
        server.add_tool(lambda: ran.append(1), "tool", **options)
        assert handle(server, "tool")["result"]["isError"] and not ran
        server.close()


def test_mistaken_settings_are_named():
    with pytest.raises(TypeError, match="stdio has no port"):
        MCPServer().run(port=8000)
    with pytest.raises(ValueError, match="streamable_http_path must begin"):
        MCPServer(streamable_http_path="api")


def test_middleware_logs_traces_limits_and_times_out():
    server, log, span = MCPServer(), [], contextvars.ContextVar("span", default="none")

    @server.middleware
    def trace(ctx):
        token = span.set(f"span {ctx.request_id}")
        error = yield
        span.reset(token)
        log.append((ctx.params.get("name"), type(error).__name__))

    @server.middleware
    def guard(ctx):
        if ctx.params.get("name") == "limited":
            raise MCPError(-31429, "Slow down")
        if ctx.params.get("name") == "sleepy":
            ctx.set_timeout(0.01)

    server.add_tool(lambda: span.get(), "plain")
    server.add_tool(lambda: 1 / 0, "broken")

    @server.tool
    async def awaited():
        return span.get()

    @server.tool
    async def sleepy():
        await asyncio.sleep(600)

    with DirectClient(server) as client:
        assert [text_of(client.call(name)) for name in ("plain", "awaited")] == ["span 1", "span 2"]
        assert client.call("broken")["isError"]
        assert client.reply(begin(client, "limited"))["error"]["message"] == "Slow down"
        assert "took over" in client.reply(begin(client, "sleepy"))["error"]["message"]
    assert log == [
        *[("plain", "NoneType"), ("awaited", "NoneType"), ("broken", "ZeroDivisionError")],
        *[("limited", "MCPError"), ("sleepy", "MCPError")],
    ]
    with pytest.raises(TypeError, match="plain function"):
        server.middleware(sleepy)
