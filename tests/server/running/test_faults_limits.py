"""The fixed limits of docs/limits.md: the last one within is served, and the next is refused."""

import asyncio
import json

from rawclient import DirectClient, modern_request
from rawhttp import HEAD, PING, dial, read_response, serving

from minimcp import InputRequiredResult, ListRoots, MCPServer

BUSY = -31503


def test_listeners_and_their_uris():
    def listen(id, uris=0):
        wanted = {"resourceSubscriptions": [f"a://{n}" for n in range(uris)]}
        client.send(modern_request("subscriptions/listen", {"notifications": wanted}, id))
        return json.loads(client.inbox.get(timeout=20)).get("error", {}).get("code")

    with DirectClient(MCPServer()) as client:
        assert (listen(0, uris=1001), listen(0, uris=1000)) == (BUSY, None)
        assert [listen(id) for id in range(1, 4097)] == [None] * 4095 + [BUSY]
        client.cancel(1)
        assert listen(5000) is None


def test_async_handlers_and_the_queue_behind_them():
    server = MCPServer(max_queued=6)

    @server.tool
    async def hang():
        await asyncio.sleep(60)

    with DirectClient(server) as client:
        for _ in range(1024 + 6):
            client.begin("tools/call", {"name": "hang"})
        assert client.inbox.empty()
        assert client.request("tools/call", {"name": "hang"})["error"]["code"] == BUSY


def test_rounds_with_a_legacy_client():
    server, asked = MCPServer(), []
    server.add_tool(lambda: InputRequiredResult(input_requests={"a": ListRoots()}), "endless")
    with DirectClient(server, "2025-11-25") as client:
        reply = client.converse("endless", lambda question: asked.append(1) or {"roots": []})
    assert (len(asked), reply["error"]["code"]) == (100, -32603)


def test_batches():
    server = MCPServer()
    hello = {"id": 0, "method": "initialize", "params": {"protocolVersion": "2025-03-26"}}
    server.handle(json.dumps({"jsonrpc": "2.0", **hello}))
    within, past = (server.handle(b"[%b]" % b",".join([PING] * n)) for n in (1000, 1001))
    assert (len(json.loads(within)), json.loads(past)["error"]["code"]) == (1000, -32600)
    server.close()


def test_headers_trailers_and_the_line_before_a_chunk():
    def status(headers=0, trailers=0, extension=0):
        head = HEAD + b"Transfer-Encoding: chunked\r\n" + b"A: b\r\n" * headers
        chunk = b"%x;%b\r\n%b\r\n" % (len(PING), b"a" * extension, PING)
        with dial(service) as (sock, file):
            sock.sendall(head + b"\r\n" + chunk + b"0\r\n" + b"A: b\r\n" * trailers + b"\r\n")
            return read_response(file)[0]

    with serving() as service:
        assert status(headers=97, trailers=100, extension=4091) == 200
        assert {status(headers=98), status(trailers=101), status(extension=4092)} == {400}
