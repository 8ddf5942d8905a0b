"""Which revision a request speaks, and what each revision has (basic/versioning).

A legacy client settles its revision once, with `initialize`. A modern client states it on every
request, in `_meta`. So the era is picked for each request, and one peer may use both.
"""

from __future__ import annotations

from .jsonrpc import INVALID_PARAMS, UNSUPPORTED_VERSION, MCPError, member

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

META_VERSION = "io.modelcontextprotocol/protocolVersion"
META_CAPABILITIES = "io.modelcontextprotocol/clientCapabilities"
META_CLIENT = "io.modelcontextprotocol/clientInfo"
META_SERVER = "io.modelcontextprotocol/serverInfo"
META_LOG_LEVEL = "io.modelcontextprotocol/logLevel"
META_SUBSCRIPTION = "io.modelcontextprotocol/subscriptionId"

LOG_LEVELS = ("debug", "info", "notice", "warning", "error", "critical", "alert", "emergency")

# All that differs between revisions. Each adds (+) or drops (-) methods, fields and behaviours;
# "kind.field" is a field of that kind of object only. What is not named, every revision has.
CHANGES = {
    "2024-11-05": "",
    "2025-03-26": "+batch +audio +completions +tools.annotations +progress.message",
    "2025-06-18": "-batch +title +_meta +outputSchema +structuredContent +resource_link"
    " +elicitation/create",
    "2025-11-25": "+icons +websiteUrl +server.description +elicitation.mode +multi-select"
    " +tool_use",
    "2026-07-28": "+modern +server/discover +subscriptions/listen +ttlMs +cacheScope -initialize"
    " -ping -logging/setLevel -resources/subscribe -resources/unsubscribe -elicitationId",
}


class Revision:
    """One version of the protocol. `lacks` names what other revisions have and it has not."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.lacks: set[str] = set()
        for version, changes in CHANGES.items():
            sign = "-" if version <= name else "+"  # dropped by now, or added later
            self.lacks.update(change[1:] for change in changes.split() if change[0] == sign)
        self.modern = "modern" not in self.lacks

    def trim(self, fields: dict[str, Any], kind: str = "") -> dict[str, Any]:
        """The fields that are set and that this revision knows."""
        return {
            name: value
            for name, value in fields.items()
            if value is not None
            and self.lacks.isdisjoint((name, f"{kind}.{name}"))
            or value is not None
            and (kind, name) == ("result", "_meta")
        }


REVISIONS = {name: Revision(name) for name in reversed(CHANGES)}  # newest first
NEWEST = next(iter(REVISIONS.values()))
NEWEST_LEGACY = next(revision for revision in REVISIONS.values() if not revision.modern)


class Session:
    """What a legacy client said about itself. Modern requests neither read nor change it."""

    revision: Revision | None = None
    capabilities: dict[str, Any] = {}
    client_info: dict[str, Any] = {}

    def initialize(self, params: dict[str, Any]) -> Revision:
        """Agree to the client's revision, or offer our newest (2025-11-25, basic/lifecycle)."""
        wanted = REVISIONS.get(member(params, "protocolVersion", str), NEWEST_LEGACY)
        self.capabilities = member(params, "capabilities", dict, {})
        self.client_info = member(params, "clientInfo", dict, {})
        self.revision = NEWEST_LEGACY if wanted.modern else wanted
        return self.revision

    def revision_for(self, method: str, meta: dict[str, Any]) -> Revision:
        """The revision of one request (basic/index, "Per-request protocol fields")."""
        if META_VERSION in meta or META_CAPABILITIES in meta:
            revision = revision_named(member(meta, META_VERSION, str))
            if revision.modern:
                member(meta, META_CAPABILITIES, dict)
                if meta.get(META_LOG_LEVEL, "info") not in LOG_LEVELS:
                    raise MCPError(INVALID_PARAMS, f"The log level must be one of {LOG_LEVELS}")
                return revision
        # Until it has initialized, a legacy client may send nothing else.
        if self.revision is None and method not in ("initialize", "ping"):
            raise MCPError(INVALID_PARAMS, f"Initialize first, or put {META_VERSION} in _meta")
        return self.revision or NEWEST_LEGACY


def revision_named(name: str) -> Revision:
    if name not in REVISIONS:
        data = {"supported": list(REVISIONS), "requested": name}
        raise MCPError(UNSUPPORTED_VERSION, "Unsupported protocol version", data)
    return REVISIONS[name]
