"""The server that the behaviour suite reaches over every transport."""

from __future__ import annotations

import asyncio
import collections
import contextlib
import sys
import threading
import time
from dataclasses import dataclass

from minimcp import (
    Context,
    Elicit,
    InputRequiredResult,
    ListRoots,
    MCPError,
    MCPServer,
    ToolError,
)


@contextlib.asynccontextmanager
async def lifespan(server):
    yield {"loop": asyncio.get_running_loop(), "seen": collections.Counter()}


server = MCPServer("behaviour", version="1", lifespan=lifespan, sse_path="/sse")
asgi, wsgi = server.asgi_app(), server.wsgi_app()


def note(ctx, key):
    ctx.lifespan_context["seen"][key] += 1


@server.tool
def seen(key: str, ctx: Context) -> int:
    return ctx.lifespan_context["seen"][key]


@server.tool
def add(a: int, b: int = 0) -> int:
    return a + b


@server.tool
async def echo(text: str) -> str:
    return text


@server.tool
async def shares_loop(ctx: Context) -> bool:
    return asyncio.get_running_loop() is ctx.lifespan_context["loop"]


@server.tool
def on_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


@server.tool
def fail(how: str):
    raise {
        "tool": ToolError("try another city"),
        "protocol": MCPError(-31000, "on purpose", {"why": 1}),
        "exit": SystemExit(3),
        "bug": KeyError("secret-password"),
    }[how]


@server.tool
def work(ctx: Context) -> str:
    for done in (1, 1, 0.5, 2):
        ctx.report_progress(done, 2, "busy")
    ctx.debug("detail")
    ctx.warning({"disk": "full"}, logger_name="store")
    return "worked"


@server.tool
def block(key: str, ctx: Context, wait: bool = True):
    """Runs until cancelled or let go."""
    note(ctx, f"{key} began")
    ticks = 0
    while wait and not ctx.cancelled and not ctx.lifespan_context["seen"][f"{key} go"]:
        ctx.report_progress(ticks := ticks + 1)
        time.sleep(0.01)
    note(ctx, f"{key} cancelled" if ctx.cancelled else f"{key} ended")
    return "unblocked"


@server.tool
async def block_async(key: str, ctx: Context):
    note(ctx, f"{key} began")
    try:
        for tick in range(3000):
            await ctx.report_progress(tick)
            await asyncio.sleep(0.01)
    except asyncio.CancelledError:
        note(ctx, f"{key} cancelled")
        raise


@server.tool
def let_go(key: str, ctx: Context):
    note(ctx, f"{key} go")


@dataclass
class Guest:
    name: str
    age: int | None = None


@server.tool
def interview(key: str, ctx: Context) -> str:
    note(ctx, key)
    guest = ctx.elicit("Who are you?", Guest)
    if guest.action != "accept":
        return guest.action
    opened = ctx.elicit_url("Sign in", "https://example.com/login")
    return f"{guest.data} {opened.action} {ctx.sample('Hi').text} {ctx.list_roots().roots[0].uri}"


@server.tool
async def interview_async(key: str, ctx: Context) -> str:
    note(ctx, key)
    guest, sampled = await asyncio.gather(ctx.elicit("Who?", Guest), ctx.sample("Hi"))
    return f"{guest.data} {sampled.text}"


@server.tool
def interview_statelessly(names: list[str], ctx: Context) -> int | InputRequiredResult:
    names.append("host")  # Changing an argument must not spoil the state.
    question = Elicit("Who?", Guest)
    if ctx.request_state is None:
        requests = {"guest": question, "roots": ListRoots()}
        return InputRequiredResult(input_requests=requests, request_state={"base": 100})
    return ctx.request_state["base"] + question.read(ctx.input_responses["guest"]).data.age


@server.tool
def change(name: str):
    server.add_tool(add, name)
    server.remove_tool(name)
    server.notify_resource_updated("notes://unwatched")
    server.notify_resource_updated(f"notes://{name}")


@server.tool
async def quote_note(name: str, ctx: Context) -> str:
    return (await ctx.read_resource(f"notes://{name}"))[0].content


@server.resource("notes://{name}")
def read_note(name: str) -> str:
    return f"note {name}"


@server.prompt
def review(code: str, depth: int = 1) -> str:
    return f"Review {code} to depth {depth + 1}"


@server.completion
def suggest(ref, argument, context):
    return [f"{argument.value}{n}" for n in range(150)]


if __name__ == "__main__":
    server.run("http", port=int(sys.argv[1])) if sys.argv[1:] else server.run()
