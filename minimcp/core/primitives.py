"""Tools, resources and prompts (server/tools, server/resources, server/prompts)."""

from __future__ import annotations

import types
from typing import Any, Callable

from ..wire.codec import JsonObject, encode
from ..wire.templates import UriTemplate
from .jsonrpc import INVALID_PARAMS, LEGACY_NOT_FOUND, MCPError, member
from .request import Request

# The kind of entry that each method lists.
LISTED_KINDS = {
    "tools/list": "tools",
    "prompts/list": "prompts",
    "resources/list": "resources",
    "resources/templates/list": "resourceTemplates",
}
# The field by which an entry is found, where that is not its name.
KEY_FIELDS = {"resources": "uri", "resourceTemplates": "uriTemplate"}
# The kind of entry that each method uses, and the list that its result must hold.
USED_KINDS = {
    "tools/call": ("tools", "content"),
    "prompts/get": ("prompts", "messages"),
    "resources/read": ("resources", "contents"),
}

LATER: JsonObject = {}  # In place of a result: whoever has the request will answer it.


class Entry(types.SimpleNamespace):
    definition: JsonObject  # as it is listed
    runner: Callable[[Any, JsonObject], JsonObject]  # from a request and its arguments to a result
    template: UriTemplate | None


class Catalog:
    """All that a server offers, and the methods that list and use it."""

    page_size = 1000

    def __init__(self) -> None:
        self.entries: dict[str, dict[str, Entry]] = {kind: {} for kind in LISTED_KINDS.values()}

    def add(self, kind: str, definition: JsonObject, runner: Callable[..., JsonObject]) -> None:
        encode(definition)  # What cannot be sent fails now, and not in every list.
        key = definition[KEY_FIELDS.get(kind, "name")]
        template = UriTemplate(key) if kind == "resourceTemplates" else None
        if kind == "tools":
            definition.setdefault("inputSchema", {"type": "object"})
        if key in self.entries[kind]:
            raise ValueError(f"{key!r} is already among the {kind}")
        self.entries[kind][key] = Entry(definition=definition, runner=runner, template=template)

    def list_page(self, request: Request) -> JsonObject:
        """One page of a list. A cursor is an offset (server/utilities/pagination)."""
        kind = LISTED_KINDS[request.method]
        entries = list(self.entries[kind].values())
        cursor = member(request.params, "cursor", str, "0")
        start = int(cursor) if cursor.isdecimal() and len(cursor) < 10 else -1
        if start not in range(0, len(entries) + 1, self.page_size):
            raise MCPError(INVALID_PARAMS, "Invalid cursor: list again from the start")
        end = start + self.page_size
        page = [request.revision.trim(entry.definition, kind) for entry in entries[start:end]]
        if end < len(entries):
            return {kind: page, "nextCursor": str(end)}
        return {kind: page}

    def use(self, request: Request) -> JsonObject:
        """Call a tool, get a prompt or read a resource."""
        kind, needed = USED_KINDS[request.method]
        if kind == "resources":
            entry, arguments = self.find_resource(member(request.params, "uri", str))
        else:
            entry = self.entries[kind].get(member(request.params, "name", str))
            arguments = member(request.params, "arguments", dict, {})
        if entry is None:
            raise not_found(request)
        result = entry.runner(request, arguments)
        if result is LATER or isinstance(result, dict) and type(result.get(needed)) is list:
            return result
        raise TypeError(f'the handler must return a dict with a list as "{needed}"')

    def find_resource(self, uri: str) -> tuple[Entry | None, JsonObject]:
        """The fixed resource, or the first template that matches and its variables."""
        if fixed := self.entries["resources"].get(uri):
            return fixed, {}
        for entry in list(self.entries["resourceTemplates"].values()):
            if entry.template and (variables := entry.template.match(uri)) is not None:
                return entry, variables
        return None, {}


def not_found(request: Request) -> MCPError:
    if request.method == "resources/read":
        return MCPError(LEGACY_NOT_FOUND, "Resource not found", {"uri": request.params["uri"]})
    kind = "tool" if request.method == "tools/call" else "prompt"
    return MCPError(INVALID_PARAMS, f"Unknown {kind}: {request.params['name'][:200]}")
