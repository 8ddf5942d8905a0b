"""A refusal carries the request's id where one can be read, so that its sender need not wait."""

import contextlib
import http.client
import json
import socket
import threading
import urllib.parse

import pytest
from rawclient import LEGACY, fetch
from ways import BUSY, WEB_WAYS, on_the_web, scheduled

from minimcp import AccessToken, AuthSettings, MCPServer

RESOURCE = "http://127.0.0.1/mcp"
AUTH = AuthSettings(issuer_url="http://127.0.0.1", resource_server_url=RESOURCE)
IDS = [0, "seven"]
# The status, and what differs from a good request.
REFUSALS = {
    "no token": (401, {"Authorization": None}),
    "bad token": (401, {"Authorization": "Bearer bad"}),
    "host": (403, {"Host": "elsewhere.example"}),
    "origin": (403, {"Origin": "https://elsewhere.example"}),
    "scope": (403, {"tool": "admin"}),
    "path": (404, {"path": "/nowhere"}),
    "session": (404, {"Mcp-Session-Id": "unknown"}),
    "method": (405, {"method": "PUT"}),
    "version": (400, {"MCP-Protocol-Version": "1999-01-01"}),
    "size": (413, {"padding": 2000}),
    "media type": (415, {"Content-Type": "text/plain"}),
    "verifier": (500, {"Authorization": "Bearer crash"}),
}


def verify(token):
    if token == "crash":
        raise OSError("the issuer is down")
    return AccessToken(subject=token, resource=RESOURCE) if token == "good" else None


def send(url, id, method="POST", path="/mcp", tool="open", padding=0, **changes):
    """In one write, so that the body is there to be read when the head is refused."""
    params = {"name": tool, "_meta": {"padding": "x" * padding}}
    body = json.dumps({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params})
    headers = {"Host": "localhost", "Content-Type": "application/json"}
    headers |= {"Authorization": "Bearer good", "Content-Length": len(body), **changes}
    lines = [f"{name}: {value}" for name, value in headers.items() if value]
    with socket.create_connection(("127.0.0.1", urllib.parse.urlsplit(url).port), 20) as sock:
        sock.sendall("\r\n".join([f"{method} {path} HTTP/1.1", *lines, "", body]).encode())
        with contextlib.closing(http.client.HTTPResponse(sock)) as response:
            response.begin()
            return response.status, json.loads(response.read())


@pytest.fixture(scope="module", params=WEB_WAYS)
def url(request):
    server = MCPServer(token_verifier=verify, auth=AUTH, max_message_size=1000)
    server.add_tool(lambda: "ran", "open")
    server.add_tool(lambda: "ran", "admin", scopes=["admin"])
    with on_the_web(request.param, server) as url:
        assert "result" in send(url, 1)[1]
        yield url


@pytest.mark.parametrize("cause", REFUSALS)
def test_over_http(url, cause):
    expected, changes = REFUSALS[cause]
    for id in IDS:
        status, reply = send(url, id, **changes)
        assert (status, reply.get("id"), "error" in reply) == (expected, id, True)


@pytest.mark.parametrize("body", [b"", b"{", b"[1]", b'{"id": null}', b'{"id": true}'])
def test_an_id_that_cannot_be_read_is_left_out(url, body):
    response = fetch(url, "POST", body)
    assert response.status == 401 and response.json.keys() == {"jsonrpc", "error"}


@pytest.mark.parametrize("way", WEB_WAYS)
def test_when_token_checks_are_busy(way):
    entered, gate = threading.Event(), threading.Event()

    def verify_slowly(token):
        entered.set()
        gate.wait(20)

    server = MCPServer(token_verifier=verify_slowly, auth=AUTH, max_threads=1, max_queued=0)
    with on_the_web(way, server) as url:
        first = threading.Thread(target=send, args=[url, 1])
        first.start()
        assert entered.wait(20)
        answers = [send(url, id) for id in IDS]
        gate.set()
        first.join()
    seen = [(status, reply["id"], reply["error"]["code"]) for status, reply in answers]
    assert seen == [(503, id, BUSY) for id in IDS]


@pytest.mark.parametrize("way", ["stdio", "connect", "handle"])
def test_of_a_message_that_is_too_large_or_unsound(way):
    bulk = {"jsonrpc": "2.0", "method": "ping", "params": {"id": "inner", "x": "x" * 200_000}}
    with scheduled(way, LEGACY, max_message_size=1000) as client:
        for id in IDS:
            for message in ({"id": id, **bulk}, {**bulk, "id": id}, {"id": id, "method": "ping"}):
                client.send(message)
                reply = client.take()
                assert (reply["id"], reply["error"]["code"]) == (id, -32600)
        assert client.result("ping") == {}
