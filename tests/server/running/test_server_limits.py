"""Limits count the calls that run or wait, and nothing that has ended or only listens."""

import collections
import contextlib
import json

import pytest
from rawclient import LEGACY, DirectClient, WebClient, eventually, fetch, text_of
from scheduled_server import make
from ways import BUSY, STREAMING_WAYS, WEB_WAYS, begin, built_in, count, outcome, scheduled

from minimcp import InputRequiredResult, ListRoots, MCPServer

THIRD = "x" * (22 << 20)  # Two of these fit in the bytes that calls may hold, and three do not.
LISTEN = {"notifications": {"toolsListChanged": True}}


def one_of_two_is_refused(client, **arguments):
    """Returns the id of the other. Over HTTP, either may arrive first."""
    ids = {begin(client, "hold", **arguments) for _ in range(2)}
    refusal = client.take()
    assert refusal["error"]["code"] == BUSY
    ids.remove(refusal["id"])
    return ids.pop()


@pytest.mark.parametrize("way", ["connect", *WEB_WAYS])
def test_a_cancelled_call_leaves_the_queue(way):
    with scheduled(way, LEGACY, max_threads=1, max_queued=1) as client:
        running = begin(client, "hold")
        eventually(lambda: count(client, "held"))
        for _ in range(3):
            client.cancel(one_of_two_is_refused(client))
        waiting = one_of_two_is_refused(client)
        client.call("set_gate", open=True)
        assert [outcome(client.reply(id)) for id in (running, waiting)] == ["True", "True"]
        assert count(client, "held") == 2 and client.unread == []


@pytest.mark.parametrize("way", STREAMING_WAYS)
def test_bytes_count_while_a_call_runs_or_waits(way):
    with scheduled(way, LEGACY, max_threads=1) as client:
        running = begin(client, "hold", padding=THIRD)
        eventually(lambda: count(client, "held"))
        client.cancel(one_of_two_is_refused(client, padding=THIRD))
        waiting = begin(client, "hold", padding=THIRD)
        small = begin(client, "hold")
        client.call("set_gate", open=True)
        assert {outcome(client.reply(id)) for id in (running, waiting, small)} == {"True"}
        assert count(client, "held") == 3


def test_bytes_come_back_when_calls_end():
    with scheduled("handle") as client:
        ids = [begin(client, "hold", padding=THIRD) for _ in range(2)]
        eventually(lambda: count(client, "held") == 2)
        assert client.reply(begin(client, "hold", padding=THIRD))["error"]["code"] == BUSY
        client.call("set_gate", open=True)
        assert {outcome(client.reply(id)) for id in ids} == {"True"}
        assert text_of(client.call("hold", padding=THIRD)) == "True"


@pytest.mark.parametrize("settings", [{}, {"guarded": True}, {"serial": True}], ids=str)
def test_stdio_serves_a_flood(settings):
    with scheduled("stdio", max_threads=2, max_queued=1, **settings) as client:
        ids = [begin(client, "hold") for _ in range(600)]
        eventually(lambda: count(client, "held"))  # It is read and answered behind them all.
        client.call("set_gate", open=True)
        replies = client.unread + [
            json.loads(client.inbox.get(timeout=20)) for _ in ids[len(client.unread) :]
        ]
    assert collections.Counter(map(outcome, replies)) == {"True": 600}
    assert sorted(reply["id"] for reply in replies) == ids


@pytest.mark.parametrize("way", STREAMING_WAYS)
def test_idle_streams_hold_no_place(way):
    with scheduled(way, guarded=True, max_threads=1, max_queued=2) as client:
        for _ in range(10):
            client.begin("subscriptions/listen", LISTEN)
            client.notice("subscriptions/acknowledged")
        assert text_of(client.call("leaf_def")) == text_of(client.call("leaf_async")) == "leaf"
        if way in WEB_WAYS:
            assert fetch(client.url.replace("/mcp", "/health"), "GET").status == 200


@pytest.mark.parametrize("era", ["modern", "legacy"])
def test_idle_streams_give_up_their_connections_and_calls_do_not(era):
    with built_in(make(), max_connections=3) as url, contextlib.ExitStack() as stack:
        client = stack.enter_context(WebClient(url))
        running = begin(client, "hold")
        eventually(lambda: count(client, "held"))
        for _ in range(2):
            if era == "legacy":
                stack.enter_context(WebClient(url, LEGACY)).listen()
            else:
                client.begin("subscriptions/listen", LISTEN)
                client.notice("subscriptions/acknowledged")
        assert fetch(url.replace("/mcp", "/health"), "GET").status == 200
        client.call("set_gate", open=True)
        assert outcome(client.reply(running)) == "True"


def test_stdio_waits_for_room_for_as_long_as_calls_end():
    with scheduled("stdio") as client:
        # The small ones end all through the first 2 s, but make too little room.
        ids = [begin(client, "nap", seconds=3.2, padding=THIRD) for _ in range(2)]
        ids += [begin(client, "nap", seconds=n / 4) for n in range(13)]
        ids.append(begin(client, "nap", seconds=0, padding=THIRD))
        assert {outcome(client.reply(id)) for id in ids} == {"woke"}


def test_a_legacy_call_that_awaits_answers_holds_its_bytes():
    server = MCPServer()
    server.add_tool(lambda padding: InputRequiredResult(input_requests={"a": ListRoots()}), "ask")
    with DirectClient(server, LEGACY) as client:
        codes = []
        for _ in range(3):
            begin(client, "ask", padding=THIRD)
            codes.append(client.take().get("error", {}).get("code"))
    assert codes == [None, None, BUSY]
