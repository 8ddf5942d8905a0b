"""Handlers that call their own server, and a serial server with many ways in."""

import asyncio
import concurrent.futures
import contextlib
import itertools

import pytest
from rawclient import PipeClient, WebClient, eventually, text_of
from scheduled_server import handled, make
from scripts import script
from support import ROOT
from ways import WAYS, WEB_WAYS, begin, client_of, on_the_web, outcome, scheduled

from minimcp import AsyncClient

KINDS = ["def", "async"]
ROUTES = ["handle", "Client", "AsyncClient", "read_resource"]
SETTINGS = [
    {"max_threads": 1},
    {"serial": True},
    {"max_threads": 1, "guarded": True},
    {"serial": True, "guarded": True},
]


def blocks_a_loop(kind, route):
    return kind == "async" and route in ("handle", "Client")


@pytest.mark.parametrize("settings", SETTINGS, ids=lambda settings: "+".join(settings))
@pytest.mark.parametrize("way", WAYS)
def test_a_call_back_gets_its_result_unless_it_blocks_what_it_needs(way, settings):
    with scheduled(way, **settings) as client:
        for kind, route, leaf in itertools.product(KINDS, ROUTES, KINDS):
            id = begin(client, f"from_{kind}", route=route, target=f"leaf_{leaf}")
            text = outcome(client.reply(id))
            assert text == "leaf" or blocks_a_loop(kind, route) and "block" in text, (kind, route)


@pytest.mark.parametrize("settings", SETTINGS, ids=lambda settings: "+".join(settings))
@pytest.mark.parametrize("way", ["connect", "handle", "asgi"])
def test_endless_recursion_gets_an_error_and_frees_every_place(way, settings):
    with scheduled(way, **settings) as client:
        for kind, route in itertools.product(KINDS, ROUTES):
            if (kind, route) == ("def", "AsyncClient") and "serial" in settings:
                continue  # All levels share one thread, and asyncio.run refuses to nest.
            id = begin(client, f"from_{kind}", route=route, target=f"from_{kind}")
            text = outcome(client.reply(id))
            assert ("block" if blocks_a_loop(kind, route) else "16 deep") in text, (kind, route)
            assert text_of(client.call(f"leaf_{kind}")) == "leaf"


@pytest.mark.parametrize("way", WAYS)
def test_many_that_call_back_at_once_share_one_thread(way):
    with scheduled(way, max_threads=1) as client:
        ids = [begin(client, "from_def", route=route, target="leaf_def") for route in ROUTES * 3]
        assert {outcome(client.reply(id)) for id in ids} == {"leaf"}


def test_a_serial_handler_that_is_reached_again_through_an_async_one_gets_an_error():
    with scheduled("connect", serial=True) as client:
        assert "blocks the thread" in outcome(client.reply(begin(client, "def_async_def")))
        assert text_of(client.call("leaf_def")) == "leaf"


@pytest.mark.parametrize("guarded", [False, True])
@pytest.mark.parametrize("serial", [True, False])  # The second shows that an overlap is seen.
def test_serial_handlers_never_overlap_whichever_way_they_come(serial, guarded):
    server = make(serial=serial, guarded=guarded)

    def by_raw_client(client):
        ids = [begin(client, "overlap") for _ in range(10)]
        return [outcome(client.reply(id)) for id in ids]

    async def by_async_client():
        async with AsyncClient(server) as client:
            results = await asyncio.gather(*(client.call_tool("overlap") for _ in range(10)))
        return [result.text for result in results]

    with contextlib.ExitStack() as stack:
        clients = [stack.enter_context(client_of(server, "connect"))]
        for way in WEB_WAYS:
            clients.append(
                stack.enter_context(WebClient(stack.enter_context(on_the_web(way, server))))
            )
        pool = stack.enter_context(concurrent.futures.ThreadPoolExecutor(8))
        runs = [pool.submit(by_raw_client, client) for client in clients]
        runs.append(pool.submit(asyncio.run, by_async_client()))
        for _ in range(2):
            runs.append(pool.submit(lambda: [handled(server, "overlap") for _ in range(10)]))
        seen = [text for run in runs for text in run.result(20)]
    assert len(seen) == 70 and (set(seen) == {"1"}) is serial


def test_stdio_is_serial_with_the_other_ways_too():
    body = """
        import threading
        from scheduled_server import handled, make
        server = make(serial=True)
        seen = []

        def by_handle():
            seen.extend([handled(server, "overlap") for _ in range(20)])

        def by_client():
            with Client(server) as client:
                seen.extend([client.call_tool("overlap").text for _ in range(20)])

        threads = [threading.Thread(target=way) for way in (by_handle, by_client)]
        server.add_tool(lambda: [thread.start() for thread in threads], "crowd")
        server.add_tool(lambda: " ".join(seen), "seen")
        server.run()
    """
    with PipeClient(script(body), cwd=ROOT / "tests" / "helpers") as client:
        client.call("crowd")
        ids = [begin(client, "overlap") for _ in range(20)]
        assert {outcome(client.reply(id)) for id in ids} == {"1"}
        eventually(lambda: text_of(client.call("seen")).split() == ["1"] * 40)
