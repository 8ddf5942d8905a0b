"""Both clients against a scripted child process that misbehaves on request."""

import asyncio
import concurrent.futures
import contextlib
import json
import os
import queue
import random
import signal
import subprocess
import sys
import threading
import time

import pytest
from clientsupport import fails
from support import ROOT

from minimcp import (
    BAD_REPLY,
    BAD_USAGE,
    CALLBACK_FAILED,
    CONNECTION_FAILED,
    REQUEST_TIMEOUT,
    AsyncClient,
    Client,
    MCPError,
)

# `era` says how it meets the probe. The tool "run" executes the code that a test sends it.
SCRIPTED = r"""
import _thread, json, os, sys, time
era, seen, lock = sys.argv[1], [], _thread.allocate_lock()
tools = [{"name": "run", "inputSchema": {"type": "object"}}]
about = {"capabilities": {"tools": {"listChanged": True}}}
def raw(data):
    with lock:
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()
def send(**message):
    raw(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
def say(value, to=None):
    send(id=to or id, result={"content": [{"type": "text", "text": json.dumps(value)}]})
def later(seconds, *arguments):
    _thread.start_new_thread(lambda: time.sleep(seconds) or say(*arguments), ())
def sleeper(**options):
    import subprocess
    return subprocess.Popen(["sleep", "100"], **options).pid
def ask(method, params):
    send(id="q", method=method, params=params)
    return json.loads(sys.stdin.buffer.readline())
exec(sys.argv[2])
for line in sys.stdin.buffer:
    message = json.loads(line)
    seen.append(message)
    id, method, params = message.get("id"), message.get("method"), message.get("params")
    if method == "server/discover":
        if era in ("modern", "dual"):
            send(id=id, result={"supportedVersions": ["2026-07-28"], **about})
        elif era == "empty":
            send(id=id, result={})
        elif era == "exits":
            sys.exit(1)
        elif era.startswith("offers"):
            data = {"supported": [era[7:]]}
            send(id=id, error={"code": -32022, "message": "no", "data": data})
        elif era != "silent":
            send(id=id, error={"code": -32602, "message": "no"})
    elif method == "initialize" and era == "modern":
        send(id=id, error={"code": -32601, "message": "no"})
    elif method == "initialize":
        send(id=id, result={"protocolVersion": params["protocolVersion"], **about})
    elif method == "subscriptions/listen":
        meta = {"io.modelcontextprotocol/subscriptionId": id}
        send(method="notifications/subscriptions/acknowledged", params={**params, "_meta": meta})
    elif method == "tools/list":
        send(id=id, result={"tools": tools})
    elif method == "tools/call":
        exec(params["arguments"]["code"])
    elif method == "prompts/list":
        exec(pages)
    elif method and id:
        send(id=id, result={})
"""


def scripted(era="modern", start=""):
    return [sys.executable, "-S", "-c", SCRIPTED, era, start]


def run(client, code, **options):
    return json.loads(client.call_tool("run", {"code": code}, **options).text)


def modules_with(name):
    """Where the package, or the single file, keeps a private name."""
    with contextlib.suppress(MCPError):
        Client(["no-such-program"]).connect()  # loads the modules
    modules = [module for path, module in sys.modules.items() if path.startswith("minimcp")]
    modules = [module for module in modules if name in vars(module)]
    assert modules
    return modules


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True).stdout
    with contextlib.suppress(OSError), open(f"/proc/{pid}/stat", "rb") as file:
        state = file.read().rpartition(b")")[2]
    return state.strip()[:1] not in (b"", b"Z")


@pytest.mark.parametrize(
    "era, version",
    [
        ("modern", "2026-07-28"),
        ("legacy", "2025-11-25"),
        ("empty", "2025-11-25"),
        ("exits", "2025-11-25"),
        ("offers 2025-03-26", "2025-03-26"),
    ],
)
def test_finds_the_era(era, version):
    with Client(scripted(era)) as client:
        assert (client.protocol_version, run(client, "say(1)")) == (version, 1)


