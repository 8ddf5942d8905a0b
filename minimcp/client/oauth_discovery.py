"""Finding a server's authorization server, without being steered where we should not go."""

from __future__ import annotations

import contextlib
import ipaddress
import re
import socket
import urllib.parse

from ..base.codes import LOGIN_FAILED
from ..core.jsonrpc import MCPError
from ..wire.codec import loads
from .fetch import WebAddress, http_fetch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# How far away an address is. A server may point only to addresses at least as far as its own.
_ZONE_LOOPBACK, _ZONE_PRIVATE, _ZONE_PUBLIC = range(3)
_RESOURCE_METADATA_PATH = "/.well-known/oauth-protected-resource"


def oauth_error(message: str, *hidden: Any) -> MCPError:
    """An error that is safe to print, whatever a server has put into it."""
    for secret in map(str, filter(None, hidden)):
        for form in (secret, urllib.parse.quote_plus(secret, errors="replace")):
            message = message.replace(form, "[hidden]")
    shown = "".join(char if char.isprintable() else "?" for char in message[:500])
    return MCPError(LOGIN_FAILED, f"OAuth: {shown}")


def bearer_challenge(header: str) -> dict[str, str]:
    """The parameters of the Bearer challenge in a WWW-Authenticate header (RFC 9110, 11.6.1)."""
    found, scheme = {}, ""
    pattern = r'([^\s,="]+)(\s*=\s*(?:"((?:[^"\\]|\\.)*)"?|([^\s,]*)))?'
    for name, assignment, quoted, bare in re.findall(pattern, header):
        if not assignment:
            scheme = name.lower()
        elif scheme == "bearer":
            found[name.lower()] = bare or re.sub(r"\\(.)", r"\1", quoted)
    return found


def listed_words(document: dict[str, Any], name: str) -> list[str]:
    value = document.get(name)
    return [word for word in value if isinstance(word, str)] if isinstance(value, list) else []


def _address_zone(host: str) -> int:
    """The zone of an address, in any spelling. A name is public until it is resolved."""
    if f".{host}".rstrip(".").endswith(".localhost"):
        return _ZONE_LOOPBACK
    try:
        address: Any = ipaddress.ip_address(host if ":" in host else socket.inet_aton(host))
    except (ValueError, OSError):
        return _ZONE_PUBLIC
    if address.version == 6:  # it may only be a wrapping for an IPv4 address
        nat64 = address in ipaddress.ip_network("64:ff9b::/96")
        address = (
            ipaddress.ip_address(address.packed[12:])
            if nat64
            else address.ipv4_mapped or address.sixtofour or address
        )
    if address.is_loopback or address.is_unspecified:
        return _ZONE_LOOPBACK
    return _ZONE_PUBLIC if address.is_global else _ZONE_PRIVATE


def _checked_origin(url: Any) -> tuple[str, str, int]:
    """The scheme, host and port of an endpoint, which must be HTTPS except on loopback."""
    with contextlib.suppress(ValueError):
        # Browsers read user names, escapes and backslashes in a host differently from Python.
        if isinstance(url, str) and re.fullmatch(r"(?ai)https?://[\w.:\[\]-]+([/?][!-~]*)?", url):
            parts = urllib.parse.urlsplit(url)
            host, secure = parts.hostname or "", parts.scheme == "https"
            if secure or _address_zone(host) == _ZONE_LOOPBACK:
                return parts.scheme, host, parts.port or (443 if secure else 80)
    shown = re.sub(r"//[^/]*@", "//", str(url)[:200].partition("?")[0])
    raise oauth_error(
        f"refused {shown}: an endpoint must be a plain https URL, or http on loopback"
    )


