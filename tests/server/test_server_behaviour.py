"""What every transport must do, in both eras."""

import contextlib
import uuid

import behaviour_server
import pytest
from rawclient import (
    BEHAVIOUR_SERVER,
    EVERYTHING,
    LEGACY,
    PREFIX,
    DirectClient,
    OldSSEClient,
    PipeClient,
    WebClient,
    eventually,
    text_of,
    web_server,
)
from wirecheck import NEWEST

COMMANDS = {
    "http": [BEHAVIOUR_SERVER, "{port}"],
    "asgi": "-m uvicorn behaviour_server:asgi --port {port} --log-level warning".split(),
    "wsgi": "-m gunicorn behaviour_server:wsgi -b 127.0.0.1:{port} --threads 16".split(),
}
COMMANDS["wsgi"] += ["--graceful-timeout", "1"]
COMMANDS["sse"] = COMMANDS["http"]


@pytest.fixture(scope="module")
def base_of():
    with contextlib.ExitStack() as stack:
        servers = {}

        def start(transport):
            if transport not in servers:
                servers[transport] = stack.enter_context(web_server(*COMMANDS[transport]))
            return servers[transport].base

        yield start


@pytest.fixture(params=["direct", "stdio", "http", "asgi", "wsgi", "sse"])
def transport(request):
    return request.param


@pytest.fixture(params=[NEWEST, LEGACY])
def connect(request, transport, base_of):
    def make(capabilities=EVERYTHING):
        settings = request.param, capabilities
        if transport == "direct":
            return DirectClient(behaviour_server.server, *settings)
        if transport == "stdio":
            return PipeClient([BEHAVIOUR_SERVER], *settings)
        if transport == "sse":
            return OldSSEClient(base_of(transport) + "/sse", *settings)
        return WebClient(base_of(transport) + "/mcp", *settings)

    return make


@pytest.fixture
def client(connect):
    with connect() as opened:
        yield opened


def seen(client, key):
    return client.call("seen", key=key)["structuredContent"]["result"]


def answer(question):
    if question["method"] == "roots/list":
        return {"roots": [{"uri": "file:///home"}]}
    if question["method"] == "sampling/createMessage":
        return {"role": "assistant", "model": "m", "content": {"type": "text", "text": "Hello"}}
    if question["params"]["mode"] == "url":
        return {"action": "accept"}
    return {"action": "accept", "content": {"name": "Ada", "age": 36}}


def test_tools_resources_prompts_and_completion(client):
    assert "add" in [tool["name"] for tool in client.result("tools/list")["tools"]]
    assert client.call("add", a=2**70, b="1")["structuredContent"] == {"result": 2**70 + 1}
    large = '你好\n"\\' * 100_000
    assert text_of(client.call("echo", text=large)) == large
    assert client.call("shares_loop")["structuredContent"] == {"result": True}
    assert client.call("on_main_thread")["structuredContent"] == {"result": False}
    read = client.result("resources/read", {"uri": "notes://a%20b"})
    assert read["contents"][0]["text"] == text_of(client.call("quote_note", name="a%20b"))
    assert read["contents"][0]["text"] == "note a b"
    prompt = client.result(
        "prompts/get", {"name": "review", "arguments": {"code": "x", "depth": "2"}}
    )
    assert prompt["messages"][0]["content"]["text"] == "Review x to depth 3"
    params = {"ref": {"type": "ref/prompt", "name": "review"}}
    params["argument"] = {"name": "code", "value": "v"}
    completion = client.result("completion/complete", params)["completion"]
    assert completion == {"values": [f"v{n}" for n in range(100)], "total": 150, "hasMore": True}


