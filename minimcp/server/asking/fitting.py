"""Whether a client can answer a question, and the form that its revision has for it."""

from __future__ import annotations

from ...core.jsonrpc import INTERNAL_ERROR, MISSING_CAPABILITY, MCPError
from ...core.lifecycle import Revision
from ...mini.handler import content_block
from ...wire.codec import JsonObject, encode, loads
from ...wire.records import Content
from ..call import Call

QUESTION_METHODS = ("elicitation/create", "sampling/createMessage", "roots/list")


def fit_question(call: Call, question: JsonObject) -> JsonObject:
    """The question as it is to be sent. Raises MCPError if it cannot be."""
    method = question["method"]
    if method not in QUESTION_METHODS:
        raise ValueError(f"a question's method is one of {QUESTION_METHODS}, not {method!r}")
    if call.method == "completion/complete":
        raise MCPError(INTERNAL_ERROR, "Only tools, prompts and resources can ask questions")
    if not call.revision.modern and call.session.unavailable:
        raise call.session.unavailable
    params = loads(encode(question.get("params") or {}))
    _require_capability(call, method, params)
    if "messages" in params:
        params["messages"] = _fit_messages(params["messages"], call.revision)
    return {"method": method, "params": call.revision.trim(params, method.partition("/")[0])}


def _require_capability(call: Call, method: str, params: JsonObject) -> None:
    revision = call.revision
    name = method.partition("/")[0]
    declared = call.capabilities.get(name) if revision.features.get(method, True) else None
    feature = "tools" if "tools" in params or "toolChoice" in params else None
    if name == "elicitation":
        feature = params.get("mode", "form")
        if declared == {} or isinstance(declared, dict) and not revision.has("elicitation.mode"):
            declared = {"form": {}}  # client/elicitation, "Capabilities"
    needed: JsonObject = {"requiredCapabilities": {name: {feature: {}} if feature else {}}}
    if not isinstance(declared, dict) or feature and feature not in declared:
        raise MCPError(MISSING_CAPABILITY, f"This needs a client that supports {name}", needed)
    for field in params.get("requestedSchema", {}).get("properties", {}).values():
        if field.get("type") == "array" and not revision.has("multi-select"):
            reason = f"A form cannot ask for a list in revision {revision.name}"
            raise MCPError(MISSING_CAPABILITY, reason, needed)


def _fit_messages(messages: list[JsonObject], revision: Revision) -> list[JsonObject]:
    fitted = []
    for message in messages:
        several = isinstance(message["content"], list)
        blocks = []
        for item in message["content"] if several else [message["content"]]:
            block = content_block(Content(item) if isinstance(item, dict) else item, revision)
            if block["type"] in ("resource", "resource_link"):
                raise TypeError("a message to sample holds text, images or audio, not a resource")
            blocks.append(block)
        # A message could hold one block only, until tool use came.
        if several and revision.has("tool_use"):
            fitted.append({**message, "content": blocks})
        else:
            fitted += [{**message, "content": block} for block in blocks]
    return fitted
