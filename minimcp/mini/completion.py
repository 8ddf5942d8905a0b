"""A function that suggests values for an argument (server/utilities/completion)."""

from __future__ import annotations

from typing import Any

from ..core.jsonrpc import member
from ..core.primitives import Catalog, Entry
from ..core.request import Request
from ..wire.codec import JsonObject
from ..wire.objects import (
    CompletionArgument,
    CompletionContext,
    PromptReference,
    ResourceTemplateReference,
)
from .handler import Handler

MAX_COMPLETIONS = 100


def referenced_entry(request: Request, catalog: Catalog) -> Entry | None:
    """The prompt or resource whose argument is to be completed."""
    ref = member(request.params, "ref", dict)
    if ref.get("type") == "ref/prompt":
        return catalog.entries["prompts"].get(member(ref, "name", str))
    if ref.get("type") == "ref/resource":
        uri = member(ref, "uri", str)
        return catalog.entries["resourceTemplates"].get(uri) or catalog.entries["resources"].get(
            uri
        )
    return None


class CompletionHandler(Handler):
    """Calls `function(ref, argument, context)`, whatever it names those parameters."""

    def call(self, request: Request, arguments: JsonObject, **injected: object) -> Any:
        ref = arguments["ref"]
        reference = PromptReference if ref["type"] == "ref/prompt" else ResourceTemplateReference
        argument = CompletionArgument(member(arguments, "argument", dict))
        member(argument, "name", str)
        member(argument, "value", str)
        context = member(arguments, "context", dict, None) or None
        if context:
            context = CompletionContext(arguments=member(context, "arguments", dict, {}))
        keywords = dict(zip(self.input_schema["properties"], (reference(ref), argument, context)))
        return self.signature.function(**keywords, **injected)

    def result(self, request: Request, value: Any) -> JsonObject:
        completion = dict(value) if isinstance(value, dict) else {"values": value or ()}
        values = [str(item) for item in completion["values"]]
        completion["values"] = values[:MAX_COMPLETIONS]
        if len(values) > MAX_COMPLETIONS:
            completion.setdefault("total", len(values))
            completion["hasMore"] = True
        return {"completion": completion}
