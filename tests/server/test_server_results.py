"""What handlers return, and what goes on the wire for it in each revision."""

import collections
import datetime
import decimal
import enum
import functools
import json
import pathlib
import sqlite3
import uuid
from dataclasses import dataclass
from typing import Annotated, Any, List, Literal, Optional, Union

import pydantic
import pytest
from rawclient import DirectClient, text_of
from wirecheck import NEWEST, REVISIONS

from minimcp import (
    AssistantMessage,
    Audio,
    CacheHint,
    CallToolResult,
    Context,
    EmbeddedResource,
    Icon,
    Image,
    MCPServer,
    ResourceContents,
    ResourceLink,
    ResourceNotFoundError,
    TextContent,
    ToolAnnotations,
)

ABSENT = object()


@dataclass
class Point:
    x: int
    y: float


class Colour(enum.Enum):
    RED = "red"


class Model(pydantic.BaseModel):
    day: datetime.date


def serve(value, returns=ABSENT, revision=NEWEST, **options):
    """The definition and the result of a tool that returns this value."""

    def tool():
        return value

    if returns is not ABSENT:
        tool.__annotations__["return"] = returns
    server = MCPServer()
    server.add_tool(tool, **options)
    with DirectClient(server, revision) as client:
        return client.result("tools/list")["tools"][0], client.call("tool")


@pytest.mark.parametrize(
    "value, returns, types",
    [
        ("hi", str, ["text"]),
        ("hi", Optional[str], ["text"]),
        ("hi", Annotated[str, "words"], ["text"]),
        (None, None, []),
        (Image(data=b"x"), Image, ["image"]),
        (["see", Image(data=b"x")], list, ["text", "image"]),
        (["see", Audio(data=b"x")], List[Union[str, Audio]], ["text", "audio"]),
        (Image(data=b"x"), Union[Point, Image], ["image"]),
        (Image(data=b"x"), Any, ["image"]),
    ],
)
def test_content_is_sent_once(value, returns, types):
    definition, result = serve(value, returns)
    assert "outputSchema" not in definition and "structuredContent" not in result
    assert [block["type"] for block in result["content"]] == types


@pytest.mark.parametrize(
    "value, expected",
    [
        ([{"a": 1}, {"a": 2}], [{"a": 1}, {"a": 2}]),
        ([], []),
        (2**70, 2**70),
        (False, False),
        ([float("nan"), float("-inf"), 1e22], [None, None, 1e22]),
        ({"k": "你好"}, {"k": "你好"}),
        ({1: 2, Colour.RED: 3, datetime.date(2026, 1, 2): 4}, {"1": 2, "red": 3, "2026-01-02": 4}),
        (
            [
                datetime.datetime(2026, 1, 2, 3),
                decimal.Decimal("1.10"),
                uuid.UUID(int=0),
                Colour.RED,
            ],
            ["2026-01-02T03:00:00", "1.10", "00000000-0000-0000-0000-000000000000", "red"],
        ),
        ([pathlib.PurePosixPath("/a"), {1}, (2,), b"\xff"], ["/a", [1], [2], "/w=="]),
        (
            [collections.deque([1]), range(2), datetime.timedelta(-1, 1)],
            [[1], [0, 1], "-P0DT86399S"],
        ),
        (Point(1, float("nan")), {"x": 1, "y": None}),
        (Model(day=datetime.date(2026, 1, 2)), {"day": "2026-01-02"}),
    ],
)
def test_data_is_one_json_block_and_structured(value, expected):
    _, result = serve(value)
    assert text_of(result) == json.dumps(expected, ensure_ascii=False, separators=(",", ":"))
    wrapped = expected if isinstance(expected, dict) else {"result": expected}
    assert result["structuredContent"] == wrapped


def test_database_rows_are_objects():
    database = sqlite3.connect(":memory:")
    database.row_factory = sqlite3.Row
    _, result = serve(database.execute("select 1 as n").fetchall())
    database.close()
    assert result["structuredContent"] == {"result": [{"n": 1}]}


@pytest.mark.parametrize(
    "value, returns, text, structured",
    [
        (3, int, "3", {"result": 3}),
        (None, Optional[int], "null", {"result": None}),
        ("a", Literal["a"], "a", {"result": "a"}),
        (["a"], List[str], '["a"]', {"result": ["a"]}),
        ({"a": 1}, dict, '{"a":1}', {"a": 1}),
        (Point(1, 2.5), Point, '{"x":1,"y":2.5}', {"x": 1, "y": 2.5}),
        (Point(1, 2.5), Optional[Point], '{"x":1,"y":2.5}', {"result": {"x": 1, "y": 2.5}}),
    ],
)
def test_an_annotation_gives_an_output_schema(value, returns, text, structured):
    import jsonschema

    definition, result = serve(value, returns)
    assert (text_of(result), result["structuredContent"]) == (text, structured)
    jsonschema.validate(structured, definition["outputSchema"])


