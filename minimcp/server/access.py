"""Who may use the HTTP endpoint: which sites, and which bearers of a token."""

from __future__ import annotations

import ipaddress
import time
import urllib.parse

from ..core.jsonrpc import MCPError
from ..wire.codec import encode
from ..wire.records import Record
from .exchange import Refusal
from .threads import log_exception

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

    from .engine import Engine
    from .exchange import Exchange

RESOURCE_METADATA = "/.well-known/oauth-protected-resource"
_LOCAL_NAMES = ("localhost", "127.0.0.1", "[::1]")
_EXPOSED = "Mcp-Session-Id, MCP-Protocol-Version, WWW-Authenticate"
_ALLOWED = "Authorization, Content-Type, Last-Event-ID, MCP-Protocol-Version, Mcp-Session-Id"


class AccessToken(Record):
    """What a token verifier returns for a good token."""

    token: str | None
    client_id: str | None
    subject: str | None  # the user
    scopes: list[str] | None
    expires_at: float | None  # seconds since the epoch
    resource: str | list[str] | None  # the audience
    claims: dict[str, Any] | None


class AuthSettings(Record):
    issuer_url: str
    resource_server_url: str  # this server's public URL, which tokens must name as audience
    required_scopes: list[str] | None
    scopes_supported: list[str] | None
    validate_token_resource: bool | None  # False if the verifier checks the audience itself


def _without_port(authority: str) -> str:
    name, colon, port = authority.rpartition(":")
    return name if colon and port.isascii() and port.isdigit() else authority


def _canonical_resource(url: Any) -> str:
    """Scheme and host have no case (basic/authorization, "Canonical Server URI")."""
    scheme, _, rest = str(url).partition("://")
    host, slash, path = rest.partition("/")
    return f"{scheme.lower()}://{host.lower()}{slash}{path}".rstrip("/")


def _patterns(names: Sequence[str]) -> list[str]:
    return [name.lower().rstrip("/") for name in ([names] if isinstance(names, str) else names)]


