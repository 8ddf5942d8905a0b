"""Who may use the HTTP endpoint: which sites, and which bearers of a token."""

from __future__ import annotations

import contextvars
import functools
import ipaddress
import time
import urllib.parse
from collections.abc import Sequence
from typing import Any, Callable

from ...wire.codec import encode
from ..running.work import Step
from ..tokens import AccessToken, AuthSettings
from .exchange import Exchange
from .response import Refusal

RESOURCE_METADATA = "/.well-known/oauth-protected-resource"
_LOCAL_NAMES = ("localhost", "127.0.0.1", "[::1]")
_EXPOSED = "Mcp-Session-Id, MCP-Protocol-Version, WWW-Authenticate"
_ALLOWED = "Authorization, Content-Type, Last-Event-ID, MCP-Protocol-Version, Mcp-Session-Id"


def _without_port(authority: str) -> str:
    name, colon, port = authority.rpartition(":")
    return name if colon and port.isascii() and port.isdigit() else authority


def _canonical_resource(url: object) -> str:
    """Scheme and host have no case (basic/authorization, "Canonical Server URI")."""
    scheme, _, rest = str(url).partition("://")
    host, slash, path = rest.partition("/")
    return f"{scheme.lower()}://{host.lower()}{slash}{path}".rstrip("/")


def _patterns(names: Sequence[str]) -> set[str]:
    if isinstance(names, str):
        names = [names]
    return {name.lower().rstrip("/") for name in names}


class Access(Step[Exchange]):
    """As a step, it is the user's token verifier, which may block."""

    def __init__(
        self,
        verifier: Any,
        auth: AuthSettings | None,
        host: str,
        hosts: Sequence[str],
        origins: Sequence[str],
    ) -> None:
        self.auth = AuthSettings() if auth is None else auth  # empty if no token is needed
        self._verify = getattr(verifier, "verify_token", verifier)
        self._hosts = {name.removesuffix(":*") for name in _patterns(hosts)}
        self._hosts.update(_LOCAL_NAMES)
        self._hosts.add(f"[{host}]" if ":" in host else host.lower())
        self._any_address = host in ("0.0.0.0", "::", "")
        self._origins = _patterns(origins)
        if auth is not None:
            if not (auth.issuer_url and auth.resource_server_url):
                raise ValueError("AuthSettings needs issuer_url and resource_server_url")
            self._resource = urllib.parse.urlsplit(str(auth.resource_server_url))
            self._hosts.add(_without_port(self._resource.netloc.lower()))

    def check_site(self, exchange: Exchange) -> None:
        """Keep web pages out, DNS rebinding included (streamable-http, "Security & Endpoint")."""
        host = exchange.headers.get("host", "")
        origin = exchange.headers.get("origin")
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

    def send_metadata(self, exchange: Exchange) -> None:
        """Where a client can get a token (RFC 9728)."""
        document = {
            "resource": str(self.auth.resource_server_url),
            "authorization_servers": [str(self.auth.issuer_url)],
            "bearer_methods_supported": ["header"],
        }
        if scopes := self.auth.scopes_supported or self.auth.required_scopes:
            document["scopes_supported"] = scopes
        exchange.respond(200, encode(document))

    def authenticate(self, route: Callable[[Exchange], object], exchange: Exchange) -> None:
        """Take the route if the token is good (basic/authorization, "Access Token Usage")."""
        scheme, _, bearer = exchange.headers.get("authorization", "").partition(" ")
        bearer = bearer.strip()
        if scheme.lower() != "bearer" or not bearer:
            raise self._challenge(exchange, 401, None, "A bearer token is required")
        exchange.route = route
        # With no user named, only the token itself tells two users of one client apart.
        exchange.caller = [bearer]
        exchange.scheduler.submit(self, exchange, functools.partial(self._verify, bearer))

    def succeeded(self, work: Exchange, value: Any) -> None:
        if flaw := self._flaw(value):
            raise self._challenge(work, 401, "invalid_token", flaw)
        work.access_token = value
        if value.subject:
            work.caller = [value.client_id, value.subject]
        self.require_scopes(work, self.auth.required_scopes or ())
        work.variables = contextvars.copy_context()  # with what the verifier has set
        if not work.ended:
            work.route(work)

    def _flaw(self, token: Any) -> str | None:
        if not token:
            return "The token is not valid"
        if not isinstance(token, AccessToken):
            raise TypeError("a token verifier returns an AccessToken or None")
        if token.expires_at is not None and not token.expires_at > time.time():
            return "The token has expired"
        if self.auth.validate_token_resource is False:
            return None
        audience = token.resource if isinstance(token.resource, list) else [token.resource]
        ours = _canonical_resource(self.auth.resource_server_url)
        if ours not in map(_canonical_resource, audience):
            return "The token was not issued for this server (AccessToken.resource)"
        return None

    def require_scopes(self, exchange: Exchange, scopes: Sequence[str]) -> None:
        if not scopes:
            return
        if exchange.access_token is None:
            raise Refusal(403, "This tool needs scopes, and the server has no token_verifier")
        held: Sequence[str] = exchange.access_token.scopes or ()
        if isinstance(held, str):
            held = held.split()
        if not set(scopes).issubset(held):
            reason = "The token lacks a scope"
            raise self._challenge(exchange, 403, "insufficient_scope", reason, scopes)

    def _challenge(
        self,
        exchange: Exchange,
        status: int,
        error: str | None,
        reason: str,
        more_scopes: Sequence[str] = (),
    ) -> Refusal:
        # Under a prefix, the well-known path at the root of the site is not ours to answer.
        if exchange.prefix:
            path = urllib.parse.quote(exchange.prefix) + RESOURCE_METADATA
        else:
            path = RESOURCE_METADATA + self._resource.path.rstrip("/")
        scopes = [*(self.auth.required_scopes or ()), *more_scopes]
        fields = {
            "error": error,
            "error_description": error and reason,
            "scope": " ".join(dict.fromkeys(scopes)),
            "resource_metadata": f"{self._resource.scheme}://{self._resource.netloc}{path}",
        }
        challenge = ", ".join(f'{name}="{value}"' for name, value in fields.items() if value)
        return Refusal(status, reason, (("WWW-Authenticate", f"Bearer {challenge}"),))