@pytest.mark.parametrize(
    "value, returns", [(float("nan"), float), ("3", int), (None, int), (Point("a", 1), Point)]
)
def test_a_value_that_breaks_its_schema_is_a_tool_error(value, returns):
    _, result = serve(value, returns)
    assert result["isError"] and "output schema" in text_of(result)


def test_values_with_no_json_form_fail_the_call_alone():
    loop = []
    loop.append(loop)
    for value in (object(), loop):
        assert serve(value)[1]["isError"]


@pytest.mark.parametrize("padding", [0, 10_000])
def test_a_lone_surrogate_is_replaced(padding):
    assert text_of(serve("a\udc80" + "b" * padding)[1]) == "a?" + "b" * padding


def test_hand_written_schemas_are_sent_untouched_and_enforced():
    schema = {"type": "object", "title": "T", "properties": {"n": {"maximum": 3}}, "x": [None]}
    server = MCPServer()
    server.add_tool(lambda n: {"n": n + 1}, "f", input_schema=schema, output_schema=schema)
    with DirectClient(server) as client:
        definition = client.result("tools/list")["tools"][0]
        assert definition["inputSchema"] == definition["outputSchema"] == schema
        assert client.call("f", n=2)["structuredContent"] == {"n": 3}
        assert "output schema" in text_of(client.call("f", n=3))
        assert "Invalid arguments" in text_of(client.call("f", n=4))


def test_a_whole_result():
    whole = CallToolResult(content=[TextContent(text="t")], structured_content=[1], meta={"k": 1})
    _, result = serve(whole)
    assert result["structuredContent"] == {"result": [1]} and text_of(result) == "t"
    assert result["_meta"].keys() == {"k", "io.modelcontextprotocol/serverInfo"}
    assert serve(CallToolResult(content=["no"], is_error=True), int)[1]["isError"]
    assert serve(CallToolResult(content=[], structured_content={"result": "x"}), int)[1]["isError"]


@pytest.mark.parametrize("revision", REVISIONS)
def test_each_revision_gets_only_what_it_knows(revision):
    blocks = [
        Audio(data=b"x"),
        ResourceLink(uri="a://b", name="b"),
        EmbeddedResource(resource=ResourceContents(uri="a://b", text="t")),
    ]
    options = {"title": "T", "icons": [Icon(src="https://a/i.png")], "meta": {"k": 1}}
    hints = ToolAnnotations(readOnlyHint=True, idempotent_hint=False)
    definition, counted = serve(1, int, revision, annotations=hints, **options)
    _, result = serve(blocks, revision=revision)
    since = {"annotations": "2025-03", "title": "2025-06", "_meta": "2025-06", "icons": "2025-11"}
    known = {
        name for name, first in {**since, "outputSchema": "2025-06"}.items() if first < revision
    }
    assert definition.keys() == {"name", "inputSchema"} | known
    assert ("structuredContent" in counted) == ("outputSchema" in known)
    assert ("resultType" in result) == (revision == NEWEST)
    assert [block["type"] for block in result["content"]] == [
        "audio" if revision > "2025-03" else "text",
        "resource_link" if revision > "2025-06" else "text",
        "resource",
    ]
    if "annotations" in known:
        assert definition["annotations"] == {"readOnlyHint": True, "idempotentHint": False}


def test_registration_errors_name_the_tool():
    server = MCPServer()

    def f(stream: sqlite3.Connection): ...

    with pytest.raises(TypeError, match="tool 'f'.*'stream'"):
        server.add_tool(f)
    server.add_tool(lambda: 1, "one")
    with pytest.raises(ValueError, match="tool 'one'"):
        server.add_tool(lambda: 1, "one")
    with pytest.raises(TypeError, match="needs a name"):
        server.add_tool(lambda: 1)
    remote = {"type": "object", "$ref": "https://example.com/s"}
    with pytest.raises(ValueError, match="tool 'two'.*example.com"):
        server.add_tool(lambda: 1, "two", input_schema=remote)
    with pytest.raises(ValueError, match="resource 'a://{x}'.*x, y"):
        server.add_resource(lambda y: 1, "a://{x}")
    with pytest.raises(TypeError, match="unknown setting 'prot'"):
        MCPServer(prot=1)


