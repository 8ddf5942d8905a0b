"""FastMCP: `async def` tools, uvloop, JSON replies, and no banner, log, telemetry or update check.

The last four are set in the environment, by bench/subjects.py.
"""

import sys

import uvloop
from fastmcp import FastMCP

from . import tools


def build(toolset, style=""):
    # These schemas hold no $ref that a client needs resolved, and resolving costs each listing.
    server = FastMCP("bench", dereference_schemas=False)
    for function in tools.tools_of(toolset):
        text_only = {"output_schema": None} if function.__annotations__["return"] is str else {}
        server.tool(tools.as_coroutine(function), **text_only)
    return server


def main():
    transport, toolset, _, port = sys.argv[1:]
    server = build(toolset)
    if transport == "stdio":
        uvloop.run(server.run_stdio_async(show_banner=False))
    else:
        tools.run_uvicorn(server.http_app(json_response=True, max_request_body_size=2**25), port)
