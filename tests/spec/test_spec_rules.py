"""The spec's own example requests, and its rules on what an author may register or send."""

import json
import queue
from dataclasses import dataclass
from typing import Literal

import pytest
from support import shared
from wirecheck import NEWEST, check_message

from minimcp import (
    Audio,
    CacheHint,
    Context,
    Elicit,
    InputRequiredResult,
    MCPError,
    MCPServer,
    ResourceLink,
)

META = "io.modelcontextprotocol/"
EVERYTHING = {"elicitation": {"form": {}, "url": {}}, "sampling": {"tools": {}}, "roots": {}}
FORM = {"type": "object", "properties": {}}


class Peer:
    """A client that checks each message against the schema of its revision."""

    def __init__(self, server, revision=NEWEST):
        self.inbox, self.revision, self.method = queue.Queue(), revision, None
        self.connection = server.connect(self.inbox.put)
        if revision != NEWEST:
            info = {"name": "test", "version": "1"}
            self.ask(
                "initialize", protocolVersion=revision, capabilities=EVERYTHING, clientInfo=info
            )

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.connection.close()

    def send(self, message):
        self.method = message.get("method")
        self.connection.receive(json.dumps({"jsonrpc": "2.0", **message}).encode())

    def receive(self):
        message = json.loads(self.inbox.get(timeout=10))
        check_message(message, self.revision, self.method)
        return message

    def ask(self, method, **params):
        if self.revision == NEWEST:
            own = {f"{META}protocolVersion": NEWEST, f"{META}clientCapabilities": EVERYTHING}
            params["_meta"] = {**own, **params.get("_meta", {})}
        self.send({"id": 1, "method": method, "params": params})
        return self.receive()

    def call(self, name, **params):
        return self.ask("tools/call", name=name, **params)


def examples(kind):
    folder = shared("mcp-schema") / NEWEST / "examples" / kind
    return [json.loads(path.read_text("utf-8")) for path in sorted(folder.glob("*.json"))]


def example_server():
    server = MCPServer("examples")
    server.add_tool(lambda location: location, "get_weather")
    server.add_tool(lambda city: city, "build_simulation")
    server.add_prompt(lambda code, language="", framework="": code, "code_review")
    server.add_resource(lambda: "fn main() {}", "file:///project/src/main.rs", name="main")
    server.completion(lambda ref, argument, context: [argument.value])
    return server


def test_every_example_request_is_understood():
    folder = shared("mcp-schema") / NEWEST
    definitions = json.loads((folder / "schema.json").read_text("utf-8"))["$defs"]
    played = 0
    for option in definitions["ClientRequest"]["anyOf"]:
        kind = option["$ref"].rpartition("/")[2]
        fields = definitions[kind]["properties"]
        method, params_kind = fields["method"]["const"], fields["params"]["$ref"].rpartition("/")[2]
        requests = examples(kind)
        assert requests, kind
        requests += [{"id": 1, "method": method, "params": p} for p in examples(params_kind)]
        for request in requests:
            with Peer(example_server()) as peer:
                peer.send(request)
                reply = peer.receive()
            played += 1
            if method == "subscriptions/listen":
                assert reply["params"]["notifications"] == request["params"]["notifications"]
            elif "cursor" in request["params"]:  # It is another server's.
                assert reply["error"]["code"] == -32602 and "cursor" in reply["error"]["message"]
            else:
                assert reply["id"] == request["id"] and not reply["result"].get("isError")
    assert played >= 19


def test_every_example_answer_is_understood():
    server = MCPServer("examples")

    @server.tool
    def ElicitResult(ctx: Context):
        return ctx.elicit("Who?", FORM).action

    @server.tool
    def CreateMessageResult(ctx: Context):
        return ctx.sample("Hi").model

    @server.tool
    def ListRootsResult(ctx: Context):
        return ctx.list_roots().roots[0].uri

    with Peer(server) as peer:
        for kind in ("ElicitResult", "CreateMessageResult", "ListRootsResult"):
            assert examples(kind)
            for answer in examples(kind):
                asked = peer.call(kind)["result"]
                answers = dict.fromkeys(asked["inputRequests"], answer)
                reply = peer.call(kind, requestState=asked["requestState"], inputResponses=answers)
                wanted = answer.get("action") or answer.get("model") or answer["roots"][0]["uri"]
                assert reply["result"]["content"][0]["text"] == wanted


def register(schema):
    server = MCPServer("rules")
    server.add_tool(lambda **arguments: "ran", "tool", input_schema={"type": "object", **schema})
    return server


def marked(name, kind="string"):
    return {"type": kind, "x-mcp-header": name}


@pytest.mark.parametrize(
    "schema",
    [
        {"properties": {"a": marked("")}},
        {"properties": {"a": marked("Two Words")}},
        {"properties": {"a": marked("A\r\nB")}},
        {"properties": {"a": marked("A\n")}},
        {"properties": {"a": marked("Same"), "b": marked("SAME")}},
        {"properties": {"a": marked("A", "number")}},
        {"properties": {"a": marked("A", "object")}},
        {"properties": {"a": {"type": "array", "items": marked("A")}}},
        {"anyOf": [{"properties": {"a": marked("A")}}]},
        {"$defs": {"a": marked("A")}, "properties": {"a": {"$ref": "#/$defs/a"}}},
    ],
)
def test_invalid_header_annotations_are_refused(schema):
    with pytest.raises(ValueError, match="x-mcp-header"):
        register(schema)