def test_a_slow_start_is_not_mistaken_for_silence(monkeypatch):
    def version(command):
        with Client(command) as client:
            return client.protocol_version

    monkeypatch.setattr(modules_with("Link")[0].Link, "patience", 0.3)
    slow = [scripted(era, "time.sleep(0.4)") for era in ("modern", "dual", "legacy", "exits")]
    with concurrent.futures.ThreadPoolExecutor(5) as pool:
        versions = list(pool.map(version, [*slow, scripted("silent")]))
    assert versions == ["2026-07-28"] * 2 + ["2025-11-25"] * 3


def test_a_hasty_call_does_not_fail_the_others_while_connecting():
    started = threading.Event()
    client = Client(scripted(start="time.sleep(0.15)"), trace=lambda *entry: started.set())
    with contextlib.closing(client), concurrent.futures.ThreadPoolExecutor(1) as pool:
        hasty = pool.submit(run, client, "say(1)", timeout=0.05)
        assert started.wait(20) and run(client, "say(2)") == 2
        assert hasty.exception().code == REQUEST_TIMEOUT


def test_failed_starts_back_off():
    with contextlib.closing(Client(["no-such-program"])) as client:
        tries, end = 0, time.monotonic() + 0.2
        while time.monotonic() < end:
            tries += 1
            with fails(CONNECTION_FAILED):
                client.list_tools()
    assert tries <= 4


def test_no_common_version():
    with fails(BAD_REPLY, "2099-01-01"), Client(scripted("offers 2099-01-01")):
        pass
    with fails(-32602), Client(scripted("legacy"), protocol_version="2026-07-28"):
        pass


def test_failures_to_start_name_the_cause(make):
    with fails(CONNECTION_FAILED, "no-such-program"), make(["no-such-program"]):
        pass
    with (
        fails(CONNECTION_FAILED, r"(?s)code 1.*no key"),
        make(scripted(start="sys.exit('no key')")),
    ):
        pass


def test_bad_usage():
    for target, options in [("python server.py", {}), ([], {}), (["x"], {"transport": "ws"})]:
        with fails(BAD_USAGE):
            Client(target, **options)
    with fails(BAD_USAGE, "env"):
        Client(["x"], env={"PORT": 80})
    with Client(scripted()) as client:
        for value, cause in [(object(), "object"), ([float("nan")], "float")]:
            with fails(BAD_USAGE, cause):
                client.call_tool("run", {"code": value})
        assert client.call_tool("run", {"code": "say(1)", "unset": None}).text == "1"
    with fails(BAD_USAGE, "closed"):
        client.list_tools()


def test_noise_is_survived_and_traced(make):
    trace = []
    noise = r"""raw(b'Ready!\r\n\n{"level":30}\n[1]\n\xff\n'); sys.stderr.write('x' * 2**20)"""
    with make(scripted(start=noise), trace=lambda *entry: trace.append(entry)) as client:
        assert run(client, noise + "; say('é')") == "é"
        assert set(client.stderr) == {"x"}
    assert [data for way, data in trace if way == "!"][:2] == [b"Ready!\r", b'{"level":30}']
    assert [way for way, _ in trace if way != "!"] == [">", "<"] * 3


def test_a_reply_is_found_behind_output_that_ends_no_line(make):
    with make(scripted()) as client:
        assert run(client, "raw(b'working...'); say(7)") == 7


def test_the_child_gets_only_a_minimal_environment(monkeypatch, tmp_path):
    monkeypatch.setenv("SECRET", "1")
    with Client(scripted(), env={"GIVEN": "2"}, cwd=tmp_path) as client:
        variables, folder = run(client, "say([dict(os.environ), os.getcwd()])")
    assert ("SECRET" in variables, variables["GIVEN"], "PATH" in variables) == (False, "2", True)
    assert os.path.samefile(folder, tmp_path)


