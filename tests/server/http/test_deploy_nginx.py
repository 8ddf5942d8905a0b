"""Two replicas behind nginx, with the configuration that docs/deploy.md gives."""

import contextlib
import os
import re
import shutil
import subprocess
import time

import pytest
from peers.deployment import LEGACY, answering, calling, text_of, web_server
from support import ROOT, peer_python

from spec.launch import accepts, listening, unused_port
from spec.run import MODERN

pytestmark = pytest.mark.peers

PAGE = (ROOT / "docs" / "deploy.md").read_text("utf-8")
# What the page leaves to the system's nginx.conf. One process, so it needs no other user's rights.
FRAME = """
daemon off;
master_process off;
pid nginx.pid;
events {}
http {
    access_log off;
    client_body_temp_path body;
    proxy_temp_path proxy;
    fastcgi_temp_path fastcgi;
    uwsgi_temp_path uwsgi;
    scgi_temp_path scgi;
%s
}
"""
OFFICIAL_CLIENT = """
import sys, anyio, mcp
from mcp.client.streamable_http import streamable_http_client
async def use(client):
    for _ in range(8):
        print((await client.call_tool("process", {})).content[0].text)
async def main():
    if hasattr(mcp, "Client"):
        async with mcp.Client(sys.argv[1]) as client:
            return await use(client)
    async with streamable_http_client(sys.argv[1]) as streams:
        async with mcp.ClientSession(*streams[:2]) as client:
            await client.initialize()
            await use(client)
anyio.run(main)
"""


@contextlib.contextmanager
def cluster(folder, affinity=""):
    """Yields the endpoint's URL, and the replicas by process id."""
    nginx = shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")
    if not nginx:
        pytest.skip("nginx is absent: install it")
    settings = {"grace": 10, "MCP_STATE_KEY": os.urandom(16).hex()}
    with web_server("uvicorn deployed_app:asgi", **settings) as first:
        with web_server("uvicorn deployed_app:asgi", **settings) as second:
            ports = {"8001": first.port, "8002": second.port, "8080": unused_port()}
            (block,) = re.findall(r"```nginx\n(.*?)```", PAGE, re.S)
            block = re.sub(r"(?<=127\.0\.0\.1:)\d+", lambda port: str(ports[port[0]]), block)
            block = block.replace("upstream mcp {", "upstream mcp {" + affinity)
            (folder / "nginx.conf").write_text(FRAME % block)
            command = [nginx, "-p", folder, "-c", "nginx.conf", "-e", "stderr"]
            with listening(*command, port=ports["8080"]) as proxy:
                yield f"{proxy.url}/mcp", {first.pid: first, second.pid: second}


def spread(caller):
    return {int(text_of(caller.call("process"))) for _ in range(4)}


def test_round_robin_with_a_replica_stopped_midway(tmp_path):
    with contextlib.ExitStack() as stack:
        url, replicas = stack.enter_context(cluster(tmp_path))
        modern, legacy, watcher = (
            stack.enter_context(calling(url, revision)) for revision in (MODERN, LEGACY, MODERN)
        )
        assert spread(modern) == spread(legacy) == set(replicas)
        for sdk in ("sdk1", "sdk2"):
            output = subprocess.check_output([peer_python(sdk), "-c", OFFICIAL_CLIENT, url])
            assert len(output.split()) == 8 and set(map(int, output.split())) == set(replicas)

        # A question from one replica is answered to the other.
        reply = text_of(modern.call("ask_statelessly", **answering(modern.call("ask_statelessly"))))
        assert set(map(int, re.findall(r"\d+", reply))) == set(replicas)

        # Progress passes the proxy while its call is still under way. That replica is stopped.
        questions = [modern.call("ask_statelessly") for _ in replicas]
        gate = tmp_path / "gate"
        watched = {"arguments": {"path": str(gate)}, "_meta": {"progressToken": 1}}
        stopped = replicas.pop(watcher.call("await_file", **watched)["params"]["progress"])
        stopped.terminate()
        while accepts(stopped.port):
            time.sleep(0.01)
        assert spread(modern) == spread(legacy) == set(replicas)
        gate.touch()
        assert text_of(watcher.receive(30)) == str(stopped.pid)
        stopped.wait(30)

        # The survivor takes answers to both replicas' questions, and streams to a legacy client.
        (survivor,) = replicas
        replies = {text_of(modern.call("ask_statelessly", **answering(q))) for q in questions}
        assert replies == {f"asked by {p}, answered to {survivor}" for p in (stopped.pid, survivor)}
        assert legacy.call("await_file", **watched)["params"]["progress"] == survivor
        assert text_of(legacy.receive(30)) == str(survivor)


def test_what_needs_affinity_is_refused_without_it(tmp_path):
    with cluster(tmp_path) as (url, _):
        with calling(url, MODERN) as caller:
            asked = caller.call("ask_and_wait")
            assert caller.call("ask_and_wait", **answering(asked))["error"]["code"] == -32602
            assert text_of(caller.call("ask_and_wait", **answering(asked))) == "0"
        for method, params in [
            ("tools/call", {"name": "ask_and_wait"}),
            ("tools/call", {"name": "ask_statelessly"}),
            ("logging/setLevel", {"level": "info"}),
            ("resources/subscribe", {"uri": "notes://todo"}),
        ]:
            with calling(url, LEGACY) as caller:
                caller.start("ping")  # The handshake took two turns, so the next is the other's.
                assert "error" in caller.start(method, **params)
                caller.status("404")


def test_the_line_for_affinity_serves_waiting_handlers(tmp_path):
    (line,) = re.findall(r"`(hash [^`]+)`", PAGE)
    with cluster(tmp_path, line) as (url, _):
        with calling(url, MODERN) as caller:
            asked = caller.call("ask_and_wait")
            assert text_of(caller.call("ask_and_wait", **answering(asked))) == "0"
        with calling(url, LEGACY) as caller:
            caller.send(
                f'{{"id": "{caller.call("ask_and_wait")["id"]}", "result": {{"roots": []}}}}'
            )
            assert text_of(caller.receive(30)) == "0"