def test_methods_wrappers_and_decorated_functions():
    def plainly(function):
        return functools.wraps(function)(lambda **arguments: function(**arguments))

    class Counter:
        def add(self, n: int) -> int:
            return n + 10

    server = MCPServer()

    @server.tool()
    @plainly
    async def double(n: int) -> int:
        return n * 2

    @server.tool("renamed")
    def triple(n: int) -> int:
        return n * 3

    server.add_tool(Counter().add)
    assert triple(2) == 6
    with DirectClient(server) as client:
        texts = [text_of(client.call(name, n=2)) for name in ("double", "renamed", "add")]
    assert texts == ["4", "6", "12"]


def test_unknown_arguments_and_exposed_errors():
    for lenient in (False, True):
        server = MCPServer(ignore_unknown_arguments=lenient, expose_errors=True)
        server.add_tool(lambda city: 1 / 0, "f")
        with DirectClient(server) as client:
            text = text_of(client.call("f", city="a", town="b"))
        assert ("ZeroDivisionError" if lenient else "city") in text


@pytest.mark.parametrize(
    "template, uri, expected",
    [
        ("a://{x}", "a://%E4%BD%A0%2Fb", {"x": "你/b"}),
        ("a://{x}", "a://b/c", None),
        ("a://{x}", "a://", None),
        ("a://{x}/t", "a://t", None),
        ("a://{x}.{y}", "a://b.c.d", {"x": "b.c", "y": "d"}),
        ("a://{x}/{+y}/m/{z}", "a://1/2/m/3/m/4", {"x": "1", "y": "2/m/3", "z": "4"}),
        ("a://s{?x,y}", "a://s?y=1%202&other=3", {"y": "1 2"}),
        ("a://s{?x}", "a://sub", None),
        ("a://{x}-{y}-{z}!", "a://" + "-" * 200_000 + "/!", None),
    ],
    ids=lambda value: str(value)[:30],
)
def test_templates(template, uri, expected):
    server = MCPServer()
    server.add_resource(lambda **variables: variables, template)
    with DirectClient(server) as client:
        reply = client.request("resources/read", {"uri": uri})
    found = json.loads(reply["result"]["contents"][0]["text"]) if "result" in reply else None
    assert found == expected


@pytest.mark.parametrize("path", ["../a", "a/%2E%2E/b", "..%5Ca", "/etc", "C:/x", "a%00"])
def test_a_variable_cannot_lead_out_of_a_folder(path):
    server = MCPServer()
    server.add_resource(lambda path: path, "safe://{+path}")
    server.add_resource(lambda path: path, "any://{+path}", allow_any_path=True)
    with DirectClient(server) as client:
        assert "error" in client.request("resources/read", {"uri": f"safe://{path}"})
        assert "result" in client.request("resources/read", {"uri": f"any://{path}"})
        assert "result" in client.request("resources/read", {"uri": "safe://a..b/v:1"})


def test_resource_contents():
    def absent():
        raise ResourceNotFoundError

    server = MCPServer()
    values = {"bytes": b"\xff", "data": {"a": 1}, "image": Image(data=b"x"), "none": None}
    server.add_resource(lambda key: values[key], "r://{key}")
    server.add_resource(absent, "r://absent")
    with DirectClient(server, "2025-11-25") as client:

        def read(key):
            reply = client.request("resources/read", {"uri": f"r://{key}"})
            return reply["error"]["code"] if "error" in reply else reply["result"]["contents"][0]

        assert read("bytes")["blob"] == "/w=="
        assert read("data") == {
            "uri": "r://data",
            "mimeType": "application/json",
            "text": '{"a":1}',
        }
        assert read("image")["mimeType"] == "image/png"
        assert (read("none"), read("absent"), read("bug")) == (-32002, -32002, -32603)


def test_prompt_forms():
    server = MCPServer()

    @server.prompt
    def chat(topic: str, tone: str = "dry"):
        """Start a chat.

        Args:
            topic: What about.
        """
        block = {"type": "text", "text": "c"}
        return [topic, AssistantMessage("b"), {"role": "user", "content": block}, Image(data=b"x")]

    with DirectClient(server) as client:
        assert client.result("prompts/list")["prompts"][0]["arguments"] == [
            {"name": "topic", "required": True, "description": "What about."},
            {"name": "tone", "required": False},
        ]
        got = client.result("prompts/get", {"name": "chat", "arguments": {"topic": "a"}})
        assert client.request("prompts/get", {"name": "chat"})["error"]["code"] == -32602
    turns = [(item["role"], item["content"].get("text")) for item in got["messages"]]
    assert turns == [("user", "a"), ("assistant", "b"), ("user", "c"), ("user", None)]


