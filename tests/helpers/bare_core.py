"""The core alone, with one handler behind a tool, a prompt and a resource."""

import json

from rawclient import modern_request
from wirecheck import NEWEST, check_message

from minimcp import Core, Session

# The list that each method's result must hold.
LISTS = {"tools/call": "content", "prompts/get": "messages", "resources/read": "contents"}


def checked_reply(handler, method, revision):
    """The one reply to a request, once it has passed the official schema of its revision."""
    core, session, written = Core("bare", "1"), Session(), []
    core.catalog.add("tools", {"name": "it"}, handler)
    core.catalog.add("prompts", {"name": "it"}, handler)
    core.catalog.add("resources", {"name": "it", "uri": "a://it"}, handler)
    params = {"name": "it", "uri": "a://it"}
    request = {"jsonrpc": "2.0", "id": 7, "method": method, "params": params}
    if revision == NEWEST:
        request = modern_request(method, params, 7)
    else:
        hello = {**request, "method": "initialize", "params": {"protocolVersion": revision}}
        core.receive(json.dumps(hello).encode(), session, lambda reply, error: None)
    core.receive(json.dumps(request).encode(), session, lambda reply, error: written.append(reply))
    (line,) = written
    assert b"\n" not in line
    reply = json.loads(line.decode(), parse_constant=int)  # so that NaN fails
    assert reply["id"] == 7
    check_message(reply, revision, method)
    return reply


def failed(reply):
    return "error" in reply or reply["result"].get("isError") is True


def raising(error):
    def handler(request, arguments):
        raise error

    return handler
