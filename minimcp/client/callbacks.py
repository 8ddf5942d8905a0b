"""A server's requests, answered by the user's callbacks."""

from __future__ import annotations

import os
from typing import Any

from ..base.codes import CALLBACK_FAILED
from ..core.jsonrpc import INVALID_PARAMS, METHOD_NOT_FOUND, MCPError
from ..wire.codec import JsonObject
from .results import ElicitParams, SampleParams, as_record, object_at, text_at
from .settings import ClientSettings
from .threads import ClientThreads

# The requests that may take a person's time.
SAMPLE_METHOD = "sampling/createMessage"
ELICIT_METHOD = "elicitation/create"


def client_capabilities(settings: ClientSettings) -> JsonObject:
    offered: JsonObject = {}
    if settings.on_elicit:
        offered["elicitation"] = {"form": {}, "url": {}}
    if settings.on_sample:
        offered["sampling"] = {}
    if settings.roots is not None:
        offered["roots"] = {}
    return offered


async def answer_server(
    request: object, settings: ClientSettings, threads: ClientThreads
) -> JsonObject:
    """The result for a legacy server's request, or for one entry of `inputRequests`."""
    if type(request) is not dict:
        raise MCPError(INVALID_PARAMS, "The server's input request is not an object")
    method = text_at(request, "method")
    params = object_at(request, "params")
    roots = settings.roots
    try:
        if method == "ping":
            return {}
        if method == "roots/list" and roots is not None:
            if callable(roots):
                roots = await threads.call(roots)
            return {"roots": list(map(_root_entry, roots))}
        if method == SAMPLE_METHOD and settings.on_sample:
            reply = await threads.call(settings.on_sample, as_record(SampleParams, params))
            if isinstance(reply, str):
                reply = {"content": {"type": "text", "text": reply}}
            return {"role": "assistant", "model": "unknown", **reply}
        if method == ELICIT_METHOD and settings.on_elicit:
            reply = await threads.call(settings.on_elicit, ElicitParams(params))
            return _with_form_defaults(reply, object_at(params, "requestedSchema"))
    except Exception as error:
        message = f"The callback for {method} failed: {type(error).__name__}: {error}"
        raise MCPError(CALLBACK_FAILED, message) from error
    raise MCPError(METHOD_NOT_FOUND, f"The client has no callback for {method}")


def _root_entry(root: Any) -> JsonObject:
    if isinstance(root, dict):
        return root
    if "://" not in str(root):
        import pathlib

        root = pathlib.Path(os.path.abspath(root)).as_uri()
    return {"uri": root}


def _with_form_defaults(reply: Any, schema: JsonObject) -> JsonObject:
    if not isinstance(reply, dict) or reply.get("action") not in ("accept", "decline", "cancel"):
        raise ValueError('it must return {"action": "accept", "decline" or "cancel", ...}')
    if reply["action"] != "accept" or not schema:
        return reply
    fields = object_at(schema, "properties")
    given = reply.get("content") or {}
    content = {}
    for name in {**fields, **given}:
        value = given.get(name)
        if value is None:
            value = object_at(fields, name).get("default")
        if value is not None:  # A form has no null.
            content[name] = value
    return {**reply, "content": content}
