"""Which revision a request speaks, and what each revision has (basic/versioning).

A legacy client settles its revision once, with `initialize`. A modern client states it on every
request, in `_meta`. So the era is picked for each request, and one peer may use both.
"""

from __future__ import annotations

from ..wire.codec import JsonObject
from .jsonrpc import INVALID_PARAMS, UNSUPPORTED_VERSION, MCPError, member

META_VERSION = "io.modelcontextprotocol/protocolVersion"
META_CAPABILITIES = "io.modelcontextprotocol/clientCapabilities"
META_CLIENT = "io.modelcontextprotocol/clientInfo"
META_SERVER = "io.modelcontextprotocol/serverInfo"
META_LOG_LEVEL = "io.modelcontextprotocol/logLevel"
META_SUBSCRIPTION = "io.modelcontextprotocol/subscriptionId"

LOG_LEVELS = ("debug", "info", "notice", "warning", "error", "critical", "alert", "emergency")
VERSIONS = ("2026-07-28", "2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")

# All that differs between revisions: the first that has a method, field or behaviour, and the
# last. "kind.field" is a field of that kind of object only. Every revision has what is not named.
SINCE = {
    "audio": "2025-03-26",
    "batch": "2025-03-26",
    "completions": "2025-03-26",
    "progress.message": "2025-03-26",
    "tools.annotations": "2025-03-26",
    "_meta": "2025-06-18",  # of a definition or a block; a result has always had it
    "elicitation/create": "2025-06-18",
    "outputSchema": "2025-06-18",
    "resource_link": "2025-06-18",
    "structuredContent": "2025-06-18",
    "title": "2025-06-18",
    "elicitation.mode": "2025-11-25",
    "icons": "2025-11-25",
    "multi-select": "2025-11-25",
    "server.description": "2025-11-25",
    "tool_use": "2025-11-25",
    "websiteUrl": "2025-11-25",
    "server/discover": "2026-07-28",
    "subscriptions/listen": "2026-07-28",
}
UNTIL = {
    "batch": "2025-03-26",
    "elicitationId": "2025-11-25",
    "initialize": "2025-11-25",
    "logging/setLevel": "2025-11-25",
    "ping": "2025-11-25",
    "resources/subscribe": "2025-11-25",
    "resources/unsubscribe": "2025-11-25",
}


class Revision:
    """One version of the protocol."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.features: dict[str, bool] = {}
        for feature in SINCE | UNTIL:
            self.features[feature] = SINCE.get(feature, name) <= name <= UNTIL.get(feature, name)
        self.has = self.features.__getitem__  # so a misspelt feature is a KeyError
        self.modern = not self.has("initialize")

    def trim(self, fields: JsonObject, kind: str = "") -> JsonObject:
        """The fields that are set and that this revision knows."""
        kept = {}
        for name, value in fields.items():
            known = self.features.get(name, True) and self.features.get(f"{kind}.{name}", True)
            if known and value is not None:
                kept[name] = value
        return kept


REVISIONS = {name: Revision(name) for name in VERSIONS}
NEWEST = REVISIONS["2026-07-28"]
NEWEST_LEGACY = REVISIONS["2025-11-25"]


def unsupported_version(name: str) -> MCPError:
    return MCPError(
        UNSUPPORTED_VERSION,
        "Unsupported protocol version",
        {"supported": VERSIONS, "requested": name},
    )


class Session:
    """What a legacy client said about itself. Modern requests neither read nor change it."""

    revision: Revision | None = None
    capabilities: JsonObject = {}
    client_info: JsonObject = {}

    def initialize(self, params: JsonObject) -> Revision:
        """Agree to the client's revision, or offer our newest (2025-11-25, basic/lifecycle)."""
        wanted = REVISIONS.get(member(params, "protocolVersion", str), NEWEST_LEGACY)
        self.capabilities = member(params, "capabilities", dict, {})
        self.client_info = member(params, "clientInfo", dict, {})
        self.revision = NEWEST_LEGACY if wanted.modern else wanted
        return self.revision

    def revision_for(self, method: str, meta: JsonObject) -> Revision:
        """The revision of one request (basic/index, "Per-request protocol fields")."""
        if META_VERSION in meta or META_CAPABILITIES in meta:
            name = member(meta, META_VERSION, str)
            if name not in REVISIONS:
                raise unsupported_version(name)
            if REVISIONS[name].modern:
                member(meta, META_CAPABILITIES, dict)
                if meta.get(META_LOG_LEVEL, "info") not in LOG_LEVELS:
                    raise MCPError(INVALID_PARAMS, f"The log level must be one of {LOG_LEVELS}")
                return REVISIONS[name]
        # Until it has initialized, a legacy client may send nothing else.
        if self.revision is None and method not in ("initialize", "ping"):
            raise MCPError(INVALID_PARAMS, f"Initialize first, or put {META_VERSION} in _meta")
        return self.revision or NEWEST_LEGACY