def test_death_fails_the_call_once_and_the_next_call_restarts(make, tmp_path):
    log = tmp_path / "runs"
    with make(scripted()) as client:
        first = run(client, "say(os.getpid())")
        with fails(CONNECTION_FAILED, r"(?s)code 3.*oops"):
            dying = "os.write(2, b'oops'); raw(b'{\"jsonrpc\":'); os._exit(3)"
            run(client, f"open({str(log)!r}, 'ab', 0).write(b'x'); {dying}")
        second = run(client, "say(os.getpid())")
        assert (second != first, log.read_text()) == (True, "x")
        os.kill(second, signal.SIGKILL)
        while is_running(second):
            pass
        assert run(client, "say(os.getpid())") != second


def test_death_in_the_middle_of_a_reply_is_reported_as_death(make):
    half = """raw(b'{"jsonrpc":"2.0","id":%d,"result":{"content":[' % id)"""
    for more in ("", "raw(b' ' * 20000)"):
        with make(scripted(), max_message_size=10000) as client:
            with fails(CONNECTION_FAILED, "code 7") as caught:
                run(client, f"os.write(2, b'no memory')\n{half}\n{more}\nos._exit(7)")
        assert caught.value.data == {"exit_code": 7, "stderr": "no memory"}


def test_a_last_reply_needs_no_newline(make):
    reply = "{'jsonrpc': '2.0', 'id': id, 'result': {'content': [{'text': '5'}]}}"
    with make(scripted()) as client:
        assert run(client, f"raw(json.dumps({reply}).encode()); os._exit(0)") == 5


def test_a_reply_may_be_in_a_batch_or_spaced_out(make):
    reply = "{'jsonrpc': '2.0', 'id': id, 'result': {'content': [{'text': '5'}]}}"
    with make(scripted("legacy")) as client:
        for text in (f"json.dumps([{reply}])", f"' {{ ' + json.dumps({reply})[1:]"):
            assert run(client, f"raw(({text}).encode() + b'\\n')") == 5


def test_death_is_noticed_while_a_stray_process_holds_the_pipes(make):
    with make(scripted()) as client:
        pid = run(client, "say(sleeper(start_new_session=True))")
        try:
            with fails(CONNECTION_FAILED, "code 3"):
                run(client, "os._exit(3)")
        finally:
            os.kill(pid, signal.SIGKILL)


def test_close_ends_the_whole_group_and_frees_descriptors():
    Client(scripted()).close()
    descriptors = len(os.listdir("/dev/fd"))
    with Client(["sh", "-c", '"$@"; true', "sh", *scripted()]) as client:
        pids = run(client, "say([os.getpid(), sleeper()])")
    assert not any(map(is_running, pids))
    assert len(os.listdir("/dev/fd")) <= descriptors


def test_a_server_that_stops_reading_is_timed_out_and_killed(monkeypatch):
    monkeypatch.setattr(modules_with("EXIT_GRACE")[0], "EXIT_GRACE", 0.2)
    with Client(scripted()) as client:
        pid = run(client, "say(os.getpid()); time.sleep(100)")
        for _ in range(2):
            with fails(REQUEST_TIMEOUT):
                run(client, "#" * 2**20, timeout=0.05)
    assert not is_running(pid)


def test_a_half_written_request_is_finished_and_an_unwritten_one_is_dropped(skip_time, tmp_path):
    def trace(way, data):
        if b"#late" in data:  # Its time runs out just as it is written.
            skip_time(100)

    go = tmp_path / "go"
    with Client(scripted(), trace=trace) as client:
        run(client, f"say(0)\nwhile not os.path.exists({str(go)!r}): time.sleep(0.01)")
        for code in ("half = 1 #late" + "#" * 2**20, "never = 1 #late"):
            with fails(REQUEST_TIMEOUT):
                run(client, code)
        go.touch()
        assert run(client, "say([half, 'never' in globals()])") == [1, False]


