"""A stdio server made of the core alone: no schemas from types, no threads."""

import sys

from minimcp import Core, Session


def shout(request, arguments):
    return {"content": [{"type": "text", "text": str(arguments.get("text", "")).upper()}]}


def write(reply, error):
    if reply:
        sys.stdout.buffer.write(reply + b"\n")
        sys.stdout.buffer.flush()


core, client = Core("core-only", "1.0"), Session()
schema = {"type": "object", "properties": {"text": {"type": "string"}}}
core.catalog.add("tools", {"name": "shout", "inputSchema": schema}, shout)

for line in sys.stdin.buffer:
    if line.strip():
        core.receive(line, client, write)
