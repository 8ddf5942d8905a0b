"""The raw driver, against real servers and against ones that misbehave."""

import contextlib
import ssl
import sys

import pytest
import trustme
from hypothesis import given
from hypothesis import strategies as st

from minimcp import Context, MCPServer
from minimcp.cli.measure import BARE_PIPE, BARE_SOCKET, RawPipe, RawSocket, percentile

SERVER = """
from minimcp import Context, MCPServer
server = MCPServer("timed")
@server.tool()
def echo(text: str, ctx: Context) -> str:
    ctx.report_progress(1, message='"result"')
    return text
print("a banner", flush=True)
server.run()
"""
HANGS = "import time; time.sleep(300)"
BEHIND_A_LAUNCHER = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {HANGS!r}])"


def python(code):
    return contextlib.closing(RawPipe([sys.executable, "-c", code]))


@pytest.fixture(params=["stdio", "http"])
def peer(request):
    if request.param == "stdio":
        with python(SERVER) as pipe:
            yield pipe
        return
    server = MCPServer("timed")

    @server.tool()
    def echo(text: str, ctx: Context) -> str:
        ctx.report_progress(1, message='"result"')
        return text

    service = server.start("http", port=0)
    with contextlib.closing(RawSocket(service.url)) as connection:
        yield connection
    service.stop()


@pytest.mark.parametrize("revision", ["2026-07-28", "2025-11-25"])
def test_each_reply_is_read_whole_after_its_notices(peer, revision):
    peer.greet(revision)
    texts = ["", "世界\r\n\r\n", "x" * 300_000]
    for meta, notices in [({}, 0), ({"progressToken": 1}, 1)]:
        calls = [{"name": "echo", "arguments": {"text": text}, "_meta": meta} for text in texts]
        times, replies = peer.time([peer.request("tools/call", call) for call in calls], 60)
        messages = [peer.messages(reply) for reply in replies]
        assert [m[-1]["result"]["content"][0]["text"] for m in messages] == texts
        assert [len(m) for m in messages] == [notices + 1] * 3
        assert messages[-1][-1]["id"] == peer.last_id and len(times) == 3


def test_tls_is_verified(tmp_path, monkeypatch):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    service = MCPServer("timed").start("http", port=0, ssl_context=context)
    with contextlib.closing(RawSocket(service.url)) as peer, pytest.raises(ssl.SSLError):
        peer.greet("2025-11-25")
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "authority.pem"))
    with contextlib.closing(RawSocket(service.url)) as peer:
        peer.greet("2025-11-25")
        assert peer.messages(peer.time([peer.request("ping", {})])[1][0])[-1]["result"] == {}
    service.stop()


def test_a_batch_stops_when_its_time_is_up():
    with python(BARE_PIPE) as pipe:
        times, replies = pipe.time([pipe.request("ping", {})] * 5, seconds=0)
    assert len(times) == 1 and pipe.messages(replies[0]) == [{"result": {}}]


def test_the_bare_socket_answers_until_it_is_left():
    with python(BARE_SOCKET) as echo:
        url = echo.process.stdout.readline().decode().strip()
        with contextlib.closing(RawSocket(url)) as peer:
            replies = peer.time([peer.request("ping", {})] * 3, 60)[1]
        assert echo.process.wait(10) == 0
    assert [peer.messages(reply) for reply in replies] == [[{"result": {}}]] * 3


@pytest.mark.parametrize("code", ["input()", HANGS, BEHIND_A_LAUNCHER])
def test_a_server_that_ends_or_hangs_is_an_error(code):
    with python(code) as pipe, pytest.raises(OSError, match="ended, or did not answer"):
        pipe.time([pipe.request("ping", {})], timeout=0.4)


def test_a_reply_that_is_not_json_names_its_status():
    with pytest.raises(OSError, match="502"):
        RawSocket("http://127.0.0.1/").messages((b"http/1.1 502 bad gateway", b"<html>"))


@given(st.lists(st.integers(), min_size=1), st.integers(1, 100))
def test_a_percentile_is_the_least_value_that_covers_its_share(values, percent):
    found = percentile(values, percent)
    assert sum(value <= found for value in values) * 100 >= percent * len(values)
    assert sum(value < found for value in values) * 100 < percent * len(values)
