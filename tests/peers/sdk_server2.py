"""The server of sdk_server1.py on the official Python SDK 2.x, which speaks both eras."""

import sys
from typing import Annotated

import anyio
from mcp.server.mcpserver import Context, Elicit, ListRoots, MCPServer, Resolve, Sample
from mcp_types import (
    Completion,
    CreateMessageResult,
    ListRootsResult,
    SamplingMessage,
    TextContent,
)
from pydantic import BaseModel, Field

server = MCPServer("sdk", instructions="Be brief.", log_level="ERROR")
cancelled = []


class Name(BaseModel):
    first: str
    last: str = "Smith"


@server.tool()
def add(a: Annotated[int, Field(json_schema_extra={"x-mcp-header": "A"})], b: int) -> int:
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


def ask_name() -> Elicit[Name]:
    return Elicit("Who?", Name)


def ask_model() -> Sample:
    question = SamplingMessage(role="user", content=TextContent(type="text", text="Hi"))
    return Sample([question], max_tokens=5)


def ask_roots() -> ListRoots:
    return ListRoots()


@server.tool()
def ask(
    name: Annotated[Name, Resolve(ask_name)],
    said: Annotated[CreateMessageResult, Resolve(ask_model)],
    roots: Annotated[ListRootsResult, Resolve(ask_roots)],
) -> str:
    return f"{name.first} {name.last}, {said.content.text}, {roots.roots[0].uri}"


@server.tool()
async def touch(ctx: Context) -> None:
    await ctx.notify_resource_updated("notes://todo")


@server.resource("notes://todo")
def todo() -> str:
    return "milk"


@server.resource("notes://by/{name}")
def note(name: str) -> str:
    return name


@server.prompt()
def review(code: str) -> str:
    return f"Review {code}"


@server.completion()
async def complete(ref, argument, context):
    return Completion(values=[argument.value + "thon"])


server.run(sys.argv[1], **({} if sys.argv[1] == "stdio" else {"port": int(sys.argv[2])}))