def test_errors(client):
    assert text_of(client.call("fail", how="tool")) == "try another city"
    for how in ("bug", "exit"):
        result = client.call("fail", how=how)
        assert (result["isError"], text_of(result)) == (True, "fail failed")
    error = client.request("tools/call", {"name": "fail", "arguments": {"how": "protocol"}})[
        "error"
    ]
    assert error == {"code": -31000, "message": "on purpose", "data": {"why": 1}}
    assert "a: expected an integer" in text_of(client.call("add", a="x"))
    assert client.request("tools/call", {"name": "nothing"})["error"]["code"] == -32602
    assert client.request("nothing")["error"]["code"] == -32601
    missing = client.request("resources/read", {"uri": "other://x"})["error"]
    assert missing["code"] == (-32602 if client.modern else -32002)
    assert missing["data"] == {"uri": "other://x"}


def test_progress_grows_and_logs_follow_the_level(client):
    meta = {"progressToken": 0}
    if client.modern:
        client.call("work")
        assert client.unread == []  # It asked for neither.
        meta[PREFIX + "logLevel"] = "info"
    else:
        client.result("logging/setLevel", {"level": "info"})
    client.result("tools/call", {"name": "work", "_meta": meta})
    step = {"progressToken": 0, "total": 2, "message": "busy"}
    assert [message["params"] for message in client.unread] == [
        {**step, "progress": 1},
        {**step, "progress": 2},
        {"level": "warning", "data": {"disk": "full"}, "logger": "store"},
    ]


@pytest.mark.parametrize("tool", ["block", "block_async"])
def test_a_cancelled_call_stops_and_gets_no_reply(client, tool):
    key = uuid.uuid4().hex
    params = {"name": tool, "arguments": {"key": key}, "_meta": {"progressToken": "p"}}
    id = client.begin("tools/call", params)
    eventually(lambda: seen(client, f"{key} began"))
    client.cancel(id)
    eventually(lambda: seen(client, f"{key} cancelled"))
    assert client.call("add", a=1)
    assert not [message for message in client.unread if "id" in message]


def test_a_tool_that_turns_slow_delays_no_other(client):
    key = uuid.uuid4().hex
    for _ in range(5):  # It earns its place on the thread that reads.
        client.call("block", key="warm", wait=False)
    id = client.begin("tools/call", {"name": "block", "arguments": {"key": key}})
    eventually(lambda: seen(client, f"{key} began"))
    client.call("let_go", key=key)
    assert text_of(client.reply(id)["result"]) == "unblocked"


def test_questions(client):
    key = uuid.uuid4().hex
    reply = client.converse("interview", answer, key=key)
    assert text_of(reply["result"]) == "Guest(name='Ada', age=36) accept Hello file:///home"
    reply = client.converse("interview_async", answer, key=key)
    assert text_of(reply["result"]) == "Guest(name='Ada', age=36) Hello"
    assert seen(client, key) == 2  # The code before the questions ran once in each.
    declined = client.converse("interview", lambda _: {"action": "decline"}, key=key)
    assert text_of(declined["result"]) == "decline"
    wrong = client.converse("interview", lambda _: {"action": "accept", "content": {}}, key=key)
    assert "name" in wrong["error"]["message"]
    reply = client.converse("interview_statelessly", answer, names=["a"])
    assert reply["result"]["structuredContent"] == {"result": 136}


def test_a_question_needs_the_capability(connect):
    with connect({"sampling": {}}) as client:
        error = client.converse("interview", answer, key="k")["error"]
    assert error["code"] == -32021
    assert error["data"] == {"requiredCapabilities": {"elicitation": {"form": {}}}}


def test_changes_reach_those_who_asked(client, transport):
    name = uuid.uuid4().hex
    uri, meta = f"notes://{name}", {}
    if client.modern:
        wanted = {"toolsListChanged": True, "resourceSubscriptions": [uri]}
        id = client.begin("subscriptions/listen", {"notifications": {**wanted, "other": True}})
        meta = {"_meta": {PREFIX + "subscriptionId": id}}
        assert client.take()["params"] == {**meta, "notifications": wanted}
    else:
        client.result("resources/subscribe", {"uri": uri})
        if transport in ("http", "asgi", "wsgi"):
            client.listen()
    client.call("change", name=name)
    assert client.notice("tools/list_changed")["params"] == meta
    assert client.notice("resources/updated")["params"] == {**meta, "uri": uri}
