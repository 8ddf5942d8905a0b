"""Checks a message that minimcp sent against the official schema of its revision."""

import functools
import json
import os
import warnings

import jsonschema
from support import ROOT, shared

NEWEST = "2026-07-28"
REVISIONS = ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25", NEWEST]
RESULTS = {
    "server/discover": "DiscoverResult",
    "initialize": "InitializeResult",
    "tools/list": "ListToolsResult",
    "tools/call": "CallToolResult",
    "prompts/list": "ListPromptsResult",
    "prompts/get": "GetPromptResult",
    "resources/list": "ListResourcesResult",
    "resources/templates/list": "ListResourceTemplatesResult",
    "resources/read": "ReadResourceResult",
    "completion/complete": "CompleteResult",
    "subscriptions/listen": "SubscriptionsListenResult",
}


@functools.cache
def validator(revision, name):
    schema = json.loads((shared("mcp-schema") / revision / "schema.json").read_text("utf-8"))
    key = "$defs" if "$defs" in schema else "definitions"
    kind = jsonschema.validators.validator_for(schema)
    return kind({**schema, "$ref": f"#/{key}/{name}"}), schema[key][name]


def check_message(message, revision, method=None):
    """`method` is that of the request which this message answers, if it is known."""
    if not (os.environ.get("CI") or (ROOT.parent / "shared" / "mcp-schema").exists()):
        # The behaviour is still worth testing.
        warnings.warn("../shared/mcp-schema is absent: messages are not checked", stacklevel=1)
        return
    if isinstance(message, list):
        assert revision == "2025-03-26"
        for item in message:
            check_message(item, revision)
        return
    if "error" in message and "id" not in message:
        revision = NEWEST  # Older schemas have no form for an error whose id is unknown.
    validator(revision, "JSONRPCMessage")[0].validate(message)
    if "result" in message:
        result = message["result"]
        asks = result.get("resultType") == "input_required"
        check, schema = validator(
            revision, "InputRequiredResult" if asks else RESULTS.get(method, "Result")
        )
        check.validate(result)
        if method in RESULTS:  # The schemas allow any other field. We send none.
            assert result.keys() <= schema["properties"].keys(), result
    elif "id" in message and "method" in message:
        assert revision != NEWEST, "a modern server sends no requests"
        validator(revision, "ServerRequest")[0].validate(message)
    elif "method" in message:
        validator(revision, "ServerNotification")[0].validate(message)
