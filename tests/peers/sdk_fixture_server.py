"""spec/fixture_server.py on the official SDK 2.x: a second opinion on the transcripts."""

import sys
import warnings
from typing import Annotated

import anyio
from mcp import types
from mcp.server.auth.provider import AccessToken
from mcp.server.auth.settings import AuthSettings
from mcp.server.mcpserver import (
    Audio,
    Context,
    Elicit,
    ElicitationResult,
    Image,
    ListRoots,
    MCPServer,
    Resolve,
    Sample,
    UserMessage,
)
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import BaseModel, Field

warnings.simplefilter("ignore")
MODE, PORT = sys.argv[1:] or ("stdio", None)
URL = f"http://127.0.0.1:{PORT}/mcp"
BYTES = b"\x00\xfb\xff"
MEDIA = [Image(data=BYTES).to_image_content(), Audio(data=BYTES).to_audio_content()]


class Verifier:
    async def verify_token(self, token):
        flaws = {
            "alice": {},
            "bob": {},
            "expired": {"expires_at": 1},
            "foreign": {"resource": "https://other.example/mcp"},
            "narrow": {"scopes": []},
        }
        good = {"client_id": "app", "subject": token, "scopes": ["use"], "resource": URL}
        return AccessToken(token=token, **{**good, **flaws[token]}) if token in flaws else None


protection = {}
if MODE == "auth":
    auth = AuthSettings(
        issuer_url="https://issuer.example",
        resource_server_url=URL,
        required_scopes=["use"],
        validate_token_resource=True,
    )
    protection = {"token_verifier": Verifier(), "auth": auth}
server = MCPServer("fixture", version="1", title="Fixture", log_level="CRITICAL", **protection)
cancelled = set()


@server.tool(title="Add")
def add(a: int, b: int) -> int:
    return a + b


@server.tool()
def echo(text: str) -> str:
    return text


@server.tool()
def fail():
    raise ToolError("It failed.")


@server.tool()
def media():
    return [*MEDIA, types.ResourceLink(uri="test://text", name="text")]


@server.tool()
def route(region: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Region"})] = "none"):
    return region


@server.tool()
async def work(ctx: Context):
    await ctx.report_progress(1, 2, "half")
    await ctx.report_progress(2, 2)
    return "done"


@server.tool()
async def log(ctx: Context):
    await ctx.info("low")
    await ctx.error("high")
    return "done"


@server.tool()
async def hang(key: str, ctx: Context):
    cancelled.discard(key)
    try:
        await ctx.report_progress(1)
        await anyio.sleep_forever()
    finally:
        cancelled.add(key)


@server.tool()
async def await_cancelled(key: str):
    while key not in cancelled:
        await anyio.sleep(0.005)
    return "cancelled"


@server.tool()
async def touch(ctx: Context):
    await ctx.notify_prompts_changed()
    await ctx.notify_resource_updated("test://binary")
    await ctx.notify_tools_changed()
    await ctx.notify_resource_updated("test://text")
    if ctx.protocol_version < "2026":
        await ctx.session.send_prompt_list_changed()
        await ctx.session.send_tool_list_changed()
    return "done"


class Form(BaseModel):
    name: str


def form() -> Elicit[Form]:
    return Elicit("Who?", Form)


def question(tools: bool) -> Sample:
    message = types.SamplingMessage(role="user", content=types.TextContent(text="Hi"))
    offered = [types.Tool(name="clock", input_schema={"type": "object"})] if tools else None
    return Sample([message], max_tokens=5, tools=offered)


def roots() -> ListRoots:
    return ListRoots()


@server.tool()
def ask_form(answer: Annotated[ElicitationResult[Form], Resolve(form)]):
    return answer.data.name if answer.action == "accept" else answer.action


@server.tool()
async def ask_url(ctx: Context) -> str | types.InputRequiredResult:
    if ctx.protocol_version < "2026":
        return (await ctx.elicit_url("Sign in.", "https://example.com/in", "id")).action
    params = types.ElicitRequestURLParams(message="Sign in.", url="https://example.com/in")
    return types.InputRequiredResult(input_requests={"url": types.ElicitRequest(params=params)})


@server.tool()
def ask_model(answer: Annotated[types.CreateMessageResult, Resolve(question)], tools: bool = False):
    return answer.content.text


@server.tool()
def ask_roots(answer: Annotated[types.ListRootsResult, Resolve(roots)]):
    return str(answer.roots[0].uri)


@server.tool()
def ask_with_state(ctx: Context, topic: str = "") -> str | types.InputRequiredResult:
    if ctx.request_state == "asked" and "who" in (ctx.input_responses or {}):
        return ctx.input_responses["who"].content["name"]
    schema = Form.model_json_schema()
    params = types.ElicitRequestFormParams(message="Who?", requested_schema=schema)
    requests = {"who": types.ElicitRequest(params=params)}
    return types.InputRequiredResult(input_requests=requests, request_state="asked")


@server.resource("test://text", mime_type="text/plain")
def text():
    return "words"


@server.resource("test://binary", mime_type="image/png")
def binary():
    return BYTES


@server.resource("file:///notes/{name}")
def note(name: str):
    return name


@server.prompt()
def greet(name: str):
    return f"Greet {name}"


@server.prompt()
def show():
    contents = types.TextResourceContents(uri="test://text", mime_type="text/plain", text="words")
    return [UserMessage(item) for item in (*MEDIA, types.EmbeddedResource(resource=contents))]


@server.completion()
async def suggest(ref, argument, context):
    names = ("ada", "alan", "grace")
    return types.Completion(values=[name for name in names if name.startswith(argument.value)])


if MODE == "stdio":
    server.run()
else:
    server.run("sse" if MODE == "sse" else "streamable-http", port=int(PORT))
