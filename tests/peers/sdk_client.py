"""Uses interop_server.py through the official Python client, 1.x or 2.x, and prints what it saw.

python sdk_client.py stdio COMMAND... | http URL | sse URL
"""

import contextlib
import json
import os
import sys
import warnings

import anyio
import mcp
from mcp import types
from mcp.client.sse import sse_client
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client

warnings.simplefilter("ignore")
MODERN = hasattr(mcp, "Client")
NOTICES = "NO_NOTICES" not in os.environ  # A MiniServer has no logs or subscriptions.
seen = {"progress": [], "logs": [], "updated": []}


def wire(model):
    return model.model_dump(mode="json", by_alias=True, exclude_none=True)


async def on_elicit(context, params):
    seen["form"] = list(wire(params)["requestedSchema"]["properties"])
    return types.ElicitResult(action="accept", content={"name": "Ada", "age": 36})


async def on_sample(context, params):
    content = types.TextContent(type="text", text=params.messages[0].content.text.upper())
    return types.CreateMessageResult(role="assistant", content=content, model="m")


async def on_roots(context):
    return types.ListRootsResult(roots=[types.Root(uri="file:///home")])


async def on_log(params):
    seen["logs"].append(params.data)


async def on_progress(progress, total, message):
    seen["progress"].append([progress, total, message])


async def on_message(message):
    notice = getattr(message, "root", None)
    if isinstance(notice, types.ResourceUpdatedNotification):
        seen["updated"].append(str(notice.params.uri))


@contextlib.asynccontextmanager
async def connect(kind, target, *arguments):
    if kind == "stdio":
        command = mcp.StdioServerParameters(command=target, args=arguments, env=dict(os.environ))
        transport = stdio_client(command)
    else:
        transport = (sse_client if kind == "sse" else streamable_http_client)(target)
    callbacks = {
        "elicitation_callback": on_elicit,
        "sampling_callback": on_sample,
        "list_roots_callback": on_roots,
        "logging_callback": on_log,
    }
    if MODERN:
        async with mcp.Client(transport, log_level="info", **callbacks) as client:
            seen.update(revision=client.protocol_version, instructions=client.instructions)
            yield client
    else:
        async with transport as streams:
            async with mcp.ClientSession(
                *streams[:2], message_handler=on_message, **callbacks
            ) as c:
                greeting = await c.initialize()
                seen.update(revision=greeting.protocolVersion, instructions=greeting.instructions)
                if NOTICES:
                    await c.set_logging_level("info")
                yield c


async def names(list_page, key):
    found, page = [], {"nextCursor": None}
    while "nextCursor" in page:
        page = wire(await list_page(cursor=page["nextCursor"]))
        found += [item["name"] for item in page[key]]
    return found


async def use(client):
    seen["tools"] = await names(client.list_tools, "tools")
    seen["resources"] = await names(client.list_resources, "resources")
    seen["templates"] = await names(client.list_resource_templates, "resourceTemplates")
    seen["prompts"] = await names(client.list_prompts, "prompts")
    for name, arguments in json.loads(os.environ["CALLS"]).items():
        result = wire(await client.call_tool(name, arguments, progress_callback=on_progress))
        seen[name] = [result["content"], result.get("structuredContent"), result["isError"]]
    seen["text"] = wire(await client.read_resource("notes://todo"))["contents"][0]["text"]
    seen["blob"] = wire(await client.read_resource("notes://bytes/3"))["contents"][0]["blob"]
    seen["prompt"] = wire(await client.get_prompt("review", {"code": "x"}))["messages"]
    reference = types.PromptReference(type="ref/prompt", name="review")
    suggested = await client.complete(reference, {"name": "code", "value": "py"})
    seen["completion"] = suggested.completion.values
    try:
        await client.get_prompt("absent")
    except Exception as error:
        seen["error"] = error.error.code
    if not NOTICES:
        return
    if MODERN:
        async with client.listen(resource_subscriptions=["notes://todo"]) as events:
            await client.call_tool("touch", {})
            seen["updated"].append((await events.__anext__()).uri)
    else:
        await client.subscribe_resource("notes://todo")
        await client.call_tool("touch", {})
        while not seen["updated"]:
            await anyio.sleep(0.01)


async def main():
    with anyio.fail_after(60):
        async with connect(*sys.argv[1:]) as client:
            await use(client)
    print(json.dumps(seen))


anyio.run(main)
