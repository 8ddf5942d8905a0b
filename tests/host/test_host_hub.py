"""One list of tools over several servers."""

import json
import re
import sys
import threading
import types
import urllib.request
import webbrowser

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from listeners import listening
from mock_login import Mock
from scripted_server import Scripted
from support import ROOT, free_port, node, npm_path, peer_python

from minimcp import Client, Context, Hub, MCPError, MCPServer


def names(hub):
    return [tool.name for tool in hub.list_tools()]


def test_only_clashing_and_illegal_names_change():
    servers = {"a": Scripted("a", "one", "find"), "b": Scripted("b", "find", "files.read")}
    with Hub(servers) as hub:
        assert names(hub)[:3] == ["one", "a__find", "b__find"]
        assert re.fullmatch("b_[0-9a-f]{8}_files_read", names(hub)[3])
        answers = [hub.call_tool(name).text for name in names(hub)]
        assert answers == ["a one", "a find", "b find", "b files.read"]
        assert (hub.list_tools()[2]["server"], hub.list_tools()[2]["originalName"]) == ("b", "find")
        with pytest.raises(MCPError, match="no tool 'find'.*a__find"):
            hub.call_tool("find")
    assert servers["a"].closed and servers["b"].closed
    with pytest.raises(MCPError, match="closed"):
        hub.list_tools()


odd_names = st.builds(str.__add__, st.text("a_./é", max_size=3), st.sampled_from(["x", "x" * 60]))


@settings(max_examples=60)
@given(st.dictionaries(odd_names, st.sets(odd_names, min_size=1), min_size=1, max_size=3))
def test_names_are_legal_distinct_routed_and_independent_of_order(layout):
    def routes(order):
        with Hub({at: Scripted(at, *order(layout[at])) for at in order(layout)}) as hub:
            return {name: tuple(hub.call_tool(name).text.split()) for name in names(hub)}

    found = routes(sorted)
    assert sorted(found.values()) == sorted((at, own) for at in layout for own in layout[at])
    for name, (_, own) in found.items():
        assert re.fullmatch("[A-Za-z0-9_-]{1,64}", name)
        assert name.endswith(re.sub("[./é]", "_", own)[-55:])
    assert routes(lambda items: sorted(items, reverse=True)) == found


def test_the_list_follows_changes_and_a_name_never_moves():
    a, b = Scripted("a", "find"), Scripted("b", "other")
    with Hub({"a": Client(a), "b": b}) as hub:
        b.tools.append("find")
        assert hub.call_tool("b__find").text == "b find"
        assert names(hub) == ["find", "other", "b__find"]
        a.tools = ["new"]
        assert names(hub) == ["new", "other", "b__find"]
        with pytest.raises(MCPError, match="no tool 'find'"):
            hub.call_tool("find")


def test_servers_start_side_by_side_and_one_that_fails_costs_no_other(caplog):
    together = threading.Barrier(2, timeout=20)
    servers = {"a": Scripted("a", "one"), "b": Scripted("b", "two"), "toolless": Scripted("c")}
    servers["a"].before_list = servers["b"].before_list = lambda: together.wait() and None
    servers["broken"] = Scripted("broken", "three")
    servers["broken"].before_list = lambda: {"error": {"code": 1, "message": "no list"}}
    servers["dies"] = [sys.executable, "-S", "-c", "raise SystemExit('no key')"]
    with Hub({**servers, "nonsense": 5}) as hub:
        assert list(hub.clients) == ["a", "b", "toolless"]
        assert set(hub.errors) == {"broken", "dies", "nonsense"}
        assert "no key" in str(hub.errors["dies"]) and "no key" in caplog.text
        assert servers["broken"].closed
        assert names(hub) == ["one", "two"]


def test_a_server_that_stalls_or_fails_later_keeps_its_last_list():
    a, b, release = Scripted("a", "one"), Scripted("b", "two"), threading.Event()
    with Hub({"a": a, "b": b}) as hub:
        a.before_list = lambda: release.wait() and None
        b.before_list = lambda: {"error": {"code": 1, "message": "down"}}
        assert names(hub) == ["one", "two"]
        assert {name: str(error) for name, error in hub.errors.items()} == {"b": "down"}
        b.before_list, b.tools = lambda: None, ["three"]
        assert (names(hub), hub.errors) == (["one", "three"], {})
        release.set()


