"""The official Python SDK.

The style "tuned" has `async def` handlers, no OpenTelemetry middleware, and uvloop on stdio too.
The style "def" has the very functions that minimcp serves. Both log nothing, send text once, and
answer HTTP with JSON, under uvicorn with uvloop and httptools.
"""

import sys
from typing import Annotated, Literal

from mcp.server.mcpserver import Context, Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import Field

from . import tools


def build(toolset, style):
    server = MCPServer("bench", log_level="CRITICAL")
    adapt = tools.as_coroutine if style == "tuned" else lambda function: function
    if style == "tuned":
        server.middleware[:] = [m for m in server.middleware if "Telemetry" not in repr(m)]

    def tool(function):
        # By default the SDK sends a returned string twice, as text and as structured content.
        text_only = function.__annotations__["return"] is str
        server.add_tool(adapt(function), structured_output=False if text_only else None)

    for function in tools.tools_of(toolset):
        tool(function)
    if toolset == "all":
        add_the_rest(server, tool, adapt)
    return server


def add_the_rest(server, tool, adapt):
    @tool
    def picture() -> Image:
        return Image(data=tools.PICTURE, format="png")

    @tool
    def refuse(reason: str) -> str:
        raise ToolError(reason)

    @tool
    async def work(label: str, ctx: Context) -> str:
        for step in range(tools.PROGRESS_STEPS):
            await ctx.report_progress(step + 1, tools.PROGRESS_STEPS)
        return label

    # MCPServer takes no hand-written schema. These are the same rules, enforced by pydantic.
    @tool
    def book(
        guest: Annotated[str, Field(min_length=1, pattern="^[a-z0-9]+$")],
        nights: Annotated[int, Field(ge=1, le=30)],
        room: Literal["single", "double"],
        extras: Annotated[list[str], Field(max_length=5)],
    ) -> str:
        return guest

    tool(tools.make_forecast())
    server.prompt()(adapt(tools.review))
    server.resource("config://settings")(adapt(tools.settings))
    for number in range(tools.TEMPLATES):
        uri = f"notes://shelf{number}/{{name}}"
        server.resource(uri, name=f"shelf{number}")(adapt(tools.note))


def main():
    transport, toolset, style, port = sys.argv[1:]
    server = build(toolset, style)
    if transport == "stdio" and style == "tuned":
        import uvloop

        uvloop.run(server.run_stdio_async())
    elif transport == "stdio":
        server.run()
    elif transport == "sse":
        tools.run_uvicorn(server.sse_app(), port)
    else:
        # JSON replies drop progress, so that case has a server that streams. A legacy client
        # gets a session: stateless_http sets one up for each request, which is slower.
        settings = {"json_response": transport != "http-stream", "max_request_body_size": 2**25}
        tools.run_uvicorn(server.streamable_http_app(**settings), port)
