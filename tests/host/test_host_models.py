"""The adapters and the tool loop, against a scripted endpoint."""

import asyncio
import http.server
import json
import threading
import typing

import pytest
from scripted_server import Scripted

from minimcp import (
    BAD_REPLY,
    BAD_USAGE,
    Audio,
    CallToolResult,
    Client,
    Hub,
    Image,
    MCPError,
    MCPServer,
    run_tool_loop,
)

QUESTION = {"role": "user", "content": "Go"}
PICTURE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,cG5n"}}
PICTURE_TEXT = '{"type":"image","mimeType":"image/png"}'


@pytest.fixture
def server():
    server, together = MCPServer("tools"), threading.Barrier(2, timeout=20)

    @server.tool()
    def add(a: int, b: int) -> int:
        """Add two numbers."""
        return a + b

    @server.tool()
    def meet(config: str) -> str:
        together.wait()
        return config

    @server.tool()
    def draw() -> Image:
        return Image(data=b"png")

    return server


@pytest.fixture
def hub(server):
    with Hub({"tools": server}) as hub:
        yield hub


class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.seen.append(body)
        self.server.head = self.path, self.headers["Authorization"]
        status, reply = self.server.script.pop(0)
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def endpoint():
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as endpoint:
        endpoint.seen, endpoint.url = [], f"http://127.0.0.1:{endpoint.server_port}"
        threading.Thread(target=endpoint.serve_forever, args=(0.01,), daemon=True).start()
        yield endpoint
        endpoint.shutdown()


def calling(*calls):
    functions = [{"name": name, "arguments": arguments} for name, arguments in calls]
    made = [{"id": f"c{n}", "type": "function", "function": it} for n, it in enumerate(functions)]
    return {"role": "assistant", "content": None, "tool_calls": made}


def completion(message, **more):
    return 200, {"choices": [{"index": 0, "message": message, **more}]}


DONE = completion({"role": "assistant", "content": "Done", "tool_calls": [], "refusal": None})


def loop(hub, endpoint, *script, **options):
    endpoint.script = list(script)
    return run_tool_loop(hub, [QUESTION], base_url=endpoint.url + "/v1/", model="m", **options)


def test_the_loop_runs_calls_side_by_side_and_returns_everything(hub, endpoint):
    told, message = [], calling(("meet", '{"config": "é"}'), ("meet", '{"config": "b"}'))
    options = {"api_key": "k", "on_message": told.append, "temperature": 0}
    transcript = loop(hub, endpoint, completion(message), DONE, **options)
    assert transcript[2:] == [
        {"role": "tool", "tool_call_id": "c0", "content": "é"},
        {"role": "tool", "tool_call_id": "c1", "content": "b"},
        {"role": "assistant", "content": "Done"},
    ]
    assert transcript == [QUESTION, *told]
    sent = {"model": "m", "messages": transcript[:-1], "temperature": 0}
    assert endpoint.seen[1] == {**sent, "tools": hub.openai_tools()}
    assert endpoint.head == ("/v1/chat/completions", "Bearer k")


@pytest.mark.parametrize(
    "name, arguments, said, resent",
    [
        ("ad", "{}", "Error: There is no tool 'ad'. Nearest: ['add'", {}),
        ("add", '{"a": 1,', 'They were: {"a": 1,', {}),
        ("add", "[1, 2]", "Error: The arguments must be one JSON object", {}),
        ("add", '{"a": "x", "b": 1}', "a: expected", {"a": "x", "b": 1}),
        ("add", {"a": 40, "b": 2}, "42", {"a": 40, "b": 2}),
        ("add", "", "Error: ", {}),
        (None, None, "Error: There is no tool", {}),
    ],
)
def test_a_models_slip_becomes_a_result(hub, endpoint, name, arguments, said, resent):
    message = calling((name, arguments))
    del message["tool_calls"][0]["id"]
    assert loop(hub, endpoint, completion(message), DONE)[-1]["content"] == "Done"
    _, asked, result = endpoint.seen[1]["messages"]
    assert said in result["content"]
    assert result["tool_call_id"] == asked["tool_calls"][0]["id"] != ""
    assert json.loads(asked["tool_calls"][0]["function"]["arguments"]) == resent


def test_the_cap_on_rounds_leaves_every_call_answered(hub, endpoint):
    again = completion(calling(("add", '{"a": 1, "b": 1}')))
    transcript = loop(hub, endpoint, again, again, again, max_rounds=2)
    assert [message["role"] for message in transcript] == ["user", *["assistant", "tool"] * 2]


SHOWN = {"role": "user", "content": [PICTURE]}


