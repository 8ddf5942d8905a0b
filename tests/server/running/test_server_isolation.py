"""Nothing that one request sets, or sends as a secret, reaches or outlasts another."""

import concurrent.futures
import contextlib
import contextvars
import gc
import json
import os

import pytest
import tenant_server
from rawclient import (
    DirectClient,
    PipeClient,
    WebClient,
    eventually,
    modern_request,
    post_modern,
    text_of,
    web_server,
)

from minimcp import MCPServer

TOOLS = ["quick"] * 6 + ["slow", "awaited"] * 2


def expected(user=None, guarded=True, site="unset"):
    hooks = ["middleware", "visible"] if guarded else []
    return " ".join(["program", "lifespan", *filter(None, [user]), *hooks, "1235.56", site])


def apart(function):
    return contextvars.Context().run(function)


def check_four_users(url, **expectation):
    def work(user):
        with WebClient(url, headers={"Authorization": f"Bearer {user}"}) as client:
            seen = {text_of(client.call(name)) for name in TOOLS * 3}
        assert seen == {expected(user, **expectation)}

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        list(pool.map(work, ["ada", "bob", "cy", "di"]))


@pytest.mark.parametrize("guarded", [False, True])
@pytest.mark.parametrize("asynchronous", [False, True])
def test_on_the_built_in_server(asynchronous, guarded):
    service = apart(lambda: tenant_server.make(asynchronous, guarded).start("http", port=0))
    with service:
        check_four_users(service.url, guarded=guarded)


@pytest.mark.parametrize(
    "command",
    [
        "-m uvicorn --factory tenant_server:asgi --port {port} --log-level warning",
        "-m gunicorn tenant_server:wsgi() -b 127.0.0.1:{port} --threads 4",
    ],
    ids=["asgi", "wsgi"],
)
def test_under_a_web_server_its_own_variables_count_for_that_request_alone(command):
    with web_server(*command.split()) as process:
        url = process.base + "/mcp"
        for name in ("quick", "awaited"):
            headers = {"Authorization": "Bearer ada", "X_Site": "north"}
            result = post_modern(url, "tools/call", {"name": name}, **headers).json["result"]
            assert text_of(result) == expected("ada", site="north")
        check_four_users(url)


@pytest.mark.parametrize("kind", ["guarded", "bare"])
def test_on_stdio_and_in_a_batch(kind):
    with PipeClient([tenant_server.__file__, kind], "2025-03-26") as client:
        seen = {text_of(client.call(name)) for name in TOOLS}
        head = {"jsonrpc": "2.0", "method": "tools/call"}
        client.send([{**head, "id": -n, "params": {"name": name}} for n, name in enumerate(TOOLS)])
        seen.update(text_of(reply["result"]) for reply in client.take())
    assert seen == {expected(guarded=kind == "guarded")}


@pytest.mark.parametrize("serial", [False, True])
@pytest.mark.parametrize("guarded", [False, True])
def test_in_process(guarded, serial):
    def connected():
        with DirectClient(tenant_server.make(guarded=guarded, serial=serial)) as client:
            return {text_of(client.call(name)) for name in TOOLS}

    def handled():
        with contextlib.closing(tenant_server.make(guarded=guarded, serial=serial)) as server:
            requests = [json.dumps(modern_request("tools/call", {"name": name})) for name in TOOLS]
            seen = {text_of(json.loads(server.handle(request))["result"]) for request in requests}
        assert "handler" not in tenant_server.trail.get()
        return seen

    assert apart(connected) == apart(handled) == {expected(guarded=guarded)}


@pytest.mark.parametrize("header", ["Authorization", "Cookie", "Proxy_Authorization"])
def test_no_credential_is_kept_after_its_request(header):
    def is_kept(pieces):
        """Caches are dicts, and one that holds only text is found only by way of its owner."""
        gc.collect()
        tracked = gc.get_objects()
        for holder in tracked + gc.get_referents(*tracked):
            if isinstance(holder, dict):
                for item in gc.get_referents(holder) + list(dict.keys(holder)):
                    text = item.decode("latin-1") if type(item) is bytes else item
                    if type(text) is str and "".join(pieces) in text:
                        return True
        return False

    pieces = [os.urandom(8).hex(), os.urandom(8).hex()]
    with MCPServer().start("http", port=0) as service:
        for _ in range(3):
            assert post_modern(service.url, "tools/list", **{header: "".join(pieces)}).status == 200
        eventually(lambda: not is_kept(pieces), patience=5)
        post_modern(service.url, "tools/list", X_Plain="".join(pieces))
        assert is_kept(pieces), "the search finds a header that is cached"