def test_a_request_that_was_never_sent_is_not_cancelled():
    with Client(scripted()) as client:
        client.list_tools()
        with fails(REQUEST_TIMEOUT):
            run(client, "say(0)", timeout=0)
        assert run(client, "say(seen[-2]['method'])") == "tools/list"


@pytest.mark.parametrize("era", ["modern", "legacy"])
def test_a_time_out_cancels_and_the_late_reply_goes_to_nobody(make, era):
    with make(scripted(era)) as client:
        client.list_tools()
        with fails(REQUEST_TIMEOUT):
            run(client, "slow = id", timeout=0.05)
        slow, notice = run(client, "say('late', slow); say([slow, seen[-2]])")
        assert (notice["method"], notice["params"]) == (
            "notifications/cancelled",
            {"requestId": slow},
        )


def test_progress_renews_the_time_out_but_not_for_ever(make, skip_time):
    def trace(way, data):
        if way == "<" and b"notifications/progress" in data:
            skip_time(45)

    progress = "send(method='notifications/progress', params={**params['_meta'], 'progress': n})"
    with make(scripted(), trace=trace) as client:
        assert run(client, f"for n in range(70): {progress}\nsay('done')") == "done"
        with fails(REQUEST_TIMEOUT, "after 3600 s"):
            run(client, f"for n in range(81): {progress}")


def test_unreadable_replies_fail_only_their_call(make):
    cases = {
        "say('x' * 20000)": "max_message_size",
        "send(id=id, result={'n': float('nan')})": "NaN",
        "send(result={'n': 'x' * 200000}, id=id)": "max_message_size",
        "send(id=id, result=5)": "malformed",
        "send(id=id)": "malformed",
        "send(id=id, outcome={})": "malformed",
        "send(id=id, error='no')": "malformed",
        "send(id=id, result={}, jsonrpc='1.0')": "malformed",
        "send(id=id, error={'code': 1, 'message': ''}, jsonrpc=2)": "malformed",
        "send(id=None, error={'code': -32600}, jsonrpc='1.0')": "malformed",
        "raw(b'working...'); send(id=id)": "malformed",
        "raw(json.dumps([{'jsonrpc': '2.0', 'id': id}]).encode() + b'\\n')": "malformed",
        "send(id=id, result={'content': 5})": "not an array",
        "send(id=id, result={'content': [5]})": "5",
        "send(id=id, result={'resultType': 'task'})": "task",
    }
    with make(scripted(), max_message_size=10000) as client:
        for code, cause in cases.items():
            with fails(BAD_REPLY, cause):
                run(client, code)
        with fails(-32700):
            run(client, "send(error={'code': -32700, 'message': 'what?'})")
        with fails(-32603, "passed on"):
            run(client, "send(id=id, error={'code': -31002, 'message': 'passed on'})")
        assert run(client, "say(1)") == 1


def test_what_only_looks_like_a_broken_reply_fails_no_call(make):
    cases = [
        "raw(json.dumps({'level': 30, 'id': id, 'error': 'a log'}).encode() + b'\\n')",
        "send(id=id, method=5)",
        "send(id=id, method='ping', jsonrpc='1.0')",
        "send(id=[id])",
        "send(id=id + 1000)",
        "raw(b'5\\n')",
    ]
    with make(scripted()) as client:
        for code in cases:
            assert run(client, f"{code}; say(1)") == 1


def test_pages():
    pages = """
cursor = params.get("cursor")
send(id=id, result={"prompts": [{"name": str(cursor)}], "nextCursor": after.get(cursor)})"""
    with Client(scripted(start=f"pages = {pages!r}; after = {{None: '', '': 'b'}}")) as client:
        assert [prompt.name for prompt in client.list_prompts()] == ["None", "", "b"]
        run(client, "after['b'] = ''; say(0)")
        with fails(BAD_REPLY, "no last page"):
            client.list_prompts()


