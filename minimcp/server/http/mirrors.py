"""A proxy that reads the headers must see what is in the body ("Server Validation")."""

from __future__ import annotations

from collections.abc import Mapping

from ...core.jsonrpc import HEADER_MISMATCH, INVALID_PARAMS, MCPError
from ...core.lifecycle import META_VERSION, REVISIONS, unsupported_version
from ...wire.codec import JsonObject
from ...wire.headers import NAMED_BY, header_matches

LEGACY_VERSIONS = [None, *(name for name, revision in REVISIONS.items() if not revision.modern)]


def header_mismatch(header: str) -> MCPError:
    return MCPError(HEADER_MISMATCH, f"The {header} header is missing or differs from the body")


def stated_version(message: JsonObject) -> object:
    params = message.get("params")
    meta = params.get("_meta") if type(params) is dict else None
    return meta.get(META_VERSION) if type(meta) is dict else None


def check_mirrors(headers: Mapping[str, str], message: JsonObject, stated: object) -> None:
    """Raises MCPError. `stated` is the version in the body."""
    version = headers.get("mcp-protocol-version")
    if version in LEGACY_VERSIONS and stated is None:
        return
    # A legacy client need not send the header.
    if stated not in (None, version) and (version is not None or stated not in LEGACY_VERSIONS):
        raise header_mismatch("MCP-Protocol-Version")
    if version in LEGACY_VERSIONS:
        return
    if version not in REVISIONS:
        raise unsupported_version(str(version))
    method = message.get("method")
    if method is None or "id" not in message:
        return
    if stated is None:
        raise MCPError(INVALID_PARAMS, f"params._meta lacks {META_VERSION}")
    if headers.get("mcp-method") != method:
        raise header_mismatch("Mcp-Method")
    if method in NAMED_BY:
        name = message["params"].get(NAMED_BY[method])
        if not header_matches(headers.get("mcp-name"), name):
            raise header_mismatch("Mcp-Name")
