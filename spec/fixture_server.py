"""What the transcripts expect a server to offer. spec/README.md describes it in words.

python spec/fixture_server.py                       stdio
python spec/fixture_server.py http|sse|auth PORT
"""

import sys
import time
from typing import Annotated

from minimcp import (
    AccessToken,
    Audio,
    AuthSettings,
    Context,
    EmbeddedResource,
    Field,
    Image,
    InputRequiredResult,
    MCPServer,
    ResourceContents,
    ResourceLink,
    ToolError,
)

MODE, PORT = __name__ == "__main__" and sys.argv[1:] or ("stdio", None)
URL = f"http://127.0.0.1:{PORT}/mcp"
BYTES = b"\x00\xfb\xff"
FORM = {"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]}
QUESTION = {
    "method": "elicitation/create",
    "params": {"mode": "form", "message": "Who?", "requestedSchema": FORM},
}


def verify(token):
    flaws = {
        "alice": {},
        "bob": {},
        "expired": {"expires_at": 1},
        "foreign": {"resource": "https://other.example/mcp"},
        "narrow": {"scopes": []},
    }
    good = {"client_id": "app", "subject": token, "scopes": ["use"], "resource": URL}
    return AccessToken(**{**good, **flaws[token]}) if token in flaws else None


protection = {}
if MODE == "auth":
    auth = AuthSettings(
        issuer_url="https://issuer.example", resource_server_url=URL, required_scopes=["use"]
    )
    protection = {"token_verifier": verify, "auth": auth}
server = MCPServer("fixture", version="1", title="Fixture", **protection)
cancelled = set()


@server.tool(title="Add", annotations={"readOnlyHint": True}, icons=[{"src": "data:,"}])
def add(a: int, b: int) -> int:
    return a + b


@server.tool
def echo(text: str) -> str:
    print("This is no message.")
    return text


@server.tool
def fail():
    raise ToolError("It failed.")


@server.tool
def media():
    return [Image(data=BYTES), Audio(data=BYTES), ResourceLink(uri="test://text", name="text")]


@server.tool
def route(region: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Region"})] = "none"):
    return region


@server.tool
def work(ctx: Context):
    ctx.report_progress(1, 2, "half")
    ctx.report_progress(2, 2)
    return "done"


@server.tool
def log(ctx: Context):
    ctx.info("low")
    ctx.error("high")
    return "done"


@server.tool
def hang(key: str, ctx: Context):
    cancelled.discard(key)
    ctx.report_progress(1)
    while not ctx.cancelled:
        time.sleep(0.005)
    ctx.report_progress(2)
    cancelled.add(key)
    return "too late"


@server.tool
def await_cancelled(key: str):
    while key not in cancelled:
        time.sleep(0.005)
    return "cancelled"


@server.tool
def touch(ctx: Context):
    ctx.notify_prompts_changed()
    ctx.notify_resource_updated("test://binary")
    ctx.notify_tools_changed()
    ctx.notify_resource_updated("test://text")
    return "done"


@server.tool
def ask_form(ctx: Context):
    answer = ctx.elicit("Who?", FORM)
    return answer.data["name"] if answer.action == "accept" else answer.action


@server.tool
def ask_url(ctx: Context):
    return ctx.elicit_url("Sign in.", "https://example.com/in").action


@server.tool
def ask_model(ctx: Context, tools: bool = False):
    offered = [{"name": "clock", "inputSchema": {"type": "object"}}] if tools else None
    return ctx.sample("Hi", max_tokens=5, tools=offered).text


@server.tool
def ask_roots(ctx: Context):
    return ctx.list_roots().roots[0].uri


@server.tool
def ask_with_state(ctx: Context, topic: str = ""):
    if ctx.request_state != "asked" or "who" not in (ctx.input_responses or {}):
        return InputRequiredResult(input_requests={"who": QUESTION}, request_state="asked")
    return ctx.input_responses["who"]["content"]["name"]


@server.resource("test://text", mime_type="text/plain")
def text():
    return "words"


@server.resource("test://binary", mime_type="image/png")
def binary():
    return BYTES


@server.resource("file:///notes/{name}")
def note(name: str):
    return name


@server.prompt
def greet(name: str):
    return f"Greet {name}"


@server.prompt
def show():
    contents = ResourceContents(uri="test://text", mime_type="text/plain", text="words")
    return [Image(data=BYTES), Audio(data=BYTES), EmbeddedResource(resource=contents)]


@server.completion
def suggest(ref, argument, context):
    return [name for name in ("ada", "alan", "grace") if name.startswith(argument.value)]


asgi_app, wsgi_app = server.asgi_app, server.wsgi_app  # factories, for other web servers

if __name__ == "__main__":
    if MODE == "stdio":
        server.run()
    else:
        server.run("sse" if MODE == "sse" else "streamable-http", port=int(PORT))