def test_a_field_left_blank_takes_its_default():
    server = MCPServer()

    def show(depth: int = 3, note: str = "none"):
        return f"{depth} {note!r}"

    server.add_prompt(show)
    server.add_resource(show, "r://a{?depth,note}")
    with DirectClient(server) as client:
        got = client.result("prompts/get", {"name": "show", "arguments": {"depth": "", "note": ""}})
        read = client.result("resources/read", {"uri": "r://a?depth=&note="})
    assert got["messages"][0]["content"]["text"] == read["contents"][0]["text"] == "3 ''"


def test_mistakes_in_handlers_are_named(caplog):
    server = MCPServer(expose_errors=True)
    with pytest.raises(TypeError, match="'streams' yields"):
        server.add_tool(lambda: (yield), "streams")
    server.add_tool(lambda: {(1, 2): 3}, "has space")
    assert "hosts may refuse" in caplog.text
    server.add_prompt(lambda: None, "forgot")
    with DirectClient(server) as client:
        assert "key that is a tuple" in text_of(client.call("has space"))
        assert "None" in client.request("prompts/get", {"name": "forgot"})["error"]["message"]


def test_an_image_knows_its_type(tmp_path):
    (tmp_path / "photo.png").write_bytes(b"\xff\xd8\xff\xe0")
    (tmp_path / "logo.SVG").write_bytes(b"<svg/>")
    assert Image(tmp_path / "photo.png").mime_type == "image/jpeg"
    assert Image(tmp_path / "logo.SVG").mime_type == "image/svg+xml"
    assert Image(data=b"GIF89a").mime_type == "image/gif"
    assert Audio(data=b"RIFF").mime_type == "audio/wav"
    for wrong in ({"data": "eA=="}, {"path": b"\x89PNG"}, {}):
        with pytest.raises(TypeError, match="bytes as data="):
            Image(**wrong)


@pytest.mark.parametrize("uri, method", [("r://a", "list"), ("r://{x}", "templates/list")])
def test_a_removed_resource_is_neither_listed_nor_read(uri, method):
    server = MCPServer()
    server.add_resource(lambda x="": "here", uri)
    key = "resources" if method == "list" else "resourceTemplates"
    with DirectClient(server) as client:
        assert len(client.result(f"resources/{method}")[key]) == 1
        assert "result" in client.request("resources/read", {"uri": "r://a"})
        server.remove_resource(uri)
        assert client.result(f"resources/{method}")[key] == []
        assert "error" in client.request("resources/read", {"uri": "r://a"})


def test_pages_follow_changes():
    server = MCPServer(page_size=2)
    for name in "abcde":
        server.add_tool(lambda: 1, name)

    def names(client, params):
        page = client.result("tools/list", params)
        rest = names(client, {"cursor": page["nextCursor"]}) if "nextCursor" in page else ""
        return "".join(tool["name"] for tool in page["tools"]) + "|" + rest

    with DirectClient(server) as client:
        assert names(client, {}) == "ab|cd|e|"
        server.remove_tool("a")
        assert names(client, {}) == "bc|de|"
        for cursor in ("x", "-2", "1", "600", 2):
            assert client.request("tools/list", {"cursor": cursor})["error"]["code"] == -32602


def test_what_depends_on_the_caller_is_never_public():
    methods = ("tools/list", "prompts/list", "resources/read")
    server = MCPServer(cache_hints=dict.fromkeys(methods, CacheHint(5000, "public")))
    server.add_tool(lambda: 1, "secret", visible=lambda ctx: ctx.meta.get("staff"))
    server.add_resource(lambda: "same", "r://same")

    @server.resource("r://mine")
    def mine(ctx: Context):
        return "mine"

    with DirectClient(server) as client:

        def scope(method, **params):
            return client.result(method, params)["cacheScope"]

        assert client.result("prompts/list")["ttlMs"] == 5000
        assert client.result("resources/list")["ttlMs"] == 0
        assert scope("prompts/list") == scope("resources/read", uri="r://same") == "public"
        assert scope("tools/list") == scope("resources/read", uri="r://mine") == "private"
        assert len(client.result("tools/list", {"_meta": {"staff": True}})["tools"]) == 1
        assert client.result("tools/list")["tools"] == []
        hidden = client.request("tools/call", {"name": "secret"})["error"]
        assert hidden == {"code": -32602, "message": "Unknown tool: secret"}


@pytest.mark.parametrize("revision", ["2024-11-05", "2025-03-26", "2025-06-18"])
def test_the_meta_of_a_result_reaches_every_revision(revision):
    server, meta = MCPServer(), {"trace": 7}
    server.add_tool(lambda: CallToolResult(content=[], meta=meta), "tool")
    server.add_prompt(lambda: {"messages": [], "_meta": meta}, "prompt")
    with DirectClient(server, revision) as client:
        assert client.call("tool")["_meta"] == meta
        assert client.result("prompts/get", {"name": "prompt"})["_meta"] == meta