def test_output_schemas_are_enforced_and_kept_fresh():
    def call(value):
        return client.call_tool("run", {"code": f"send(id=id, result={value!r})"})

    start = "tools[0]['outputSchema'] = {'required': ['n']}; tools.append(5)"
    with Client(scripted(start=start)) as client:
        assert call({"structuredContent": {"n": 1}}).structured_content == {"n": 1}
        assert call({"isError": True}).is_error
        for broken in ({"structuredContent": {}}, {}):
            with fails(BAD_REPLY, "outputSchema"):
                call(broken)
        change = "tools[0]['outputSchema'] = {}; send(id=id, result={'structuredContent': 1})"
        assert client.call_tool("run", {"code": change}).structured_content == 1


def test_a_schema_that_cannot_be_enforced_runs_no_tool():
    with Client(scripted(start="tools[0]['outputSchema'] = {'$ref': 'other.json'}")) as client:
        with fails(BAD_REPLY, "cannot be enforced"):
            run(client, "os._exit(1)")


FORM = {"message": "?", "requestedSchema": {"properties": {"a": {"default": 1}, "b": {}}}}
ELICIT = {
    "legacy": f"say(ask('elicitation/create', {FORM}).get('result'))",
    "modern": f"""
if "inputResponses" in params: say(params["inputResponses"]["k"])
else: send(id=id, result={{"resultType": "input_required",
    "inputRequests": {{"k": {{"method": "elicitation/create", "params": {FORM}}}}}}})""",
}


@pytest.mark.parametrize("era", ELICIT)
def test_a_person_may_take_longer_than_the_time_out(make, era, skip_time):
    def on_elicit(form):
        skip_time(10_000)
        return {"action": "accept", "content": {"b": form.message}}

    with make(scripted(era), on_elicit=on_elicit) as client:
        assert run(client, ELICIT[era])["content"] == {"a": 1, "b": "?"}


@pytest.mark.parametrize("era", ELICIT)
def test_a_failed_callback_is_the_caller_s_error(make, era):
    with make(scripted(era), on_elicit=lambda form: 1 / 0) as client:
        with fails(CALLBACK_FAILED, "ZeroDivisionError"):
            run(client, ELICIT[era])
        assert run(client, "say(1)") == 1


def test_endless_input_rounds_end():
    with Client(scripted(), on_elicit=lambda form: {"action": "decline"}) as client:
        with fails(BAD_REPLY, "rounds"):
            run(client, "params.pop('inputResponses', 0)" + ELICIT["modern"])


def test_an_idle_client_answers_requests():
    logs = queue.Queue()
    asking = "got = [ask(m, {}) for m in ('ping', 'roots/list')]"
    with Client(scripted("legacy"), on_log=logs.put) as client:
        run(client, f"say(0); time.sleep(0.05); {asking}; {LOG}")
        logs.get(timeout=20)
        ping, roots = run(client, "say(got)")
    assert (ping["result"], roots["error"]["code"]) == ({}, -32601)


LOG = "send(method='notifications/message', params={'level': 'info', 'data': 'x'})"
CHANGE = "send(method='notifications/tools/list_changed')"


@pytest.mark.parametrize(
    "message",
    [{"method": "notifications/message"}, {"id": "q", "method": "roots/list"}],
    ids=["logs", "requests"],
)
def test_a_time_out_fires_although_messages_keep_coming(make, message, skip_time):
    heard, at_the_end = [], []

    def slow(*notice):
        heard.append(skip_time(1))
        return []

    def trace(way, data):
        if b"notifications/cancelled" in data:
            at_the_end.append(len(heard))

    line = json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n"
    with make(scripted("legacy"), on_log=slow, roots=slow, trace=trace) as client:
        with fails(REQUEST_TIMEOUT):
            run(client, f"raw({line} * 200)")
    assert 0 < at_the_end[0] <= 60  # Each message takes one second of the 60.


