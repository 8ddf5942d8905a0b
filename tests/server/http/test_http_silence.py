"""Proxies close a quiet connection, so a silent call opens its stream and sends comments."""

import contextlib
import json
import sys

import pytest
from rawclient import WebClient, eventually, headers_for, modern_request, open_request
from scheduled_server import make
from ways import WEB_WAYS, count, on_the_web, outcome

MODERN = modern_request("tools/call", {"name": "hold"})
LEGACY = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "hold"}}


@pytest.fixture(params=WEB_WAYS)
def url(request, monkeypatch):
    with on_the_web(request.param, make()) as url:
        for name in ("minimcp", "minimcp.server.http.exchange"):  # the single file, or the package
            if name in sys.modules:
                monkeypatch.setitem(vars(sys.modules[name]), "KEEP_ALIVE_SECONDS", 0.01)
        yield url


def test_a_silent_call_gets_comments_and_then_its_reply(url):
    with contextlib.ExitStack() as stack:
        # It asks for JSON alone, which has no room for comments.
        plain = open_request(url, "POST", LEGACY, {"Accept": "application/json"})
        stack.callback(plain.close)
        client = stack.enter_context(WebClient(url))
        eventually(lambda: count(client, "held"))
        streams = []
        for message, headers in ((MODERN, headers_for(MODERN)), (LEGACY, {})):
            connection = open_request(url, "POST", message, headers)
            stack.callback(connection.close)
            stream = connection.getresponse()
            assert (stream.status, stream.getheader("Content-Type")) == (200, "text/event-stream")
            assert [stream.readline() for _ in range(4)] == [b": keep-alive\n", b"\n"] * 2
            streams.append(stream)
        client.call("set_gate", open=True)
        for stream in streams:
            (data,) = (line for line in stream if line.startswith(b"data: "))
            assert outcome(json.loads(data[6:])) == "True"
        assert outcome(json.loads(plain.getresponse().read())) == "True"


def test_comments_let_the_server_learn_that_the_client_has_gone(url):
    message = modern_request("tools/call", {"name": "sleep", "arguments": {"seconds": 600}})
    with WebClient(url) as client:
        with contextlib.closing(open_request(url, "POST", message, headers_for(message))) as call:
            with call.getresponse():
                eventually(lambda: count(client, "slept"))
        eventually(lambda: count(client, "cancelled"))
