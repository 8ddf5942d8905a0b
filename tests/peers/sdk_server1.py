"""A server on the official Python SDK 1.x. Arguments: stdio, sse or streamable-http; a port."""

import sys

import anyio
from mcp.server.fastmcp import Context, FastMCP
from mcp.types import Completion, SamplingMessage, TextContent
from pydantic import BaseModel

server = FastMCP("sdk", instructions="Be brief.", port=int(sys.argv[2]), log_level="ERROR")
cancelled = []


class Name(BaseModel):
    first: str
    last: str = "Smith"


@server.tool()
def add(a: int, b: int) -> int:
    return a + b


@server.tool()
async def work(ctx: Context) -> str:
    await ctx.info("starting")
    await ctx.report_progress(1, 2, "half")
    return "done"


@server.tool()
async def hang() -> str:
    try:
        await anyio.sleep_forever()
    finally:
        cancelled.append(True)


@server.tool()
def count_cancelled() -> int:
    return len(cancelled)


@server.tool()
async def ask(ctx: Context) -> str:
    name = (await ctx.elicit("Who?", Name)).data
    question = SamplingMessage(role="user", content=TextContent(type="text", text="Hi"))
    said = await ctx.session.create_message([question], max_tokens=5)
    roots = await ctx.session.list_roots()
    return f"{name.first} {name.last}, {said.content.text}, {roots.roots[0].uri}"


@server.tool()
async def touch(ctx: Context) -> None:
    await ctx.session.send_resource_updated("notes://todo")


@server.resource("notes://todo")
def todo() -> str:
    return "milk"


@server.resource("notes://by/{name}")
def note(name: str) -> str:
    return name


@server._mcp_server.subscribe_resource()
async def subscribe(uri):
    pass


@server.prompt()
def review(code: str) -> str:
    return f"Review {code}"


@server.completion()
async def complete(ref, argument, context):
    return Completion(values=[argument.value + "thon"])


server.run(sys.argv[1])
