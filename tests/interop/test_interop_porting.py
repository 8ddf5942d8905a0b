"""Servers written for the official SDK behave alike on minimcp, once their imports are changed."""

import inspect
import json
import re
import subprocess

import pytest
from support import ROOT, peer_python

import minimcp
from spec import run

pytestmark = pytest.mark.peers

GUIDE = ROOT / "docs" / "from-the-sdk.md"
ANSWERS = {
    "elicitation/create": {"action": "accept", "content": {"sure": True}},
    "sampling/createMessage": {
        "role": "assistant",
        "model": "m",
        "content": {"type": "text", "text": "Drink it."},
    },
}
CALLS = [
    ("add", {"a": 1}),
    ("add", {"a": "4", "b": 3}),
    ("add", {"a": 1, "b": 11}),
    ("order", {"items": [{"name": "tea", "size": "large"}]}),
    ("order", {"items": [{"name": "tea", "count": 0}]}),
    ("order", {"items": '[{"name": "milk"}]'}),
    ("opening_hours", {}),
    ("opening_hours", {"day": "sun"}),
    *((name, {}) for name in ("prices", "logo", "refuse", "whole")),
]
QUESTIONS = [("cancel_order", {}), ("slogan", {})]
TYPED = {"argument": {"name": "mood", "value": "so "}, "context": {"arguments": {"style": "calm"}}}
REQUESTS = [
    *((f"{kind}/list", {}) for kind in ("tools", "prompts", "resources", "resources/templates")),
    ("resources/read", {"uri": "shop://menu"}),
    ("resources/read", {"uri": "shop://shelf/3"}),
    ("prompts/get", {"name": "recommend", "arguments": {"mood": "grey"}}),
    ("prompts/get", {"name": "complain", "arguments": {"fault": "Cold."}}),
    ("completion/complete", {"ref": {"type": "ref/prompt", "name": "recommend"}, **TYPED}),
    ("completion/complete", {"ref": {"type": "ref/prompt", "name": "complain"}, **TYPED}),
]


def ported(source):
    """The change that docs/from-the-sdk.md describes."""
    source, count = re.subn(r"^from mcp\b[\w.]* import", "from minimcp import", source, flags=re.M)
    assert count
    return source


def observe(command, revision):
    """Every message that the server sends, in answer to the same requests."""
    legacy = revision != run.MODERN
    # The SDK cannot wait for an answer in 2026-07-28, so only minimcp runs those tools there.
    calls = CALLS + QUESTIONS * legacy
    meta = {"progressToken": "t", **({} if legacy else {f"{run.META}logLevel": "info"})}
    requests = REQUESTS + [
        ("tools/call", {"name": name, "arguments": arguments, "_meta": meta})
        for name, arguments in calls
    ]
    wire = run.Stdio(command, revision, 30)
    script = run.Transcript("porting", capabilities='{"elicitation": {}, "sampling": {}}')
    player, seen = run.Player(script, revision, wire), []
    try:
        player.play()  # the handshake
        for id, (method, params) in enumerate(requests, 1):
            player.send(json.dumps({"id": id, "method": method, "params": params}))
            while "method" in (message := player.receive(30)):
                if "id" in message:
                    answer = ANSWERS[message["method"]]
                    player.send(json.dumps({"id": message.pop("id"), "result": answer}))
                seen.append(message)
            assert "result" in message, message
            seen.append(message)
    finally:
        wire.close()
    return [essence(message) for message in seen]