@pytest.mark.parametrize(
    "statuses, seen",
    [([500], [True, True]), ([500, 500], [True, True, False]), ([400], [True, False])],
)
def test_images_are_left_out_only_of_a_request_that_is_refused(hub, endpoint, statuses, seen):
    failures = [(status, "no") for status in statuses]
    transcript = loop(hub, endpoint, completion(calling(("draw", "{}"))), *failures, DONE)
    assert [SHOWN in request["messages"] for request in endpoint.seen[1:]] == seen
    assert [message["content"] for message in transcript[2:]] == [PICTURE_TEXT, [PICTURE], "Done"]


def test_images_from_an_earlier_run_are_left_out_but_the_users_own_are_not(hub, endpoint):
    earlier = loop(hub, endpoint, completion(calling(("draw", "{}"))), max_rounds=1)
    messages = [*earlier, SHOWN]
    endpoint.script = [*[(500, "down")] * 3, (400, "no images"), DONE]
    with pytest.raises(MCPError, match="down") as raised:
        run_tool_loop(hub, messages, base_url=endpoint.url, model="m")
    assert raised.value.data["transcript"] == messages
    assert run_tool_loop(hub, messages, base_url=endpoint.url, model="m")[:-1] == messages
    assert endpoint.seen[-1]["messages"] == [*earlier[:-1], SHOWN]


@pytest.fixture
def writer():
    return Scripted("a", "write")


USE = {"type": "tool_use", "id": "1", "name": "write", "input": {}}
WRITE = calling(("write", "{}"), ("write", ""))


@pytest.mark.parametrize("reason", ["length", "content_filter", "abort", "model_length", "error"])
def test_no_call_of_a_completion_that_was_cut_off_runs(writer, reason):
    with Hub({"a": writer}, approve=lambda *call: pytest.fail("asked")) as hub:
        results = hub.openai_results(completion(WRITE, finish_reason=reason)[1])
    assert [result["tool_call_id"] for result in results] == ["c0", "c1"]
    assert all(f"cut off or refused ({reason})" in result["content"] for result in results)
    assert writer.calls == []


def test_no_call_beside_a_refusal_runs(writer):
    with Hub({"a": writer}) as hub:
        assert "(refusal)" in hub.openai_results({**WRITE, "refusal": "No"})[0]["content"]
    assert writer.calls == []


@pytest.mark.parametrize("reason", ["tool_calls", "stop", "STOP", "eos", "", None])
def test_the_calls_of_a_finished_completion_run(writer, reason):
    with Hub({"a": writer}) as hub:
        hub.openai_results(completion(WRITE, finish_reason=reason)[1])
    assert len(writer.calls) == 2


@pytest.mark.peers
def test_which_of_anthropics_stop_reasons_let_a_call_run(writer):
    from anthropic.types.beta import BetaStopReason

    ran = set()
    with Hub({"a": writer}) as hub:
        for reason in [*typing.get_args(BetaStopReason), None]:
            [message] = hub.anthropic_results({"content": [USE], "stop_reason": reason})
            [answer] = message["content"]
            if answer["is_error"]:
                assert f"({reason})" in answer["content"][0]["text"]
            else:
                ran.add(reason)
    assert ran == {"tool_use", "end_turn"} and len(writer.calls) == 2


def test_the_loop_tells_the_model_and_its_caller_what_was_cut_off(writer, endpoint):
    half = {"role": "assistant", "content": "Ha"}
    script = [completion(message, finish_reason="length") for message in (WRITE, half)]
    with Hub({"a": writer}) as hub:
        transcript = loop(hub, endpoint, *script)
        assert transcript[-1] == {**half, "finish_reason": "length"}
        assert "(length)" in endpoint.seen[1]["messages"][-1]["content"]
        endpoint.script = [completion(half, finish_reason="stop")]
        assert run_tool_loop(hub, transcript, base_url=endpoint.url, model="m")[-1] == half
    assert writer.calls == [] and "finish_reason" not in json.dumps(endpoint.seen)


RESPONSES_CALL = {"type": "function_call", "call_id": "1", "name": "write", "arguments": "{}"}
FOREIGN = [
    {"object": "response", "output": [RESPONSES_CALL]},
    RESPONSES_CALL,
    [RESPONSES_CALL],
    {"role": "assistant", "content": [RESPONSES_CALL]},
    {"role": "assistant", "content": [{"toolUse": {"name": "write"}}]},
    {"content": {"parts": [{"functionCall": {"name": "write"}}]}},
    {"role": "assistant", "content": None, "function_call": {"name": "write"}},
    {"content": "", "tool_calls": [{"name": "write", "args": {}, "id": "1"}]},
    {"choices": [{"delta": WRITE}]},
    {"choices": []},
    {"message": WRITE},
    {"error": {"message": "overloaded"}},
    {},
    "text",
    None,
    iter([]),
]


