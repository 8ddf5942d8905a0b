"""Times what has no wire of its own to watch: clients, hubs, `handle()`, JSON, registering.

It runs in the subject's environment, and takes one order from the driver for each turn.
"""

import asyncio
import contextlib
import gc
import importlib
import json
import os
import sys
import time
import traceback

from ..cases import REVISION, WrongReply, case_named
from ..machine import children, cpu_seconds
from . import tools

METHODS = {
    "tools/call": "call_tool",
    "resources/read": "read_resource",
    "prompts/get": "get_prompt",
}
META = {
    "io.modelcontextprotocol/protocolVersion": REVISION["modern"],
    "io.modelcontextprotocol/clientCapabilities": {},
    "io.modelcontextprotocol/clientInfo": {"name": "minimcp-bench", "version": "1"},
}


def request_bytes(case, number):
    params = {**case.params(number), "_meta": META}
    message = {"jsonrpc": "2.0", "id": number, "method": case.method, "params": params}
    return json.dumps(message, ensure_ascii=False, separators=(",", ":")).encode()


def text_result(value):
    return {"content": [{"type": "text", "text": str(value)}]}


class Ours:
    def __init__(self):
        from minimcp import MCPError
        from minimcp.wire.codec import encode, loads

        self.error, self.loads, self.encode = MCPError, loads, encode

    async def connect(self, stack, kind, target, era):
        import minimcp

        if kind == "hub":
            entry = {"command": target[0], "args": target[1:], "cwd": os.getcwd()}
            return stack.enter_context(minimcp.Hub.from_config({"mcpServers": {"one": entry}}))
        options = {"protocol_version": REVISION[era]}
        if str(target).endswith("/sse"):
            options = {"transport": "sse"}
        if kind == "asyncclient":
            return await stack.enter_async_context(minimcp.AsyncClient(target, **options))
        return stack.enter_context(minimcp.Client(target, **options))

    def is_async(self, kind):
        return kind == "asyncclient"

    def progress_option(self, notices):
        return {"on_progress": lambda *report: notices.append(report)}

    def wire_form(self, result):
        return result

    def through_json(self, data):
        request = self.loads(data)
        result = text_result(tools.add(**request["params"]["arguments"]))
        return self.encode({"jsonrpc": "2.0", "id": request["id"], "result": result})


class Official:
    """The SDK has one client, which is async, and ClientSessionGroup in place of a hub."""

    def __init__(self):
        import mcp
        import mcp_types

        self.mcp, self.types, self.error = mcp, mcp_types, mcp.MCPError

    async def connect(self, stack, kind, target, era):
        if isinstance(target, list):
            target = self.mcp.StdioServerParameters(command=target[0], args=target[1:])
        elif str(target).endswith("/sse"):
            from mcp.client.sse import sse_client

            target = sse_client(target)
        mode = "auto" if era == "modern" else "legacy"
        client = await stack.enter_async_context(self.mcp.Client(target, mode=mode, cache=None))
        if client.protocol_version != REVISION[era]:
            raise WrongReply(f"the client speaks {client.protocol_version}")
        if kind != "hub":
            return client
        group = await stack.enter_async_context(self.mcp.ClientSessionGroup())
        await group.connect_with_session(client.server_info, client.session)
        return group

    def is_async(self, kind):
        return True

    def progress_option(self, notices):
        async def on_progress(*report):
            notices.append(report)

        return {"progress_callback": on_progress}

    def wire_form(self, result):
        return result.model_dump(mode="json", by_alias=True, exclude_none=True)

    def through_json(self, data):
        """As the SDK's stdio transport reads and writes a message."""
        request = self.types.jsonrpc_message_adapter.validate_json(data, by_name=False)
        result = text_result(tools.add(**request.params["arguments"]))
        reply = self.types.JSONRPCResponse(jsonrpc="2.0", id=request.id, result=result)
        return reply.model_dump_json(by_alias=True, exclude_unset=True).encode()


class Worker:
    def __init__(self, module, style, stack):
        self.build = importlib.import_module(f"bench.servers.{module}").build
        self.style, self.stack, self.kept = style, stack, {}
        self.library = Official() if module == "with_sdk" else Ours()

    def server(self):
        if "server" not in self.kept:
            self.kept["server"] = self.build("all", self.style)
        return self.kept["server"]

    async def turn(self, kind, case, era, count, pids, target=None, _meta=None):
        case, library, numbers = case_named(case), self.library, range(count)
        notices, awaited, options = [], False, {}
        if kind == "function":
            # One call is too short for the clock, so a sample is a hundredth of 100.
            def call(a, b, add=tools.add):
                for _ in range(99):
                    add(a, b)
                return add(a, b)

            arguments = [tuple(case.params(n)["arguments"].values()) for n in numbers]
            as_reply = lambda value: {"result": text_result(value)}  # noqa: E731
        elif kind == "register":
            call, arguments = self.build, [(case.toolset, self.style)] * count
            as_reply = None
        elif kind == "json" or kind == "handle" and isinstance(library, Ours):
            call = library.through_json if kind == "json" else self.server().handle
            arguments, as_reply = [(request_bytes(case, n),) for n in numbers], json.loads
        else:  # The SDK has no `handle`. Its client in process is the nearest thing.
            client = await self.client(kind, target or self.server(), era)
            call, awaited = getattr(client, METHODS[case.method]), library.is_async(kind)
            arguments = [tuple(case.params(n).values()) for n in numbers]
            options = library.progress_option(notices) if case.progress else {}
            as_reply = self.as_reply

        pids = [os.getpid(), *children(os.getpid()), *pids]
        times, outcomes, clock, cpu = [], [], time.perf_counter, cpu_seconds(pids)
        for given in arguments:
            start = clock()
            try:
                outcome = await call(*given, **options) if awaited else call(*given, **options)
            except library.error as error:
                outcome = error
            times.append(clock() - start)
            outcomes.append(outcome)
        cpu = (cpu_seconds(pids) - cpu) / count

        for _ in range(200):  # A client may hand over the last notices after the result.
            if len(notices) < count * case.progress:
                await asyncio.sleep(0.01)
        for number, outcome in enumerate(outcomes):
            reply = as_reply(outcome) if as_reply else await self.listed_by(outcome)
            case.check(number, reply, len(notices) / count)
        return ([t / 100 for t in times], cpu / 100) if kind == "function" else (times, cpu)

    async def client(self, kind, target, era):
        if isinstance(self.library, Official) and kind != "hub":
            kind = "client"
        key = kind, str(target), era
        if key not in self.kept:
            self.kept[key] = await self.library.connect(self.stack, kind, target, era)
            gc.freeze()  # Or each client would pay to collect the others that this process holds.
        return self.kept[key]

    def as_reply(self, outcome):
        if isinstance(outcome, Exception):
            return {"error": {"code": outcome.code, "message": str(outcome)}}
        return {"result": self.library.wire_form(outcome)}

    async def listed_by(self, server):
        if isinstance(self.library, Ours):
            return json.loads(server.handle(request_bytes(case_named("list:1"), 1)))
        return {"result": {"tools": list(map(self.library.wire_form, await server.list_tools()))}}


async def main():
    async with contextlib.AsyncExitStack() as stack:
        worker = Worker(*sys.argv[1:], stack)
        for line in sys.stdin:
            try:
                reply = {"result": await worker.turn(**json.loads(line)["params"])}
            except Exception:
                reply = {"error": traceback.format_exc(limit=-3)}
            print(json.dumps(reply), flush=True)


if __name__ == "__main__":
    try:
        from uvloop import run
    except ImportError:
        from asyncio import run
    run(main())
