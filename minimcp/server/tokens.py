"""What users give a server, and get from it, to check bearer tokens (basic/authorization)."""

from __future__ import annotations

from ..wire.codec import JsonObject
from ..wire.records import Record


class AccessToken(Record):
    """What a token verifier returns for a good token."""

    token: str | None
    client_id: str | None
    subject: str | None  # the user
    scopes: list[str] | None
    expires_at: float | None  # seconds since the epoch
    resource: str | list[str] | None  # the audience
    claims: JsonObject | None


class AuthSettings(Record):
    issuer_url: str
    resource_server_url: str  # this server's public URL, which tokens must name as audience
    required_scopes: list[str] | None
    scopes_supported: list[str] | None
    validate_token_resource: bool | None  # False if the verifier checks the audience itself