@pytest.mark.parametrize("reply", [*FOREIGN, {"role": "assistant", "content": [USE]}])
def test_what_is_not_a_completion_is_an_error(hub, reply):
    with pytest.raises(MCPError, match="not a reply of the Chat Completions API") as raised:
        hub.openai_results(reply)
    assert raised.value.code == BAD_REPLY


@pytest.mark.parametrize("reply", [*FOREIGN, WRITE, completion(WRITE)[1]])
def test_what_is_not_anthropics_message_is_an_error(hub, reply):
    with pytest.raises(MCPError, match="not a reply of the Messages API"):
        hub.anthropic_results(reply)


@pytest.mark.parametrize("content", ["Hi", None, [], [{"type": "text", "text": "Hi"}]])
def test_a_reply_with_no_call_has_no_results(hub, content):
    message = {"role": "assistant", "content": content}
    assert hub.openai_results(message) == hub.anthropic_results(message) == []


def test_the_loop_fails_on_a_call_in_a_form_that_it_does_not_know(hub, endpoint):
    with pytest.raises(MCPError, match="No chat completion.*tool_use") as raised:
        loop(hub, endpoint, completion({"role": "assistant", "content": [USE]}))
    assert (raised.value.code, raised.value.data["transcript"]) == (BAD_REPLY, [QUESTION])


def test_an_approval_that_must_be_awaited_is_the_programs_error(writer, endpoint):
    async def approve(name, arguments):
        return True

    class Later:
        def __await__(self):
            yield

    with pytest.raises(MCPError, match="nothing awaits it"):
        Hub({"a": writer}, approve=approve)
    with Hub({"a": writer}, approve=lambda name, arguments: Later()) as hub:
        for use in (
            lambda: hub.call_tool("write"),
            lambda: hub.anthropic_results({"content": [USE]}),
            lambda: loop(hub, endpoint, completion(WRITE)),
        ):
            with pytest.raises(MCPError, match="nothing awaits it") as raised:
                use()
            assert raised.value.code == BAD_USAGE
    assert writer.calls == []


@pytest.mark.parametrize("failure", [(401, {"error": "bad key"}), (200, {"choices": "bad key"})])
def test_an_endpoints_failure_keeps_the_transcript(hub, endpoint, failure):
    with pytest.raises(MCPError, match=f"HTTP {failure[0]}.*bad key") as raised:
        loop(hub, endpoint, completion(calling(("add", '{"a": 1, "b": 1}'))), failure)
    assert raised.value.data["transcript"][-1]["content"] == "2"


def test_no_empty_list_of_tools_is_sent(endpoint):
    loop(Hub({}), endpoint, DONE)
    assert endpoint.seen == [{"model": "m", "messages": [QUESTION]}]


def test_32_calls_run_at_once_and_the_rest_follow(writer):
    together, running, most = threading.Barrier(32, timeout=20), [], []

    class Counting(Client):
        def call_tool(self, name, arguments):
            running.append(name)
            most.append(len(running))
            together.wait()
            running.pop()
            return super().call_tool(name, arguments)

    with Hub({"a": Counting(writer)}) as hub:
        results = hub.openai_results(calling(*[("write", "{}")] * 96))
    assert [result["content"] for result in results] == ["a write"] * 96 and max(most) == 32


def test_approvals_come_in_order_on_the_callers_thread(server):
    asked = []

    def approve(name, arguments):
        asked.append((arguments["a"], threading.current_thread()))
        return arguments["a"] == 2

    with Hub({"tools": server}, approve=approve) as hub:
        results = hub.openai_results(calling(*[("add", {"a": a, "b": 1}) for a in (1, 2)]))
    assert [it["content"] for it in results] == [
        "Error: The user did not allow this call of add.",
        "3",
    ]
    assert asked == [(a, threading.current_thread()) for a in (1, 2)]


@pytest.mark.parametrize(
    "result, text",
    [
        ({"content": [{"type": "text", "text": " "}]}, "(no output)"),
        ({"content": [], "structuredContent": {"a": "é"}}, '{"a":"é"}'),
        ({"content": [Audio(data=b"a")]}, '{"type":"audio","mimeType":"audio/wav"}'),
        ({"content": [Image(data=b"a", format="svg")]}, PICTURE_TEXT.replace("png", "svg+xml")),
        ({"content": [Image(data=b"a")], "isError": True}, f"Error: {PICTURE_TEXT}"),
        ({"content": [{"type": "resource", "resource": {"uri": "a:b", "text": "in"}}]}, "in"),
        (
            {"content": [{"type": "resource_link", "uri": "a:b", "name": "n"}]},
            '{"type":"resource_link","uri":"a:b","name":"n"}',
        ),
    ],
)
def test_what_a_model_cannot_take_becomes_text(server, hub, result, text):
    server.add_tool(lambda: CallToolResult(result), name="odd")
    call = {"type": "tool_use", "id": "1", "name": "odd", "input": {}}
    [answer] = hub.anthropic_results({"content": [call]})[0]["content"]
    assert answer["content"] == [{"type": "text", "text": text}]