@pytest.mark.parametrize(
    "options, expected",
    [
        ({"allow": ["a__*"]}, ["a__read", "delete"]),
        ({"allow": "re*"}, ["a__read", "b__read"]),
        ({"allow": []}, []),
        ({"deny": ["read", "a__fake"]}, ["delete"]),
        ({"allow": ["a__*"], "deny": ["a__delete"]}, ["a__read"]),
    ],
)
def test_allow_and_deny(options, expected):
    a, b = Scripted("a", "read", "delete"), Scripted("b", "read", "a__fake")
    with Hub({"a": a, "b": b}, **options) as hub:
        assert names(hub) == expected
        for name in {"a__read", "delete", "b__read", "b__a__fake"} - set(expected):
            with pytest.raises(MCPError, match="no tool"):
                hub.call_tool(name)
    assert a.calls == b.calls == []


def test_only_true_approves():
    server, asked = Scripted("a", "one"), []
    with Hub({"a": server}, approve=lambda *call: asked.append(call) or call[1]["say"]) as hub:
        failed = [hub.call_tool("one", {"say": it}).is_error for it in (False, "no", None, True)]
    assert failed == [True, True, True, False]
    assert server.calls == asked[3:] == [("one", {"say": True})]


def test_on_demand():
    filler = [{"name": f"get_item_{n}", "description": "Get an item of a list"} for n in range(500)]
    mail = {"name": "sendMail", "description": "Send a message", "inputSchema": {"type": "object"}}
    server, asked = Scripted("a", *filler, mail, "call_tool", "secret_mail"), []
    options = {"deny": ["secret*"], "approve": lambda name, _: asked.append(name) or True}
    with Hub({"a": server}, on_demand=True, **options) as hub:

        def search(query):
            return json.loads(hub.call_tool("search_tools", {"query": query}).text)

        assert names(hub) == ["search_tools", "call_tool"]
        assert search("mails") == [mail]
        assert search("get a tool for sending messages")[0] == mail
        assert [search("get_item_4")[0]["name"], len(search("item"))] == ["get_item_4", 8]
        assert "No tool matches" in hub.call_tool("search_tools", {"query": "zebra"}).text
        hub.call_tool("call_tool", {"name": "sendMail", "arguments": '{"to": "x"}'})
        hub.call_tool("call_tool", {"name": "a__call_tool"})
        for wrong in ({"name": "secret_mail"}, {"name": "sendMail", "to": "x"}, {}):
            with pytest.raises(MCPError):
                hub.call_tool("call_tool", wrong)
    assert server.calls == [("sendMail", {"to": "x"}), ("call_tool", {})]
    assert asked == ["sendMail", "a__call_tool"]


def test_a_url_with_headers_progress_and_a_timeout():
    server, progress, release = MCPServer("web"), [], threading.Event()

    @server.tool()
    def who(ctx: Context, wait: bool = False) -> str:
        ctx.report_progress(1, 2)
        release.wait(20 * wait)
        return ctx.headers["x-own"] + ctx.headers["x-shared"]

    port = free_port()
    entry = {"url": f"http://127.0.0.1:{port}/mcp", "headers": {"X-Own": "${UNSET:-a}"}}
    with server.start("http", port=port):
        with Hub.from_config({"servers": {"web": entry}}, headers={"X-Shared": "b"}) as hub:
            assert hub.call_tool("who", on_progress=lambda *it: progress.append(it)).text == "ab"
            with pytest.raises(MCPError, match="timed out"):
                hub.call_tool("who", {"wait": True}, timeout=0.1)
            release.set()
    assert progress == [(1, 2, None)]


@pytest.fixture
def protected():
    mocks = {"a": Mock(), "b": Mock()}
    for mock in mocks.values():
        threading.Thread(target=mock.serve_forever, args=(0.01,), daemon=True).start()
    yield mocks
    for mock in mocks.values():
        mock.shutdown()
        mock.server_close()


def test_with_nobody_present_a_login_fails_at_once(protected, monkeypatch):
    monkeypatch.setattr(sys, "stdin", None)
    mock = protected["a"]
    mock.routes["/mcp?key=hidden"] = 401, {}, {}
    with Hub({"a": mock.url + "?key=hidden"}) as hub:
        assert f"`minimcp login '{mock.url}?...'` and give the hub" in str(hub.errors["a"])
    assert len(mock.requests) == 1
    with Hub({"a": mock.url}, token="stale") as hub:
        assert "HTTP 401" in str(hub.errors["a"])


