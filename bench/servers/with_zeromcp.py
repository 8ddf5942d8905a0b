"""zeromcp. It has two stdio loops, and the style "async" picks the one made for async tools."""

import sys

from zeromcp import McpServer

from . import tools


def build(toolset, style=""):
    server = McpServer("bench")
    server.post_body_limit = 2**25
    for function in tools.tools_of(toolset):
        server.tool(function)
    return server


def main():
    transport, toolset, style, port = sys.argv[1:]
    server = build(toolset)
    if transport != "stdio":
        import threading

        server.serve("127.0.0.1", int(port))  # In the foreground it serves one connection only.
        threading.Event().wait()
    elif style == "async":
        import asyncio

        asyncio.run(server.stdio_async())
    else:
        server.stdio()
