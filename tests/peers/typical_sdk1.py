"""A server as people write them for the official SDK 1.x. A test changes only its imports."""

import enum
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Annotated, Literal, TypedDict

from mcp.server.fastmcp import Context, FastMCP, Image
from mcp.server.fastmcp.exceptions import ToolError
from mcp.server.fastmcp.prompts.base import AssistantMessage, Message, UserMessage
from mcp.server.session import ServerSession
from mcp.types import (
    CallToolResult,
    Completion,
    CompletionArgument,
    CompletionContext,
    Icon,
    PromptReference,
    ResourceTemplateReference,
    SamplingMessage,
    TextContent,
    ToolAnnotations,
)
from pydantic import BaseModel, Field


@dataclass
class Shop:
    orders: list = field(default_factory=list)


@asynccontextmanager
async def lifespan(server: FastMCP) -> AsyncIterator[Shop]:
    yield Shop(orders=[server.name])


mcp = FastMCP("shop", "Sells tea.", port=8123, lifespan=lifespan, log_level="CRITICAL")


class Size(str, enum.Enum):
    SMALL = "small"
    LARGE = "large"


class Item(BaseModel):
    name: str = Field(description="What to buy")
    count: int = Field(default=1, ge=1)
    size: Size = Size.SMALL


class Receipt(BaseModel):
    number: int
    items: list[Item]
    note: str | None = None


class Hours(TypedDict):
    opens: int
    closes: int


class Confirmation(BaseModel):
    sure: bool = Field(description="Really?")
    reason: str = "none"


@mcp.tool(
    title="Add",
    annotations=ToolAnnotations(readOnlyHint=True, openWorldHint=False),
    icons=[Icon(src="https://example.com/a.png", mimeType="image/png")],
    meta={"team": "tea"},
)
def add(a: int, b: Annotated[int, Field(description="The other", le=10)] = 2) -> int:
    """Add two numbers."""
    return a + b


@mcp.tool()
async def order(items: list[Item], ctx: Context[ServerSession, Shop]) -> Receipt:
    """Place an order."""
    shop = ctx.request_context.lifespan_context
    shop.orders.append((ctx.fastmcp.name, items))
    await ctx.info(f"Ordering {items[0].size.value}")
    await ctx.report_progress(progress=1, total=1, message="ordered")
    return Receipt(number=len(shop.orders), items=items)


@mcp.tool(name="opening_hours", description="When we open.")
def hours(day: Literal["mon", "sun"] = Field(default="mon", description="A day")) -> Hours:
    return {"opens": 9, "closes": 17 if day == "mon" else 12}


@mcp.tool()
def prices() -> dict[str, float]:
    """Prices."""
    return {"tea": 2.5}


@mcp.tool()
def logo() -> Image:
    """Our logo."""
    return Image(data=b"\x00\xfb\xff", format="png")


@mcp.tool()
def refuse() -> int:
    """Fail."""
    raise ToolError("Sold out")


@mcp.tool()
def whole() -> CallToolResult:
    """Build the result."""
    return CallToolResult(content=[TextContent(type="text", text="raw")], _meta={"hidden": 1})


@mcp.tool(structured_output=False)
async def cancel_order(ctx: Context) -> str:
    """Ask first."""
    answer = await ctx.elicit(message="Cancel?", schema=Confirmation)
    return f"{answer.action} {answer.data.sure} {answer.data.reason}"


@mcp.tool(structured_output=False)
async def slogan(ctx: Context) -> str:
    """Ask the model."""
    (menu,) = await ctx.read_resource("shop://menu")
    question = SamplingMessage(role="user", content=TextContent(type="text", text=menu.content))
    reply = await ctx.session.create_message(messages=[question], max_tokens=20)
    return reply.content.text if reply.content.type == "text" else "?"


@mcp.resource("shop://menu", title="Menu", mime_type="text/markdown")
def menu() -> str:
    """What we sell."""
    return "# Tea"


@mcp.resource("shop://shelf/{number}", mime_type="application/octet-stream")
async def shelf(number: int) -> bytes:
    """A shelf."""
    return bytes(number)


@mcp.prompt(title="Recommend")
def recommend(mood: str, style: str = "short") -> str:
    """Recommend a tea."""
    return f"A {style} tip for a {mood} day"


@mcp.prompt()
def complain(fault: str) -> list[Message]:
    """Complain."""
    return [UserMessage(fault), AssistantMessage("Sorry.")]


@mcp.completion()
async def complete(
    ref: PromptReference | ResourceTemplateReference,
    argument: CompletionArgument,
    context: CompletionContext | None,
) -> Completion | None:
    if isinstance(ref, PromptReference) and ref.name == "recommend":
        return Completion(values=[argument.value + context.arguments["style"]], hasMore=False)
    return None


if __name__ == "__main__":
    mcp.run(transport="stdio")
