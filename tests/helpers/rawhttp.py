"""HTTP by hand, on a bare socket to the built-in server."""

import contextlib
import http.client
import json
import socket

import pytest

from minimcp import MCPServer

HEAD = b"POST /mcp HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"

PING = b'{"jsonrpc":"2.0","id":1,"method":"ping"}'


def sized(body=PING):
    return HEAD + b"Content-Length: %d\r\n\r\n%b" % (len(body), body)


def call(name, id=1, **arguments):
    params = {"name": name, "arguments": arguments}
    body = {"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params}
    return sized(json.dumps(body).encode())


@contextlib.contextmanager
def serving(server=None, **settings):
    server = server or MCPServer(max_message_size=4_000_000)
    server.add_tool(lambda size: "x" * size, "big")
    with server.start("http", port=0, **settings) as service:
        yield service


@pytest.fixture(scope="module")
def service():
    with serving() as started:
        yield started


@contextlib.contextmanager
def dial(service):
    with socket.create_connection(("127.0.0.1", service.port), 20) as sock:
        with sock.makefile("rb") as file:
            yield sock, file


def read_response(file):
    status = int(file.readline().split()[1])
    headers = http.client.parse_headers(file)
    return status, file.read(int(headers.get("Content-Length", 0)))
