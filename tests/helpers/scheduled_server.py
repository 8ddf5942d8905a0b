"""A server whose tools wait, spin and call back, and which a test steers through other tools."""

import asyncio
import collections
import json
import sys
import threading
import time

from minimcp import AsyncClient, Client, Context, MCPError, MCPServer

PATIENCE = 20
META = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {},
}
AWAITS = {
    "progress": lambda ctx: ctx.report_progress(1),
    "log": lambda ctx: ctx.debug("spinning"),
    "updated": lambda ctx: ctx.notify_resource_updated("leaf://def"),
    "read": lambda ctx: ctx.read_resource("leaf://def"),
}


def handled(server, name, **arguments):
    """The text of a tool's result, by way of `handle`."""
    params = {"name": name, "arguments": arguments, "_meta": META}
    request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    reply = json.loads(server.handle(json.dumps(request)))
    if "error" in reply:
        raise MCPError(reply["error"]["code"], reply["error"]["message"])
    return reply["result"]["content"][0]["text"]


def add_waiting_tools(server):
    events = []
    gate = threading.Event()

    @server.tool
    async def counts():
        return collections.Counter(events)

    @server.tool
    async def set_gate(open: bool):
        if open:
            gate.set()
        else:
            gate.clear()

    @server.tool
    async def start_tasks_eagerly():
        asyncio.get_running_loop().set_task_factory(asyncio.eager_task_factory)

    @server.tool
    def hold(padding: str = ""):
        events.append("held")
        return str(gate.wait(PATIENCE))

    @server.tool
    def nap(seconds: float, padding: str = ""):
        time.sleep(seconds)
        return "woke"

    @server.tool
    async def sleep(seconds: float):
        events.append("slept")
        try:
            await asyncio.sleep(seconds)
        except asyncio.CancelledError:
            events.append("cancelled")
            raise
        return "woke"

    @server.tool
    async def spin(on: str, ctx: Context):
        events.append(f"spun on {on}")
        deadline = time.monotonic() + PATIENCE
        try:
            while time.monotonic() < deadline:
                await AWAITS[on](ctx)
        except asyncio.CancelledError:
            events.append(f"cancelled on {on}")
            raise

    @server.tool
    async def report_then_block(ctx: Context):
        await ctx.report_progress(1)
        return str(gate.wait(PATIENCE))

    server.add_tool(lambda: str(gate.set()), "open_gate_from_a_thread")

    @server.tool
    def overlap():
        """How many handlers were inside this one at once."""
        events.append("in")
        time.sleep(0.001)
        inside = events.count("in") - events.count("out")
        events.append("out")
        return inside


def add_asking_tools(server):
    @server.tool
    def ask_def(ctx: Context):
        ctx.report_progress(1)
        return f"{ctx.list_roots().roots[0].uri} {ctx.read_resource('leaf://async')[0].content}"

    @server.tool
    async def ask_async(ctx: Context):
        await ctx.report_progress(1)
        roots = (await ctx.list_roots()).roots
        return f"{roots[0].uri} {(await ctx.read_resource('leaf://def'))[0].content}"


def add_calling_tools(server):
    """`from_def` and `from_async` reach a leaf, or for ever more of the same, by one route."""

    async def leaf():
        return "leaf"

    for kind, function in (("def", lambda: "leaf"), ("async", leaf)):
        server.add_tool(function, f"leaf_{kind}")
        server.add_resource(function, f"leaf://{kind}", name=kind)

    @server.resource("from://def")
    def endless_def(ctx: Context):
        return ctx.read_resource("from://def")[0].content

    @server.resource("from://async")
    async def endless_async(ctx: Context):
        return (await ctx.read_resource("from://async"))[0].content

    def arguments(route, target):
        return {"route": route, "target": target} if target.startswith("from") else {}

    def call_blocking(route, target):
        if route == "handle":
            return handled(server, target, **arguments(route, target))
        with Client(server) as client:
            return client.call_tool(target, arguments(route, target)).text

    async def call_awaiting(route, target):
        async with AsyncClient(server) as client:
            return (await client.call_tool(target, arguments(route, target))).text

    @server.tool
    def from_def(route: str, target: str, ctx: Context):
        if route == "read_resource":
            return ctx.read_resource(target.replace("_", "://"))[0].content
        if route == "AsyncClient":
            return asyncio.run(call_awaiting(route, target))
        return call_blocking(route, target)

    @server.tool
    async def from_async(route: str, target: str, ctx: Context):
        if route == "read_resource":
            return (await ctx.read_resource(target.replace("_", "://")))[0].content
        if route == "AsyncClient":
            return await call_awaiting(route, target)
        return call_blocking(route, target)

    @server.tool
    def def_async_def(route: str = "Client"):
        onward = {"route": "read_resource", "target": "leaf_def"}

        async def call():
            async with AsyncClient(server) as client:
                return (await client.call_tool("from_async", onward)).text

        if route == "AsyncClient":
            return asyncio.run(call())
        with Client(server) as client:
            return client.call_tool("from_async", onward).text


def make(guarded=False, **settings):
    server = MCPServer(expose_errors=True, **settings)
    if guarded:
        server.middleware(lambda ctx: None)
    add_waiting_tools(server)
    add_asking_tools(server)
    add_calling_tools(server)
    return server


def wsgi():
    return make().wsgi_app()


if __name__ == "__main__":
    make(**json.loads(sys.argv[1])).run()
