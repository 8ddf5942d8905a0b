"""What the official clients use: `python interop_server.py stdio`, or `http|sse PORT`."""

import sys
from dataclasses import dataclass
from typing import Annotated, Optional

from minimcp import Context, Field, Image, MCPServer, ToolError

# Pages of two, so that each client has to follow cursors.
server = MCPServer("interop", version="1.0", instructions="Be brief.", page_size=2)
runs = []


@dataclass
class Person:
    name: str
    age: Optional[int] = None


@server.tool
def add(a: Annotated[int, Field(json_schema_extra={"x-mcp-header": "A"})], b: int = 0) -> int:
    return a + b


@server.tool
def person(name: str) -> Person:
    return Person(name)


@server.tool
def picture():
    return Image(data=b"\x00\xfb\xff")


@server.tool
def fail() -> int:
    raise ToolError("No.")


@server.tool
async def work(ctx: Context) -> str:
    await ctx.report_progress(1, 2, "half")
    await ctx.warning("nearly")
    # A round trip, since some clients drop the progress that reaches them along with the result.
    return (await ctx.list_roots()).roots[0].uri


@server.tool
def interview(ctx: Context) -> str:
    runs.append(True)
    who = ctx.elicit("Who?", Person).data
    said = ctx.sample(f"Greet {who.name}", max_tokens=5).text
    count = len(runs)
    runs.clear()
    return f"{said} ({who.age}) in {count} run"


@server.tool
def touch(ctx: Context) -> None:
    ctx.notify_resource_updated("notes://todo")


@server.resource("notes://todo")
def todo() -> str:
    return "牛奶"


@server.resource("notes://bytes/{size}")
def zeros(size: int) -> bytes:
    return bytes(size)


@server.prompt
def review(code: str) -> str:
    return f"Review {code}"


@server.completion
def suggest(ref, argument, context):
    return [argument.value + "thon"]


server.run(sys.argv[1], **({"port": int(sys.argv[2])} if sys.argv[2:] else {}))