def essence(value, key=None):
    """Leave out what docs/from-the-sdk.md lists as different, and what means the same as absent."""
    if isinstance(value, list):
        return [essence(item) for item in value]
    if key == "text" and value.startswith("{"):
        return json.loads(value)  # The SDK indents JSON.
    if not isinstance(value, dict):
        return value
    if value.get("isError"):
        return {"isError": True, "sold out": "Sold out" in value["content"][0]["text"]}
    if key in ("inputSchema", "outputSchema", "requestedSchema"):
        kept = ("description", "default", "maximum", "enum")
        fields = value.get("properties", {}).items()
        outline = {name: {k: field.get(k) for k in kept} for name, field in fields}
        return outline, value.get("required", [])
    members = {name: essence(item, name) for name, item in value.items()}
    members.pop(f"{run.META}serverInfo", None)  # With no version given, each has its own default.
    unset = [("isError", False), ("required", False), ("hasMore", False), ("arguments", [])]
    return {name: item for name, item in members.items() if (name, item) not in unset}


@pytest.mark.parametrize(
    ("sdk", "revision"), [("sdk1", "2025-11-25"), ("sdk2", "2025-11-25"), ("sdk2", "2026-07-28")]
)
def test_a_typical_server_gives_the_same_results(sdk, revision, tmp_path):
    original = ROOT / "tests" / "peers" / f"typical_{sdk}.py"
    copy = tmp_path / "server.py"
    copy.write_text(ported(original.read_text("utf-8")), "utf-8")
    ours = observe([peer_python(sdk), copy], revision)
    theirs = observe([peer_python(sdk), original], revision)
    for mine, expected in zip(ours, theirs):
        assert mine == expected
    assert len(ours) == len(theirs) > len(REQUESTS + CALLS)
    assert sum("isError" in message.get("result", ()) for message in ours) == 3


SURVEY = """
import inspect, json, mcp.types
try:
    from mcp.server.mcpserver import Context, MCPServer as Server
except ImportError:
    from mcp.server.fastmcp import Context, FastMCP as Server
import pydantic
def keywords(function):
    return list(inspect.signature(function).parameters)[1:]
def public(kind, base=object):
    return [name for name in dir(kind) if name[0] != "_" and not hasattr(base, name)]
places = ("__init__", "tool", "resource", "prompt")
print(json.dumps({
    **{name: keywords(getattr(Server, name)) for name in places},
    "run": keywords(Server.run_streamable_http_async) + keywords(Server.run_sse_async),
    "ToolAnnotations": list(mcp.types.ToolAnnotations.model_fields),
    "server": public(Server),
    "Context": public(Context, pydantic.BaseModel),
}))
"""


def lacking(place, names):
    """Those of the SDK's names that minimcp does not take in this place."""
    server = minimcp.MCPServer("survey")
    if place == "ToolAnnotations":
        hints = minimcp.ToolAnnotations(**dict.fromkeys(names, True))
        return {name for name in names if getattr(hints, name) is not True}
    if place in ("server", "Context"):
        found = [server]
        server.middleware(found.append)
        server.handle('{"jsonrpc": "2.0", "id": 1, "method": "ping"}')
        server.close()
        return {name for name in names if not hasattr(found[place == "Context"], name)}
    function = minimcp.MCPServer if place == "__init__" else getattr(server, f"add_{place}", None)
    declared = inspect.signature(function).parameters if function else ()
    missing = {name for name in names if name not in declared}
    if place in ("__init__", "run"):  # Both take the settings of HTTP.
        for name in list(missing):
            try:
                minimcp.MCPServer(**{name: None})
                missing.remove(name)
            except TypeError:
                pass
    return missing


def test_the_guide_names_each_keyword_and_method_that_we_lack():
    missing = {}
    for sdk in ("sdk1", "sdk2"):
        survey = json.loads(subprocess.check_output([peer_python(sdk), "-c", SURVEY]))
        for place, names in survey.items():
            assert names, place
            missing.setdefault(place, set()).update(lacking(place, names))
    aliases = {"Constructor": "__init__", "Server": "server"}
    documented = {place: set() for place in missing}
    table = GUIDE.read_text("utf-8").partition("## What minimcp does not take")[2]
    for places, names in re.findall(r"^\| (.+?) \| (`.+?) \|", table, re.M):
        for place in re.findall(r"\w+", places):
            documented[aliases.get(place, place)].update(re.findall(r"`(\w+)`", names))
    assert missing == documented
