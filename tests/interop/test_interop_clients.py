"""The official Python and TypeScript clients use a minimcp server, over pipes and sockets."""

import json
import os
import subprocess
import sys

import pytest
from copies import on_the_mini_file
from support import ROOT, node, npm_path, peer_python

from spec.launch import listening

pytestmark = pytest.mark.peers

PEERS = ROOT / "tests" / "peers"
SERVER = [sys.executable, PEERS / "interop_server.py"]
CALLS = {
    "add": {"a": 1, "b": 2},
    "person": {"name": "Zoë"},
    "picture": {},
    "fail": {},
    "work": {},
    "interview": {},
}


def text(words):
    return [{"type": "text", "text": words}]


EXPECTED = {
    "instructions": "Be brief.",
    "tools": [*CALLS, "touch"],
    "resources": ["todo"],
    "templates": ["zeros"],
    "prompts": ["review"],
    "add": [text("3"), {"result": 3}, False],
    "person": [text('{"name":"Zoë","age":null}'), {"name": "Zoë", "age": None}, False],
    "picture": [[{"type": "image", "data": "APv/", "mimeType": "image/png"}], None, False],
    "fail": [text("No."), None, True],
    "work": [text("file:///home"), None, False],
    "progress": [[1, 2, "half"]],
    "logs": ["nearly"],
    "interview": [text("GREET ADA (36) in 1 run"), None, False],
    "form": ["name", "age"],
    "text": "牛奶",
    "blob": "AAAA",
    "prompt": [{"role": "user", "content": text("Review x")[0]}],
    "completion": ["python"],
    "error": -32602,
    "updated": ["notes://todo"],
}


def seen_by(client, transport, target, calls=CALLS, **variables):
    if client.startswith("ts-"):
        command = [node(), PEERS / "ts_client.cjs", client.removeprefix("ts-")]
    else:
        command = [peer_python(client), PEERS / "sdk_client.py"]
    variables.update(CALLS=json.dumps(calls), NODE_PATH=str(npm_path("")))
    done = subprocess.run(
        [*command, transport, *target],
        env={**os.environ, **variables},
        capture_output=True,
        encoding="utf-8",
        timeout=90,
    )
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)


@pytest.mark.parametrize(
    ("client", "transport", "revision"),
    [
        ("sdk2", "stdio", "2026-07-28"),
        ("sdk2", "http", "2026-07-28"),
        ("sdk1", "stdio", "2025-11-25"),
        ("sdk1", "http", "2025-11-25"),
        ("sdk1", "sse", "2025-11-25"),
        ("ts-client", "stdio", "2026-07-28"),
        ("ts-client", "http", "2026-07-28"),
        ("ts-sdk", "stdio", "2025-11-25"),
        ("ts-sdk", "http", "2025-11-25"),
        ("ts-sdk", "sse", "2025-11-25"),
    ],
)
def test_official_client(client, transport, revision):
    if transport == "stdio":
        seen = seen_by(client, transport, [*SERVER, "stdio"])
    else:
        with listening(*SERVER, transport, "PORT") as server:
            url = server.url + ("/sse" if transport == "sse" else "/mcp")
            seen = seen_by(client, transport, [url])
            assert "Traceback" not in server.output()
    assert seen == {**EXPECTED, "revision": revision}


@pytest.mark.parametrize(
    ("client", "revision"),
    [
        ("sdk2", "2026-07-28"),
        ("sdk1", "2025-11-25"),
        ("ts-client", "2026-07-28"),
        ("ts-sdk", "2025-11-25"),
    ],
)
def test_official_client_with_the_mini_file(client, revision):
    calls = {name: CALLS[name] for name in ("add", "person", "picture", "fail")}
    command = on_the_mini_file(ROOT / "tests" / "helpers" / "mini_interop_server.py")
    expected = {key: EXPECTED[key] for key in EXPECTED.keys() - {"work", "interview", "form"}}
    expected.update(revision=revision, tools=list(calls), progress=[], logs=[], updated=[])
    assert seen_by(client, "stdio", command, calls, NO_NOTICES="1") == expected
