"""Whether a client can answer a question, and the form that its revision has for it."""

from __future__ import annotations

from ...core.jsonrpc import INTERNAL_ERROR, MISSING_CAPABILITY, MCPError
from ...core.lifecycle import Revision
from ...mini.handler import as_list, content_block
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
    kind, _ = method.split("/")
    return {"method": method, "params": call.revision.trim(params, kind)}


def _require_capability(call: Call, method: str, params: JsonObject) -> None:
    revision = call.revision
    kind, _ = method.split("/")
    declared = call.capabilities.get(kind)
    needed: JsonObject = {}
    if kind == "elicitation":
        needed[params.get("mode", "form")] = {}
    elif "tools" in params or "toolChoice" in params:
        needed["tools"] = {}
    data = {"requiredCapabilities": {kind: needed}}
    refusal = MCPError(MISSING_CAPABILITY, f"This needs a client that supports {kind}", data)
    if not isinstance(declared, dict):
        raise refusal
    if kind == "elicitation":
        if not revision.has(method):
            raise refusal
        if not (declared and revision.has("elicitation.mode")):
            declared = {"form": {}}  # client/elicitation, "Capabilities"
    if needed.keys() - declared.keys():
        raise refusal
    form = params.get("requestedSchema", {})
    for field in form.get("properties", {}).values():
        if field.get("type") == "array" and not revision.has("multi-select"):
            reason = f"A form cannot ask for a list in revision {revision.name}"
            raise MCPError(MISSING_CAPABILITY, reason, data)


def _fit_messages(messages: list[JsonObject], revision: Revision) -> list[JsonObject]:
    fitted = []
    for message in messages:
        blocks = []
        for item in as_list(message["content"]):
            if isinstance(item, dict):
                item = Content(item)
            block = content_block(item, revision)
            if block["type"] in ("resource", "resource_link"):
                raise TypeError("a message to sample holds text, images or audio, not a resource")
            blocks.append(block)
        # A message could hold one block only, until tool use came.
        if isinstance(message["content"], list) and revision.has("tool_use"):
            fitted.append({**message, "content": blocks})
        else:
            for block in blocks:
                fitted.append({**message, "content": block})
    return fitted
