"""Finding a server's authorization server, without being steered where we should not go."""

from __future__ import annotations

import contextlib
import re
import urllib.parse
from collections.abc import Mapping
from typing import TYPE_CHECKING

from ...base.codes import LOGIN_FAILED
from ...core.jsonrpc import MCPError
from ...wire.codec import JsonObject, loads
from ..http.address import ZONE_LOOPBACK, WebAddress, address_zone
from ..http.connection import http_fetch

if TYPE_CHECKING:
    from ssl import SSLContext

_RESOURCE_METADATA_PATH = "/.well-known/oauth-protected-resource"
# Browsers read user names, escapes and backslashes in a host differently from Python.
_PLAIN_URL = r"(?ai)https?://[\w.:\[\]-]+([/?][!-~]*)?"


def oauth_error(message: str, *hidden: object) -> MCPError:
    """An error that is safe to print, whatever a server has put into it."""
    for secret in map(str, filter(None, hidden)):
        for form in (secret, urllib.parse.quote_plus(secret, errors="replace")):
            message = message.replace(form, "[hidden]")
    shown = "".join(char if char.isprintable() else "?" for char in message[:500])
    return MCPError(LOGIN_FAILED, f"OAuth: {shown}")


def listed_words(document: JsonObject, name: str) -> list[str]:
    value = document.get(name)
    if not isinstance(value, list):
        return []
    return [word for word in value if isinstance(word, str)]


def _plain_address(url: str) -> WebAddress:
    """An endpoint must be HTTPS, except on loopback."""
    with contextlib.suppress(MCPError):
        if re.fullmatch(_PLAIN_URL, url):
            address = WebAddress(url)
            if address.tls or address_zone(address.host) == ZONE_LOOPBACK:
                return address
    shown = re.sub(r"//[^/]*@", "//", url[:200].partition("?")[0])
    raise oauth_error(
        f"refused {shown}: an endpoint must be a plain https URL, or http on loopback"
    )


class AuthorizationServer:
    """What one MCP server says about its authorization, and a guarded way to reach that.

    The MCP server may point only to addresses that are at least as far away as its own.
    """

    _located = False  # A reply has shown the MCP server's zone.

    def __init__(
        self,
        url: str,
        hint: str | None,
        issuer: str | None,
        ssl_context: SSLContext | None,
    ) -> None:
        server = WebAddress(url)
        root = server.site
        path = server.path.rstrip("/")
        self._ssl_context = ssl_context
        self._home = _plain_address(root).origin
        self._zone = address_zone(server.host)
        self._chosen = issuer and _plain_address(issuer).origin  # The user's may be anywhere.

        well_known = root + _RESOURCE_METADATA_PATH
        if hint:
            if _plain_address(hint).origin != self._home:
                self.request(well_known + path)  # only to learn the server's zone
            described = self._first_document(hint)
            if not described:
                raise oauth_error(f"there is no resource metadata at {hint}")
        else:
            described = self._first_document(well_known + path, well_known)
        # Under 2025-03-26 there is no such document, and the server's origin is the issuer.
        about = described or {"resource": root + path, "authorization_servers": [root]}
        self.resource = str(about.get("resource"))
        self.scopes = listed_words(about, "scopes_supported")
        resource = _plain_address(self.resource)
        covers_us = f"{path}/".startswith(resource.path.rstrip("/") + "/")
        if resource.origin != self._home or not covers_us:
            raise oauth_error(
                f"the metadata of {server.label} is for another resource, {self.resource}"
            )

        offered = listed_words(about, "authorization_servers")
        if not offered or issuer and issuer not in offered:
            raise oauth_error(
                f"expected the issuer {issuer or 'to be named'}, but {server.label} names {offered}"
            )
        self.issuer = issuer = issuer or offered[0]
        metadata = self._issuer_metadata()
        if described and not metadata:
            raise oauth_error(f"{issuer} publishes no authorization server metadata")
        self.metadata = metadata or {  # the defaults of 2025-03-26
            "issuer": root,
            "authorization_endpoint": root + "/authorize",
            "token_endpoint": root + "/token",
            "registration_endpoint": root + "/register",
            "code_challenge_methods_supported": ["S256"],
        }
        claimed = self.metadata.get("issuer")
        if claimed != issuer:  # RFC 8414, 3.3
            raise oauth_error(f"the metadata of {issuer} is for another issuer, {claimed}")

    def _issuer_metadata(self) -> JsonObject:
        address = self._check(self.issuer)
        root = address.site
        path = address.path.rstrip("/")
        return self._first_document(
            f"{root}/.well-known/oauth-authorization-server{path}",
            f"{root}/.well-known/openid-configuration{path}",
            f"{root}{path}/.well-known/openid-configuration",
        )

    def _first_document(self, *places: str) -> JsonObject:
        for place in dict.fromkeys(places):
            status, document = self.request(place)
            if status >= 500 or status == 429:  # which says nothing about where the document is
                raise oauth_error(f"{place} answered HTTP {status}")
            if status == 200 and document:
                return document
        return {}

    def endpoint(self, name: str) -> str:
        url = self.metadata.get(name)
        if not url:
            raise oauth_error(f"{self.issuer} has no {name}")
        return self._check(str(url)).url

    def _check(self, url: str, number: str = "") -> WebAddress:
        """Refuse a URL for how it is written, or for the IP address that it leads to."""
        address = _plain_address(url)
        zone = address_zone(number or address.host)
        unlocated = address.origin == self._home and not self._located
        if zone < self._zone and not (unlocated or address.origin == self._chosen):
            raise oauth_error(
                f"refused {url}: the server may not point to a local or private address"
            )
        if zone != ZONE_LOOPBACK and not address.tls:
            raise oauth_error(f"refused {url}: it is http, and does not lead to loopback")
        return address

    def request(
        self,
        url: str,
        body: bytes = b"",
        headers: Mapping[str, str] = {},
        hops: int = 3,
    ) -> tuple[int, JsonObject]:
        """A GET, or with a body a POST: the status, and the JSON object or else an empty one."""
        zones = []

        def check_address(number: str) -> None:
            self._check(url, number)
            zones.append(address_zone(number))

        address = self._check(url)
        status, reply_headers, data = http_fetch(
            "POST" if body else "GET",
            url,
            {"Accept": "application/json", **headers},
            body,
            timeout=30,
            ssl_context=self._ssl_context,
            max_size=1_048_576,
            check_address=check_address,
        )
        if zones and not self._located and address.origin == self._home:
            # TLS has just shown that the server really is there. A DNS answer alone could lie.
            self._zone = max(zones)
            self._located = True
        with contextlib.suppress(ValueError):
            if hops and not body and 300 <= status < 400 and "location" in reply_headers:
                target = urllib.parse.urljoin(url, reply_headers["location"])
                return self.request(target, hops=hops - 1)
            document = loads(data)
            if isinstance(document, dict):
                return status, document
        return status, {}