@pytest.mark.parametrize(
    "schema",
    [
        {"$schema": "http://json-schema.org/draft-03/schema#"},
        {"properties": {"a": {"$ref": "https://schemas.invalid/a.json"}}},
        {"properties": {"a": {"type": "text"}}},
        {"required": "a"},
        {"type": "array"},
    ],
)
def test_schemas_that_cannot_be_enforced_are_refused(schema):
    with pytest.raises((TypeError, ValueError), match="tool 'tool'"):
        register(schema)


def test_the_default_dialect_is_2020_12():
    with Peer(register({"properties": {"a": {"prefixItems": [{"type": "integer"}]}}})) as peer:
        assert peer.call("tool", arguments={"a": ["x"]})["result"]["isError"]
        assert peer.call("tool", arguments={"a": [1]})["result"]["content"][0]["text"] == "ran"


def test_a_result_that_breaks_its_schema_is_not_sent():
    server = MCPServer("rules")
    server.add_tool(lambda: {"a": 1}, "tool", output_schema={"type": "object", "required": ["b"]})
    with Peer(server) as peer:
        result = peer.call("tool")["result"]
    assert result["isError"] and "structuredContent" not in result


def test_progress_only_grows_and_stops_with_the_call():
    server, kept = MCPServer("rules"), []

    @server.tool
    def tool(ctx: Context):
        kept.append(ctx)
        for value in (2, 2, 1, 3):
            ctx.report_progress(value)

    with Peer(server) as peer:
        assert peer.call("tool", _meta={"progressToken": "t"})["params"]["progress"] == 2
        assert peer.receive()["params"]["progress"] == 3
        assert "result" in peer.receive()
        kept[0].report_progress(4)
        assert "result" in peer.ask("tools/list")


def test_input_required_is_never_empty_or_misplaced():
    server = example_server()
    server.add_tool(lambda: InputRequiredResult(), "empty")
    asking = InputRequiredResult(input_requests={"a": Elicit("Who?", FORM)})
    server.completion(lambda ref, argument, context: asking)
    with Peer(server) as peer:
        assert peer.call("empty")["result"]["isError"]
        reply = peer.ask("completion/complete", **examples("CompleteRequestParams")[0])
        assert reply.get("result", {}).get("resultType") != "input_required"


def test_only_the_three_kinds_of_question_are_sent():
    server = MCPServer("rules")
    asking = InputRequiredResult(input_requests={"a": {"method": "roots/other", "params": {}}})
    server.add_tool(lambda: asking, "tool")
    with Peer(server) as peer:
        assert "inputRequests" not in peer.call("tool").get("result", {})


def test_the_token_of_a_waiting_call_is_good_once():
    server = MCPServer("rules")

    @server.tool
    def tool(ctx: Context):
        return ctx.elicit("Who?", FORM).action

    with Peer(server) as peer:
        asked = peer.call("tool")["result"]
        answers = dict.fromkeys(asked["inputRequests"], {"action": "decline"})
        retry = {"requestState": asked["requestState"], "inputResponses": answers}
        assert peer.call("tool", **retry)["result"]["content"][0]["text"] == "decline"
        assert peer.call("tool", **retry)["error"]["code"] == -32602


def test_legacy_requests_have_ids_of_their_own():
    server = MCPServer("rules")

    @server.tool
    def tool(ctx: Context):
        ctx.list_roots()

    with Peer(server, "2025-11-25") as peer:
        first = peer.call("tool")
        peer.send({"id": first["id"], "result": {"roots": []}})
        assert "result" in peer.receive()
        assert peer.call("tool")["id"] != first["id"]


@pytest.mark.parametrize("code", [-32002, -32042])
def test_retired_error_codes_are_not_sent_to_modern_clients(code):
    server = MCPServer("rules")

    @server.resource("notes://today")
    def today():
        raise MCPError(code, "As servers of earlier revisions do")

    with Peer(server) as peer:
        assert peer.ask("resources/read", uri="notes://today")["error"]["code"] != code


def test_pages_share_one_cache_scope_and_hidden_tools_stay_hidden():
    server = MCPServer("rules", page_size=1, cache_hints={"tools/list": CacheHint(5, "public")})
    server.add_tool(lambda: 1, "first")
    server.add_tool(lambda: 1, "second")
    server.add_tool(lambda: 1, "hidden", visible=lambda ctx: False)
    with Peer(server) as peer:
        first = peer.ask("tools/list")["result"]
        last = peer.ask("tools/list", cursor=first["nextCursor"])["result"]
        assert peer.call("hidden")["error"]["code"] == -32602
    assert first["cacheScope"] == last["cacheScope"] == "private"
    assert [tool["name"] for tool in first["tools"] + last["tools"]] == ["first", "second"]
    assert "nextCursor" not in last


@dataclass
class Toppings:
    chosen: list[Literal["ham", "egg"]]


@pytest.mark.parametrize(
    ("revision", "question"),
    [
        ("2025-06-18", lambda ctx: ctx.elicit("Which?", Toppings)),
        ("2024-11-05", lambda ctx: ctx.sample(Audio(data=b"x"))),
        ("2025-06-18", lambda ctx: ctx.sample([{"role": "user", "content": [Audio(data=b"x")]}])),
        (NEWEST, lambda ctx: ctx.sample(ResourceLink(uri="notes://today", name="today"))),
    ],
    ids=["several-choices", "audio", "several-blocks", "link"],
)
def test_a_question_fits_its_revision_or_is_not_sent(revision, question):
    server = MCPServer("rules")

    @server.tool
    def tool(ctx: Context):
        question(ctx)

    with Peer(server, revision) as peer:
        message = peer.call("tool")  # Peer checks it against the revision's schema.
    assert "method" in message or "error" in message or message["result"].get("isError")