def test_a_list_is_bounded_in_size_as_a_whole():
    pages = """
cursor = params.get("cursor", 0)
send(id=id, result={"prompts": [{"name": "x" * 2**20}], "nextCursor": cursor + 1})"""
    with Client(scripted(start=f"pages = {pages!r}")) as client:
        with fails(BAD_REPLY, "in all"):
            client.list_prompts()
        assert run(client, "say(cursor)") == 31


def test_callbacks_may_call_the_client():
    got = queue.Queue()

    def callback(notice):
        got.put(run(client, "say('inner')"))

    with Client(scripted(), on_log=callback, on_change=callback) as client:
        assert run(client, f"{LOG}; {CHANGE}; say('outer')") == "outer"
        assert [got.get(timeout=20), got.get(timeout=20)] == ["inner"] * 2


def test_a_change_is_not_lost_behind_a_flood_of_notices():
    flooded, changes = threading.Event(), queue.Queue()

    def on_change(notice):
        flooded.wait(20)
        changes.put(notice.method)

    update = "send(method='notifications/resources/updated', params={'uri': 'a://1'})"
    with Client(scripted(), on_change=on_change) as client:
        run(client, f"for _ in range(12000): {update}\n{CHANGE}; say(0)")
        flooded.set()
        for _ in iter(lambda: changes.get(timeout=20), "notifications/tools/list_changed"):
            pass
        assert run(client, "say(1)") == 1


def test_async_callbacks_run_on_the_loop_and_cancelling_cancels():
    async def main():
        got = asyncio.Queue()

        async def callback(notice):
            got.put_nowait((await client.call_tool("run", {"code": "say(7)"})).text)

        async with AsyncClient(scripted(), on_log=callback, on_change=callback) as client:
            await client.call_tool("run", {"code": f"{CHANGE}; say(0)"})
            task = asyncio.ensure_future(client.call_tool("run", {"code": LOG}))
            assert [await got.get(), await got.get()] == ["7", "7"]
            task.cancel()
            await asyncio.wait([task])
            return (await client.call_tool("run", {"code": "say(seen[-2]['method'])"})).text

    assert asyncio.run(main()) == '"notifications/cancelled"'


@pytest.mark.parametrize("era", ["modern", "legacy"])
def test_subscriptions_are_renewed_after_a_restart(make, era):
    changes = queue.Queue()
    with make(scripted(era), on_change=changes.put) as client:
        for uri in ("a://1", "a://2"):
            client.subscribe(uri)
        client.unsubscribe("a://1")
        with fails(CONNECTION_FAILED):
            run(client, "os._exit(1)")
        seen = json.dumps(run(client, "say([m for m in seen if 'subscri' in m['method']])"))
        assert "a://2" in seen and "a://1" not in seen
        assert [changes.get(timeout=20).uri for _ in range(2)] == [None, "a://2"]


def test_close_from_another_thread_fails_the_call(make):
    started = threading.Event()
    with make(scripted(), on_log=lambda log: started.set()) as client:
        with concurrent.futures.ThreadPoolExecutor(1) as pool:
            call = pool.submit(run, client, LOG)
            assert started.wait(20)
            client.close()
            with fails(BAD_USAGE, "closed"):
                call.result()


def test_replies_reach_their_callers_while_time_outs_race_them(make):
    def caller(seed):
        choice, answered = random.Random(seed).choice, 0
        for n in range(60):
            timeout = choice([0.0005, 0.002, 20, 20])
            code = choice([f"say([{seed}, {n}])", f"later(0.002, [{seed}, {n}], id)"])
            try:
                assert run(client, code, timeout=timeout) == [seed, n]
                answered += 1
            except MCPError as error:
                assert (error.code, timeout < 1) == (REQUEST_TIMEOUT, True)
        return answered

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with make(scripted()) as client, concurrent.futures.ThreadPoolExecutor(8) as pool:
            assert all(pool.map(caller, range(8)))
    finally:
        sys.setswitchinterval(interval)


