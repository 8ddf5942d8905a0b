"""Whatever is sent, each request gets one reply that is valid for its revision."""

import collections
import contextlib
import io
import json
import random
import subprocess
import sys

import pytest
from fuzz.served import make_server
from fuzz.targets import owed
from hypothesis import given, settings
from hypothesis import strategies as st
from rawclient import PREFIX, DirectClient, fetch, headers_for, modern_request
from support import ROOT
from wirecheck import NEWEST, REVISIONS, check_message

SOUND = [
    ("server/discover", {}),
    ("ping", {}),
    ("tools/list", {"cursor": "2"}),
    ("tools/call", {"name": "add", "arguments": {"a": 1, "c": ["x"]}}),
    ("tools/call", {"name": "echo", "arguments": {"value": 1}}),
    ("tools/call", {"name": "nothing", "requestState": "a.b", "inputResponses": {"a": {}}}),
    ("prompts/list", {}),
    ("prompts/get", {"name": "echo", "arguments": {"topic": "x"}}),
    ("resources/list", {}),
    ("resources/templates/list", {}),
    ("resources/read", {"uri": "notes://a"}),
    ("resources/subscribe", {"uri": "notes://a"}),
    ("logging/setLevel", {"level": "info"}),
    ("notifications/initialized", {}),
    ("notifications/cancelled", {"requestId": -1}),
    (
        "completion/complete",
        {
            "ref": {"type": "ref/prompt", "name": "echo"},
            "argument": {"name": "topic", "value": "a"},
            "context": {"arguments": {"a": "b"}},
        },
    ),
]
GONE = object()
ODD = [GONE, None, True, 0, 1.5, 2**70, "", "\ud800", "é\n", [], [[]], {}, {"a": None}]
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e9, 1e9) | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=4,
)


def sound(revision, method, params, id):
    plain = {"jsonrpc": "2.0", "id": id, "method": method, "params": params}
    message = modern_request(method, params, id) if revision == NEWEST else plain
    if method.startswith("notifications/"):
        del message["id"]
    return message


def paths(value, here=()):
    yield here
    for key, item in value.items() if isinstance(value, dict) else ():
        yield from paths(item, (*here, key))


def changed(holder, path, value):
    if not path:
        return None if value is GONE else value
    if len(path) == 1 and value is GONE:
        return {key: item for key, item in holder.items() if key != path[0]}
    return {**holder, path[0]: changed(holder[path[0]], path[1:], value)}


def spoiled_everywhere(revision, chosen):
    """Each sound message with one place spoiled, for every place."""
    for method, params in SOUND:
        for path in filter(None, paths(sound(revision, method, params, 0))):
            for value in chosen():
                yield method, params, path, value


def uncancelled(messages):
    """Leaves out a cancellation that names a request, since the two would race."""
    named = [f'"requestId": {json.dumps(id)}' for message in messages for id in owed(message)]
    return [message for message in messages if not any(map(json.dumps(message).count, named))]


def check(message, reply, revision):
    method = message.get("method") if isinstance(message, dict) else None
    if revision == NEWEST and "result" in reply and PREFIX not in json.dumps(message):
        revision, method = "2025-11-25", None  # With no _meta, it was a legacy request.
    check_message(reply, revision, method if isinstance(method, str) else None)


def ids(replies):
    return collections.Counter(repr(reply.get("id")) for reply in replies)


def owed_ids(messages):
    return collections.Counter(repr(id) for message in messages for id in owed(message))


def check_all(messages, replies, revision):
    counts = owed_ids(messages)
    assert ids(replies) == counts
    asked = {repr(id): message for message in messages for id in owed(message)}
    for reply in replies:
        id = repr(reply.get("id"))
        check(asked[id] if counts[id] == 1 else None, reply, revision)


@pytest.fixture(scope="module")
def server():
    server = make_server()
    with DirectClient(server):  # keeps its threads between examples
        yield server


edits = st.tuples(st.sampled_from(SOUND), st.integers(0, 50), st.sampled_from(ODD) | values)


@settings(max_examples=60)
@given(st.sampled_from(REVISIONS), st.lists(edits, min_size=1, max_size=6))
def test_any_values_in_any_order(server, revision, edits):
    messages = []
    for id, ((method, params), place, value) in enumerate(edits, 100):
        message = sound(revision, method, params, id)
        places = [path for path in paths(message) if path or not isinstance(value, list)]
        messages.append(changed(message, places[place], value) if place < len(places) else message)
    messages, errors = uncancelled(messages), io.StringIO()
    with contextlib.redirect_stderr(errors), DirectClient(server, revision) as client:
        for message in messages:
            client.send(message)
        count = sum(owed_ids(messages).values())
        replies = [json.loads(client.inbox.get(timeout=20)) for _ in range(count)]
    assert client.inbox.empty() and not errors.getvalue()
    check_all(messages, replies, revision)


@pytest.mark.parametrize("revision", REVISIONS)
def test_every_place_spoiled_through_a_pipe_that_is_cut_anywhere(revision, tmp_path):
    dice = random.Random(revision)
    cases = spoiled_everywhere(revision, lambda: dice.sample(ODD, 2))
    messages = [
        changed(sound(revision, method, params, id), path, value)
        for id, (method, params, path, value) in enumerate(cases, 100)
    ]
    messages = uncancelled(messages)
    dice.shuffle(messages)
    if revision != NEWEST:
        messages.insert(0, sound(revision, "initialize", {"protocolVersion": revision}, 99))
    data = memoryview("\r\n".join(map(json.dumps, messages)).encode())
    command = [sys.executable, "-c", "from fuzz.served import make_server; make_server().run()"]
    with open(tmp_path / "output", "wb") as file:  # Anything on stderr spoils it.
        streams = {"stdin": subprocess.PIPE, "stdout": file, "stderr": file}
        with subprocess.Popen(command, bufsize=0, cwd=ROOT / "tests", **streams) as process:
            while data:
                data = data[process.stdin.write(data[: dice.randint(1, 200)]) :]
    output = (tmp_path / "output").read_bytes()
    check_all(messages, [json.loads(line) for line in output.splitlines()], revision)


@pytest.mark.parametrize("revision", ["2025-03-26", NEWEST])
def test_every_place_spoiled_over_http(server, revision, capfd):
    dice = random.Random(revision)
    with server.start("http", port=0) as service:
        for method, params, path, value in spoiled_everywhere(revision, lambda: [dice.choice(ODD)]):
            whole = sound(revision, method, params, 100)
            headers = headers_for(whole) if revision == NEWEST else {}
            message = changed(whole, path, value)
            response = fetch(service.url, body=json.dumps(message).encode(), headers=headers)
            if response.status == 202:
                assert not owed(message) and not response.body
                continue
            # HTTP may refuse a notification too, with an error that has no id.
            assert [response.json.get("id")] == (owed(message) or [None])
            assert owed(message) or response.status >= 400
            check(message, response.json, revision)
    assert not capfd.readouterr().err