class AuthorizationServer:
    """What one MCP server says about its authorization, and a guarded way to reach that."""

    def __init__(self, url: str, hint: str | None, issuer: str | None, ssl_context: Any) -> None:
        server = WebAddress(url)
        root, path = server.site, server.path.partition("?")[0].rstrip("/")
        self.ssl_context = ssl_context
        self.home = _checked_origin(root)
        self.zone = _address_zone(self.home[1])
        self.located = False  # whether a reply has shown the server's zone
        self.chosen = issuer and _checked_origin(issuer)  # the user named it: it may be anywhere

        places = [root + _RESOURCE_METADATA_PATH + path, root + _RESOURCE_METADATA_PATH]
        if hint and _checked_origin(hint) != self.home:
            self.request("GET", places[0])  # only to learn the server's zone
        described = self.first_document([hint] if hint else places)
        if hint and not described:
            raise oauth_error(f"there is no resource metadata at {hint}")
        # Under 2025-03-26 there is no such document, and the server's origin is the issuer.
        about = described or {"resource": root + path, "authorization_servers": [root]}
        self.resource = str(about.get("resource"))
        self.scopes = listed_words(about, "scopes_supported")
        if _checked_origin(self.resource) != self.home or not f"{path}/".startswith(
            urllib.parse.urlsplit(self.resource).path.rstrip("/") + "/"
        ):
            raise oauth_error(
                f"the metadata of {root}{path} is for another resource, {self.resource}"
            )

        offered = listed_words(about, "authorization_servers")
        if not offered or issuer and issuer not in offered:
            raise oauth_error(
                f"expected the issuer {issuer or 'to be named'}, but {root}{path} names {offered}"
            )
        self.issuer = issuer or offered[0]
        self.metadata = self.issuer_metadata()
        if not self.metadata and described:
            raise oauth_error(f"{self.issuer} publishes no authorization server metadata")
        self.metadata = self.metadata or {  # the defaults of 2025-03-26
            "issuer": root,
            "authorization_endpoint": f"{root}/authorize",
            "token_endpoint": f"{root}/token",
            "registration_endpoint": f"{root}/register",
            "code_challenge_methods_supported": ["S256"],
        }
        if (claimed := self.metadata.get("issuer")) != self.issuer:  # RFC 8414, 3.3
            raise oauth_error(f"the metadata of {self.issuer} is for another issuer, {claimed}")

    def issuer_metadata(self) -> dict[str, Any]:
        self.check(self.issuer)
        parts = urllib.parse.urlsplit(self.issuer)
        root, path = f"{parts.scheme}://{parts.netloc}", parts.path.rstrip("/")
        return self.first_document(
            [
                f"{root}/.well-known/oauth-authorization-server{path}",
                f"{root}/.well-known/openid-configuration{path}",
                f"{root}{path}/.well-known/openid-configuration",
            ]
        )

    def first_document(self, places: list[str]) -> dict[str, Any]:
        for place in dict.fromkeys(places):
            status, document = self.request("GET", place)
            if status >= 500 or status == 429:  # which says nothing about where the document is
                raise oauth_error(f"{place} answered HTTP {status}")
            if status == 200 and document:
                return document
        return {}

    def endpoint(self, name: str) -> str:
        if not self.metadata.get(name):
            raise oauth_error(f"{self.issuer} has no {name}")
        self.check(self.metadata[name])
        return str(self.metadata[name])

    def check(self, url: str, address: str | None = None) -> None:
        """Refuse a URL for how it is written, or for the address that it leads to."""
        origin = _checked_origin(url)
        zone = _address_zone(address or origin[1])
        exempt = origin == self.chosen or origin == self.home and not self.located
        if zone < self.zone and not exempt:
            raise oauth_error(
                f"refused {url}: the server may not point to a local or private address"
            )
        if origin[0] == "http" and (zone != _ZONE_LOOPBACK or WebAddress(url).proxy()):
            raise oauth_error(f"refused {url}: it is http, and does not lead to loopback")

    def request(
        self, method: str, url: str, headers: Any = None, body: bytes | None = None, hops: int = 3
    ) -> tuple[int, dict[str, Any]]:
        """Give the status and the JSON object, which is empty if the body is anything else."""
        addresses = []

        def check_address(address: str) -> None:
            self.check(url, address)
            addresses.append(address)

        self.check(url)
        status, reply_headers, data = http_fetch(
            method,
            url,
            {"Accept": "application/json", **(headers or {})},
            body,
            timeout=30,
            ssl_context=self.ssl_context,
            max_size=1024 * 1024,
            check_address=check_address,
        )
        if addresses and not self.located and _checked_origin(url) == self.home:
            # TLS has just shown that the server really is there. A DNS answer alone could lie.
            self.zone, self.located = max(map(_address_zone, addresses)), True
        if method == "GET" and status // 100 == 3 and "location" in reply_headers and hops:
            with contextlib.suppress(ValueError):
                target = urllib.parse.urljoin(url, reply_headers["location"])
                return self.request(method, target, hops=hops - 1)
        try:
            document = loads(data)
        except ValueError:
            document = None
        return status, document if isinstance(document, dict) else {}