def test_one_async_client_serves_one_loop_after_another():
    client = AsyncClient(scripted())
    pids = [asyncio.run(client.call_tool("run", {"code": "say(os.getpid())"})) for _ in range(2)]
    asyncio.run(client.close())
    assert pids[0] == pids[1]


def test_a_blocking_client_works_inside_a_running_loop():
    async def cell():
        with Client(scripted()) as client:
            return run(client, "say(1)")

    assert asyncio.run(cell()) == 1


def test_running_out_of_threads_is_an_error_and_leaves_nothing(monkeypatch):
    start = threading.Thread.start
    for allowed in range(3):
        left = iter(range(allowed))

        def limited(thread, left=left):
            if next(left, None) is None:
                raise RuntimeError("can't start new thread")
            start(thread)

        monkeypatch.setattr(threading.Thread, "start", limited)
        descriptors = len(os.listdir("/dev/fd"))
        with fails(CONNECTION_FAILED, "thread"), Client(scripted()):
            pass
        assert len(os.listdir("/dev/fd")) <= descriptors


def test_a_request_left_half_written_for_want_of_a_thread_spoils_no_other(monkeypatch, tmp_path):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    go = tmp_path / "go"
    with Client(scripted()) as client:
        run(client, f"say(0)\nwhile not os.path.exists({str(go)!r}): time.sleep(0.01)")
        with monkeypatch.context() as patch, fails(CONNECTION_FAILED, "thread"):
            patch.setattr(threading.Thread, "start", refuse)
            run(client, "#" * 2**20)
        go.touch()
        time.sleep(0.1)  # The server empties the pipe.
        assert run(client, "say(1)") == 1


PROGRAM = """
import os, signal, sys, threading
from minimcp import Client
client = Client(sys.argv[1:])
def run(code):
    return client.call_tool("run", {"code": code}).text
pid = run("say(os.getpid())")
if os.fork() == 0:
    sys.exit(run("say(os.getpid())") == pid)
assert os.wait()[1] == 0 and run("say(os.getpid())") == pid
try:
    run("os.kill(os.getppid(), 2)")
except KeyboardInterrupt:
    print(run("say(seen[-2]['method'])"), run("say(sleeper())"))
"""


def test_fork_ctrl_c_and_exit_without_close():
    prelude = "import signal; signal.signal(2, signal.default_int_handler)"
    command = [sys.executable, "-c", prelude + PROGRAM, *scripted()]
    done = subprocess.run(command, capture_output=True, text=True, cwd=ROOT, check=True)
    method, pid = done.stdout.split()
    assert (method, is_running(pid)) == ('"notifications/cancelled"', False)


def test_without_poll_as_on_windows(make, monkeypatch):
    for module in modules_with("CAN_POLL"):
        monkeypatch.setattr(module, "CAN_POLL", False)
    with make(scripted()) as client:
        assert run(client, "say(1) #" + "x" * 2**18) == 1
        with fails(CONNECTION_FAILED, "code 3"):
            run(client, "os._exit(3)")


@pytest.mark.parametrize(
    "word, quoted",
    [
        ("a&b", '"a&b"'),
        ("%PATH%", '"%%cd:~,%PATH%%cd:~,%"'),
        ('"&b', '"""&b"'),
        ('a\\"b', '"a\\\\""b"'),
        ("C:\\a b\\", '"C:\\a b\\\\"'),
        ("", '""'),
    ],
)
def test_the_arguments_of_a_batch_file_stay_text(word, quoted, monkeypatch):
    monkeypatch.setenv("SYSTEMROOT", r"D:\W")
    line_for = modules_with("batch_command_line")[0].batch_command_line
    shell = r'"D:\W\System32\cmd.exe" /e:ON /v:OFF /d /c'
    assert line_for(["npx.cmd", word]) == f'{shell} ""npx.cmd" {quoted}"'
    with pytest.raises(ValueError, match="line break"):
        line_for(["npx.cmd", word + "\n"])