class Access:
    def __init__(
        self, engine: Engine, host: str, hosts: Sequence[str], origins: Sequence[str]
    ) -> None:
        self._engine = engine
        self.auth: AuthSettings | None = engine.server.auth
        self._hosts = {*_LOCAL_NAMES, *(name.removesuffix(":*") for name in _patterns(hosts))}
        self._hosts.add(f"[{host}]" if ":" in host else host.lower())
        self._any_address = host in ("0.0.0.0", "::", "")
        self._origins = set(_patterns(origins))
        if self.auth is not None:
            if not (self.auth.issuer_url and self.auth.resource_server_url):
                raise ValueError("AuthSettings needs issuer_url and resource_server_url")
            self._resource = urllib.parse.urlsplit(str(self.auth.resource_server_url))
            self._hosts.add(_without_port(self._resource.netloc.lower()))

    def check_site(self, exchange: Exchange) -> None:
        """Keep web pages out, DNS rebinding included (streamable-http, "Security & Endpoint")."""
        host, origin = exchange.headers.get("host", ""), exchange.headers.get("origin")
        if not self._host_allowed(host.lower()):
            raise Refusal(403, f"Host {host[:100]!r} is not in allowed_hosts")
        if origin is None:
            return
        site = _without_port(origin.lower())
        if not self._origins.isdisjoint(("*", origin.lower(), f"{site}:*")):
            exchange.extra += (
                ("Access-Control-Allow-Origin", origin),
                ("Access-Control-Expose-Headers", _EXPOSED),
                ("Vary", "Origin"),
            )
        elif site.partition("://")[2] not in _LOCAL_NAMES:
            raise Refusal(403, f"Origin {origin[:100]!r} is not in allowed_origins")

    def _host_allowed(self, host: str) -> bool:
        name = _without_port(host)
        if not self._hosts.isdisjoint(("*", host, name)):
            return True
        try:  # Only a name can be rebound, so a server on every address answers to each.
            return self._any_address and bool(ipaddress.ip_address(name.strip("[]")))
        except ValueError:
            return False

    def preflight(self, exchange: Exchange) -> None:
        """Without the Allow-Origin that check_site adds, a browser ignores all this."""
        asked = exchange.headers.get("access-control-request-headers")
        headers = (
            ("Access-Control-Allow-Methods", "GET, POST, DELETE"),
            ("Access-Control-Allow-Headers", asked or f"{_ALLOWED}, Mcp-Method, Mcp-Name"),
            ("Access-Control-Max-Age", "600"),
        )
        exchange.respond(204, b"", headers if exchange.extra else ())

    def metadata(self, auth: AuthSettings) -> bytes:
        """Where a client can get a token (RFC 9728)."""
        scopes = auth.scopes_supported or auth.required_scopes
        document = {
            "resource": str(auth.resource_server_url),
            "authorization_servers": [str(auth.issuer_url)],
            "bearer_methods_supported": ["header"],
        }
        return encode({**document, "scopes_supported": scopes} if scopes else document)

    def authenticate(self, exchange: Exchange, auth: AuthSettings) -> None:
        """basic/authorization, "Access Token Usage". The verifier may block."""
        scheme, _, bearer = exchange.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not bearer.strip():
            raise self._challenge(exchange, 401, None, "A bearer token is required")
        verifier = self._engine.server.token_verifier
        try:
            token = getattr(verifier, "verify_token", verifier)(bearer.strip())
            if hasattr(token, "__await__"):
                token = self._engine.runtime.wait_for(token, exchange.loop)
            if token and not isinstance(token, AccessToken):
                raise TypeError("a token verifier returns an AccessToken or None")
            flaw = self._flaw(token, auth)
        except MCPError:
            raise
        except BaseException as error:
            log_exception(error)
            raise Refusal(500, "The token could not be checked") from None
        if flaw:
            raise self._challenge(exchange, 401, "invalid_token", flaw)
        exchange.access_token = token
        # With no user named, only the token itself tells two users of one client apart.
        exchange.caller = [token.client_id, token.subject] if token.subject else [bearer.strip()]
        self.require_scopes(exchange, auth.required_scopes or ())

    def _flaw(self, token: Any, auth: AuthSettings) -> str | None:
        if not token:
            return "The token is not valid"
        if token.expires_at is not None and not token.expires_at > time.time():
            return "The token has expired"
        audience = token.resource if isinstance(token.resource, list) else [token.resource]
        ours = _canonical_resource(auth.resource_server_url) in map(_canonical_resource, audience)
        if not ours and auth.validate_token_resource is not False:
            return "The token was not issued for this server (AccessToken.resource)"
        return None

    def require_scopes(self, exchange: Exchange, scopes: Sequence[str]) -> None:
        if scopes and self.auth is None:
            raise Refusal(403, "This tool needs scopes, and the server has no token_verifier")
        held = exchange.access_token.scopes or () if scopes else ()
        if not set(scopes).issubset(held.split() if isinstance(held, str) else held):
            reason = "The token lacks a scope"
            raise self._challenge(exchange, 403, "insufficient_scope", reason, scopes)

    def _challenge(
        self, exchange: Exchange, status: int, error: str | None, reason: str, more: Any = ()
    ) -> Refusal:
        # Under a prefix, the well-known path at the root of the site is not ours to answer.
        base = f"{self._resource.scheme}://{self._resource.netloc}"
        path = urllib.parse.quote(exchange.prefix) + RESOURCE_METADATA
        path += "" if exchange.prefix else self._resource.path.rstrip("/")
        scopes = dict.fromkeys([*(self.auth and self.auth.required_scopes or ()), *more])
        fields = {"error": error, "error_description": error and reason}
        fields.update(scope=" ".join(scopes), resource_metadata=base + path)
        challenge = ", ".join(f'{name}="{value}"' for name, value in fields.items() if value)
        return Refusal(status, reason, (("WWW-Authenticate", f"Bearer {challenge}"),))
