"""MiniServer answers as MCPServer does, from the package and from the mini file."""

import contextlib

import mini_handlers
import pytest
from copies import on_the_mini_file
from rawclient import DirectClient, HandleClient, PipeClient, text_of
from wirecheck import NEWEST, REVISIONS

from minimcp import Client, MCPError, MCPServer, MiniServer

LONG = 'é"\n😀' * 5000  # The mini file has no accelerator for long text.
CALLS = [
    ("add", {"a": 2}),
    ("add", {"a": 2**70, "b": 2.0}),
    ("add", {"a": "2"}),
    ("add", {"a": 2.5}),
    ("add", {"a": True}),
    ("add", {"b": 1}),
    ("add", {"a": 1, "c": 1}),
    ("echo", {"text": LONG}),
    ("echo", {"text": "\ud800"}),
    ("repeat", {"words": [LONG, ""], "times": 2}),
    ("repeat", {"words": [1, None], "times": 2}),
    ("choose", {"colour": "red", "note": "5"}),
    ("choose", {"colour": "green", "size": "m", "note": []}),
    ("grow", {"tree": {"label": "a", "children": [{"label": "b"}]}}),
    ("grow", {"tree": {"label": "a", "children": [{}]}}),
    ("mirror", {"points": {"p": {"x": 1, "y": 0.1}}, "pair": [1, True], "tags": ["a"]}),
    ("mirror", {"points": {"p": {"x": 1}}, "pair": [1], "tags": "a"}),
    ("media", {}),
    ("whole", {}),
    ("lie", {}),
    *(("fail", {"how": how}) for how in ("tool", "protocol", "bug", "exit")),
    ("absent", {}),
]
ARGUMENT = {"name": "code", "value": "py"}
REQUESTS = [
    *((f"{kind}/list", {}) for kind in ("tools", "prompts", "resources", "resources/templates")),
    ("tools/list", {"cursor": "nonsense"}),
    *(("tools/call", {"name": name, "arguments": arguments}) for name, arguments in CALLS),
    ("tools/call", {"name": "add", "arguments": []}),
    ("resources/read", {"uri": "notes://todo"}),
    ("resources/read", {"uri": "notes://absent"}),
    *(("resources/read", {"uri": f"notes://pages/{n}"}) for n in (3, 9000, 404, 500, "x", "..")),
    ("prompts/get", {"name": "review", "arguments": {"code": "x", "depth": "2"}}),
    ("prompts/get", {"name": "review", "arguments": {"code": "x", "depth": ""}}),
    ("prompts/get", {"name": "review"}),
    (
        "completion/complete",
        {"ref": {"type": "ref/prompt", "name": "review"}, "argument": ARGUMENT},
    ),
    ("completion/complete", {"ref": {"type": "ref/prompt", "name": "none"}, "argument": ARGUMENT}),
    ("ping", {}),
    ("no/such", {}),
]


@pytest.fixture(params=REVISIONS)
def revision(request):
    return request.param


@pytest.fixture(params=["handle", "pipes", "pipes to the mini file"])
def mini(request, revision):
    if request.param == "handle":
        client = HandleClient(mini_handlers.filled(MiniServer), revision)
    elif request.param == "pipes":
        client = PipeClient([mini_handlers.__file__], revision)
    else:
        client = PipeClient(on_the_mini_file(mini_handlers.__file__)[1:], revision)
    with client:
        yield client


def test_every_reply_is_that_of_mcpserver(mini, revision):
    with DirectClient(mini_handlers.filled(MCPServer), revision) as full:
        for method, params in REQUESTS:
            assert mini.request(method, params) == full.request(method, params)


def test_it_serves_in_the_revision_that_was_asked_for(mini, revision):
    hello = mini.result("server/discover") if revision == NEWEST else mini.hello
    assert revision in hello.get("supportedVersions", [hello.get("protocolVersion")])
    assert hello["instructions"] == "Be brief."
    result = mini.call("add", a=2, b=3)
    assert text_of(result) == "5"
    assert result.get("structuredContent") == ({"result": 5} if revision > "2025-06" else None)
    assert mini.call("add", a="two")["isError"]
    assert "secret" not in text_of(mini.call("fail", how="bug"))


def test_it_declares_nothing_that_it_cannot_do(mini, revision):
    hello = mini.result("server/discover") if revision == NEWEST else mini.hello
    offered = {"tools": {}, "resources": {}, "prompts": {}}
    if revision > "2024-11-05":
        offered["completions"] = {}
    assert hello["capabilities"] == offered
    for method in ("subscriptions/listen", "resources/subscribe", "logging/setLevel"):
        assert mini.request(method)["error"]["code"] == -32601


@pytest.mark.parametrize(
    "settings", [{"expose_errors": True}, {"ignore_unknown_arguments": True}, {"page_size": 2}]
)
def test_a_setting_means_what_it_does_for_mcpserver(settings):
    # The two word an exposed sys.exit() differently.
    leave = {"name": "fail", "arguments": {"how": "exit"}}

    def replies(client):
        with client:
            return [client.request(method, each) for method, each in REQUESTS if each != leave]

    given = replies(HandleClient(mini_handlers.filled(MiniServer, **settings)))
    assert given == replies(DirectClient(mini_handlers.filled(MCPServer, **settings)))
    assert given != replies(HandleClient(mini_handlers.filled(MiniServer)))


def test_our_own_client_takes_one_in_process():
    server = mini_handlers.filled(MiniServer)
    with contextlib.closing(Client(server)) as client:
        assert client.call_tool("add", {"a": 2, "b": 3}).text == "5"
        assert client.call_tool("echo", {"text": LONG}).text == LONG
        assert len(client.list_tools()) == 10
        server.remove_tool("add")
        with pytest.raises(MCPError, match="add"):
            client.call_tool("add", {"a": 2})
