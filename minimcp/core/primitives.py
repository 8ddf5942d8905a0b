"""Tools, resources and prompts (server/tools, server/resources, server/prompts)."""

from __future__ import annotations

from .jsonrpc import INVALID_PARAMS, LEGACY_NOT_FOUND, MCPError, member

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# How long a result may be cached, and by whom (server/utilities/caching).
NO_CACHING = {"ttlMs": 0, "cacheScope": "private"}
# The kind of entry that each method is about.
ENTRY_KINDS = {
    "tools/list": "tools",
    "tools/call": "tools",
    "prompts/list": "prompts",
    "prompts/get": "prompts",
    "resources/list": "resources",
    "resources/templates/list": "resourceTemplates",
}


class Catalog:
    """All that a server offers, and the methods that list and use it.

    An entry is a definition in wire form and a handler. The handler gets the request and its
    arguments, and returns the result, or None if it will reply later.
    """

    page_size = 1000

    def __init__(self) -> None:
        kinds = ENTRY_KINDS.values()
        self.entries: dict[str, dict[str, tuple[dict[str, Any], Any]]] = {k: {} for k in kinds}
        self.templates: dict[str, tuple[UriTemplate, Any]] = {}

    def add(self, kind: str, definition: dict[str, Any], handler: Any) -> None:
        key = definition.get("uri") or definition.get("uriTemplate") or definition["name"]
        if key in self.entries[kind]:
            raise ValueError(f"{key!r} is already among the {kind}")
        if kind == "resourceTemplates":
            self.templates[key] = UriTemplate(key), handler
        self.entries[kind][key] = definition, handler

    def list_page(self, request: Any, entries: list[Any] | None = None) -> Any:
        """One page of the entries. A cursor is an offset (server/utilities/pagination)."""
        kind = ENTRY_KINDS[request.method]
        entries = list(self.entries[kind].values()) if entries is None else entries
        cursor = member(request.params, "cursor", str, "0")
        if cursor not in map(str, range(0, len(entries) + 1, self.page_size)):
            raise MCPError(INVALID_PARAMS, "Invalid cursor: list again from the start")
        start, end, trim = int(cursor), int(cursor) + self.page_size, request.revision.trim
        page = [trim(definition, kind) for definition, _ in entries[start:end]]
        next_cursor = str(end) if end < len(entries) else None
        return trim({kind: page, "nextCursor": next_cursor, **NO_CACHING})

    def call(self, request: Any) -> Any:
        """Call a tool, or get a prompt."""
        entry = self.entries[ENTRY_KINDS[request.method]].get(member(request.params, "name", str))
        if entry is None:
            raise not_found(request)
        return entry[1](request, member(request.params, "arguments", dict, {}))

    def find_resource(self, uri: str) -> tuple[Any, dict[str, str]]:
        """The handler of the fixed resource, or of the first template that matches."""
        if entry := self.entries["resources"].get(uri):
            return entry[1], {}
        for template, handler in list(self.templates.values()):
            variables = template.match(uri) if uri.startswith(template.literals[0]) else None
            if variables is not None:
                return handler, variables
        return None, {}

    def read(self, request: Any) -> Any:
        handler, variables = self.find_resource(member(request.params, "uri", str))
        if handler is None:
            raise not_found(request)
        return handler(request, variables)


def not_found(request: Any) -> MCPError:
    if request.method != "resources/read":
        kind = ENTRY_KINDS[request.method].removesuffix("s")
        return MCPError(INVALID_PARAMS, f"Unknown {kind}: {request.params['name'][:200]}")
    return MCPError(LEGACY_NOT_FOUND, "Resource not found", {"uri": request.params["uri"]})


class UriTemplate:
    """Matches URIs against a template (RFC 6570), in time linear in their length.

    `{name}` stays within one path segment, one `{+name}` may span segments, and a final `{?a,b}`
    is a query whose parameters are all optional.
    """

    def __init__(self, template: str) -> None:
        path, _, query = template.partition("{?")
        self.optional = query.removesuffix("}").split(",") if query else []
        pieces = path.replace("}", "{").split("{")
        self.literals, names = pieces[::2], pieces[1::2]
        self.wide = [name[1:] for name in names if name.startswith("+")]
        self.names = [name.removeprefix("+") for name in names]
        every = self.names + self.optional
        named = all(map(str.isidentifier, every)) and len(set(every)) == len(every)
        braces = "".join(char for char in template if char in "{}")
        paired = braces == "{}" * (len(names) + bool(query))
        if not (named and paired and all(self.literals[1:-1]) and len(self.wide) < 2):
            raise ValueError(f"{template}: use {{a}}, one {{+a}} or {{?a,b}}, with text between")

    def match(self, uri: str) -> dict[str, str] | None:
        """The decoded value of each variable, or None."""
        path, _, query = uri.partition("?") if self.optional else (uri, "", "")
        first, last = self.literals[0], self.literals[-1]
        if not (path.startswith(first) and path.endswith(last) and (self.names or path == first)):
            return None
        # Cut values off both ends, up to the wide one or the first, which takes what is left.
        rest = path[len(first) : len(path) - len(last)]
        middle = self.names.index(self.wide[0]) if self.wide else 0
        values = {}
        for index in range(middle):
            values[self.names[index]], _, rest = rest.partition(self.literals[index + 1])
        for index in range(len(self.names) - 1, middle, -1):
            rest, _, values[self.names[index]] = rest.rpartition(self.literals[index])
        if self.names:
            values[self.names[middle]] = rest
        if any(not value or "/" in value and key not in self.wide for key, value in values.items()):
            return None
        pairs = (pair.partition("=") for pair in query.split("&"))
        values.update((name, value) for name, _, value in pairs if name in self.optional)
        if "%" not in uri:
            return values
        import urllib.parse

        return {name: urllib.parse.unquote(value) for name, value in values.items()}