def test_a_person_logs_in_to_one_server_at_a_time(protected, monkeypatch):
    overlap, overlapped = threading.Barrier(2, timeout=0.3), []

    def browser(page):
        try:
            overlapped.append(overlap.wait())
        except threading.BrokenBarrierError:
            pass
        [mock] = [it for it in protected.values() if page.startswith(it.root + "/")]
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
            mock.approve(page)
        ).close()

    monkeypatch.setattr(webbrowser, "open", browser)
    monkeypatch.setattr(sys, "stdin", types.SimpleNamespace(isatty=lambda: True))
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    with Hub({name: mock.url for name, mock in protected.items()}) as hub:
        assert (hub.errors, overlapped) == ({}, [])
    assert [len(mock.logins) for mock in protected.values()] == [1, 1]


def test_patterns_from_a_generator_keep_denying():
    server = MCPServer("files")
    for name in ("read", "delete"):
        server.add_tool(lambda: "ran", name)
    with Hub({"files": server}, deny=(name for name in ["delete"])) as hub:
        assert [tool.name for tool in hub.list_tools()] == ["read"]


@pytest.mark.parametrize("config", ["mcp.json", {"mcpServers": {}}, {"a": {"command": "x"}}])
def test_a_config_given_to_the_constructor_is_pointed_out(config):
    with pytest.raises(MCPError, match="from_config"):
        Hub(config)


def test_a_whole_completion_runs_its_calls():
    server = MCPServer("one")
    server.add_tool(lambda: "ran", "go")
    message = {"tool_calls": [{"id": "1", "function": {"name": "go"}}]}
    with Hub({"one": server}) as hub:
        assert hub.openai_results({"choices": [{"message": message}]})[0]["content"] == "ran"


def test_a_server_that_has_only_handle_gets_one_call_at_a_time():
    server, together = MCPServer("small"), threading.Barrier(2, timeout=0.2)

    @server.tool()
    def meet() -> str:
        try:
            together.wait()
        except threading.BrokenBarrierError:
            return "alone"
        return "together"

    calls = [{"id": str(n), "function": {"name": "meet"}} for n in range(2)]
    with Hub({"small": types.SimpleNamespace(handle=server.handle)}) as hub:
        results = hub.openai_results({"tool_calls": calls})
    server.close()
    assert [result["content"] for result in results] == ["alone", "alone"]


def test_auth_as_a_function_of_the_url(protected):
    logins = {mock.url: mock.auth() for mock in protected.values()}
    with Hub({name: mock.url for name, mock in protected.items()}, auth=logins.get) as hub:
        assert hub.errors == {}
    assert [list(auth.storage) for auth in logins.values()] == [[url] for url in logins]


@pytest.mark.peers
def test_one_hub_holds_other_peoples_servers(tmp_path):
    def sdk(version, transport, port=0):
        script = ROOT / "tests" / "peers" / f"sdk_server{version}.py"
        return [peer_python(f"sdk{version}"), str(script), transport, str(port)]

    def npm(name, *words):
        return [node(), str(npm_path(f"@modelcontextprotocol/{name}") / "dist/index.js"), *words]

    (tmp_path / "note.txt").write_text("héllo", encoding="utf-8")
    commands = {
        "sdk1": sdk(1, "stdio"),
        "sdk2": sdk(2, "stdio"),
        "everything": npm("server-everything", "stdio"),
        "files": npm("server-filesystem", str(tmp_path)),
    }
    config = {name: {"command": it[0], "args": it[1:]} for name, it in commands.items()}
    port = free_port()
    with listening(sdk(1, "sse", port), port, "/sse") as old:
        port = free_port()
        with listening(sdk(2, "streamable-http", port), port, "/mcp") as new:
            config.update(old={"type": "sse", "url": old}, new={"type": "http", "url": new})
            with Hub.from_config({"mcpServers": config}) as hub:
                assert (hub.errors, list(hub.clients)) == ({}, list(config))
                for server in ("sdk1", "sdk2", "old", "new"):
                    assert hub.call_tool(f"{server}__add", {"a": 1, "b": 2}).text == "3"
                path = str((tmp_path / "note.txt").resolve())
                assert hub.call_tool("read_text_file", {"path": path}).text == "héllo"
                call = {"type": "tool_use", "id": "1", "name": "get-tiny-image", "input": {}}
                [answer] = hub.anthropic_results({"content": [call]})[0]["content"]
                assert answer["content"][1]["source"]["media_type"] == "image/png"
                assert [tool["function"]["name"] for tool in hub.openai_tools()] == names(hub)