def test_schemas_that_an_api_would_refuse_are_mended():
    schema = {
        "$defs": {"b": {"properties": {"kind": {"const": "b"}}, "allOf": [{"$ref": "#/$defs/b"}]}},
        "properties": {"rows": {"type": "array"}},
        "required": ["rows"],
        "oneOf": [{"properties": {"kind": {"const": "a"}}}, {"$ref": "#/$defs/b"}],
        "not": {"required": ["x"]},
    }
    with Hub({"a": Scripted("a", "bare", {"name": "union", "inputSchema": schema})}) as hub:
        bare, union = (tool["input_schema"] for tool in hub.anthropic_tools())
        assert hub.list_tools()[1].input_schema == schema
    assert bare == {"type": "object", "properties": {}}
    assert set(union) == {"type", "properties", "required", "$defs"}
    assert union["properties"] == {
        "rows": {"type": "array", "items": {}},
        "kind": {"anyOf": [{"const": "a"}, {"const": "b"}]},
    }


def assert_fits(kind, value):
    """The packages send whatever they are given, so their types are checked here."""
    import pydantic

    adapter = pydantic.TypeAdapter(kind)
    assert json.loads(adapter.dump_json(adapter.validate_python(value), warnings=False)) == value


@pytest.mark.peers
def test_with_the_openai_package(hub, endpoint):
    import openai
    from openai.types import chat

    endpoint.script = [completion(calling(("draw", "{}"), ("add", '{"a": 1, "b": 2}'))), DONE]
    messages = [QUESTION]
    with openai.OpenAI(base_url=endpoint.url, api_key="k") as api:
        while True:
            reply = api.chat.completions.create(
                model="m", messages=messages, tools=hub.openai_tools()
            )
            if not (results := hub.openai_results(reply)):
                break
            messages += [reply.choices[0].message, *results]
    assert hub.openai_results(messages[1]) == messages[2:]  # the package's message alone
    drawn, added, shown = endpoint.seen[1]["messages"][2:]
    assert [drawn["content"], added["content"], shown["content"]] == [PICTURE_TEXT, "3", [PICTURE]]
    assert_fits(list[chat.ChatCompletionFunctionToolParam], endpoint.seen[1]["tools"])
    assert_fits(list[chat.ChatCompletionToolMessageParam], [drawn, added])
    assert_fits(chat.ChatCompletionContentPartImageParam, shown["content"][0])


@pytest.mark.peers
def test_with_the_anthropic_package(hub, endpoint):
    import anthropic

    calls = [{"type": "tool_use", "id": it, "name": it, "input": {}} for it in ("draw", "add")]
    turns = [[{"type": "text", "text": "Well"}, *calls], [{"type": "text", "text": "Done"}]]
    endpoint.script = [
        (200, {"type": "message", "role": "assistant", "content": turn, "stop_reason": reason})
        for turn, reason in zip(turns, ["tool_use", "end_turn"])
    ]
    messages = [QUESTION]
    with anthropic.Anthropic(base_url=endpoint.url, api_key="k") as api:
        while True:
            reply = api.messages.create(
                model="m", max_tokens=9, messages=messages, tools=hub.anthropic_tools()
            )
            if not (results := hub.anthropic_results(reply)):
                break
            messages += [{"role": "assistant", "content": reply.content}, *results]
    drawn, added = endpoint.seen[1]["messages"][2]["content"]
    assert (drawn["tool_use_id"], drawn["is_error"], added["is_error"]) == ("draw", False, True)
    assert drawn["content"][1]["source"]["data"] == "cG5n"
    assert_fits(list[anthropic.types.ToolParam], endpoint.seen[1]["tools"])
    assert_fits(anthropic.types.ImageBlockParam, drawn["content"][1])
    assert_fits(anthropic.types.ToolResultBlockParam, added)


@pytest.mark.peers
def test_with_langchain(hub):
    from langchain_core.utils.function_calling import convert_to_openai_tool

    def call(**arguments):
        return {"type": "tool_call", "id": "1", "name": "any", "args": arguments}

    async def both():
        return await asyncio.gather(meet.ainvoke({"config": "a"}), meet.ainvoke({"config": "b"}))

    tools = {tool.name: tool for tool in hub.langchain_tools()}
    add, meet, draw = tools["add"], tools["meet"], tools["draw"]
    assert convert_to_openai_tool(add) in hub.openai_tools()
    assert add.invoke(call(a=1, b=2)).content == "3"
    assert add.invoke(call(a=1, self=2)).status == "error"
    assert asyncio.run(both()) == ["a", "b"]
    image = {"type": "image", "mime_type": "image/png", "base64": "cG5n"}
    assert draw.invoke(call()).content_blocks[1] == image
