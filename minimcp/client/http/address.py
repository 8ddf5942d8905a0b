"""Where a request goes: URLs, how far away a host is, proxies, and the headers for a URL."""

from __future__ import annotations

import base64
import ipaddress
import socket
import urllib.parse
from collections.abc import Mapping

from ...base.codes import BAD_USAGE
from ...core.jsonrpc import MCPError
from ...version import __version__
from ...wire.http1 import is_header_value, is_token
from ..values import check_unicode, sendable

_DEFAULT_PORTS = {"http": 80, "https": 443}

# How far away an address is.
ZONE_LOOPBACK = 0
ZONE_PRIVATE = 1
ZONE_PUBLIC = 2


def address_zone(host: str) -> int:
    """The zone of an address, in any spelling. A name is public until it is resolved."""
    if f".{host}".rstrip(".").endswith(".localhost"):
        return ZONE_LOOPBACK
    try:
        address = ipaddress.ip_address(host if ":" in host else socket.inet_aton(host))
    except (ValueError, OSError):
        return ZONE_PUBLIC
    # An IPv6 address may only be a wrapping for an IPv4 one.
    if address in ipaddress.ip_network("64:ff9b::/96"):
        address = ipaddress.ip_address(address.packed[12:])
    elif address.version == 6:
        address = address.ipv4_mapped or address.sixtofour or address
    if address.is_loopback or address.is_unspecified:
        return ZONE_LOOPBACK
    return ZONE_PUBLIC if address.is_global else ZONE_PRIVATE


def basic_credentials(pair: bytes) -> str:
    return "Basic " + base64.b64encode(pair).decode()


class WebAddress:
    """A URL, taken apart once. `label` leaves out the parts that may hold a secret."""

    basic = ""  # the Authorization header for its user name and password

    def __init__(self, url: str, base: str = "") -> None:
        try:
            check_unicode(url)
            self.url = urllib.parse.urljoin(base, url.strip())
            parts = urllib.parse.urlsplit(self.url)
            host = parts.hostname or ""
            if not host.isascii():
                host = host.encode("idna").decode()
            if parts.scheme not in _DEFAULT_PORTS:
                raise ValueError("it must start with http:// or https://")
            if not is_token(host.replace(":", "")):
                raise ValueError("it has no legal host")
            self.port = parts.port or _DEFAULT_PORTS[parts.scheme]
        except ValueError as error:
            raise MCPError(BAD_USAGE, f"Cannot use the URL: {error}") from None
        self.tls = parts.scheme == "https"
        self.host = host
        if ":" in host:
            host = f"[{host}]"
        self.place = f"{host}:{self.port}"
        self.origin = (self.tls, self.place)
        self.authority = self.place if parts.port else host
        self.site = f"{parts.scheme}://{self.authority}"
        target = parts.path or "/"
        if parts.query:
            target += f"?{parts.query}"
        self.target = urllib.parse.quote(target, "%/:=&?~+!$,;'@()*[]")
        self.path = self.target.partition("?")[0]
        self.label = self.site + self.path
        if parts.username is not None:
            pair = f"{parts.username}:{parts.password or ''}"
            self.basic = basic_credentials(urllib.parse.unquote_to_bytes(pair))

    def proxy(self) -> WebAddress | None:
        if address_zone(self.host) == ZONE_LOOPBACK:
            return None
        import urllib.request

        url = urllib.request.getproxies().get("https" if self.tls else "http")
        if not url or urllib.request.proxy_bypass(self.place):
            return None
        if "://" not in url:
            url = f"http://{url}"
        if not url.lower().startswith("http://"):
            raise MCPError(BAD_USAGE, "The URL of a proxy must start with http://")
        return WebAddress(url)

    def headers(self, given: Mapping[str, str]) -> dict[str, str]:
        """The user's headers over ours. Those that frame the message are ours alone."""
        merged = {"User-Agent": f"minimcp/{__version__}"}
        if self.basic:
            merged["Authorization"] = self.basic
        for name, value in given.items():
            merged[name.title()] = value
        for name in ("Host", "Content-Length", "Transfer-Encoding", "Accept-Encoding"):
            merged.pop(name, None)
        return merged


def header_lines(headers: Mapping[str, str | None]) -> str:
    """The lines for these headers. One whose value is None is left out."""
    lines = ""
    for name, value in headers.items():
        if value is None:
            continue
        if not (is_token(name) and isinstance(value, str) and is_header_value(value)):
            raise MCPError(BAD_USAGE, f"The header {name!r} has an illegal name or value")
        lines += f"{name}: {sendable(value)}\r\n"
    return lines
