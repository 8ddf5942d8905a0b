"""The two requests that a login posts: registering the client, and asking for tokens."""

from __future__ import annotations

import re
import urllib.parse

from ...wire.codec import JsonObject, encode
from ..http.address import basic_credentials
from .discovery import AuthorizationServer, listed_words, oauth_error

_CLIENT_AUTH_METHODS = ("none", "client_secret_basic", "client_secret_post")


def form_text(fields: JsonObject) -> str:
    present = {name: value for name, value in fields.items() if value}
    return urllib.parse.urlencode(present, errors="replace")


def refusal_text(reply: JsonObject, *first: str) -> str:
    parts = [*first, reply.get("error"), reply.get("error_description")]
    return ", ".join(map(str, filter(None, parts)))


def client_auth_methods(server: AuthorizationServer) -> list[str]:
    """Those that both sides have, the simplest first."""
    offered = listed_words(server.metadata, "token_endpoint_auth_methods_supported")
    return [method for method in _CLIENT_AUTH_METHODS if method in offered]


def register_client(
    server: AuthorizationServer,
    name: str,
    redirect_uri: str,
    scope: str,
) -> JsonObject:
    """Dynamic registration (RFC 7591). Gives the client's id, secret and method."""
    if not server.metadata.get("registration_endpoint"):
        raise oauth_error(f"{server.issuer} does not register clients: give a client_id")
    methods = client_auth_methods(server)
    preferred = methods[0] if methods else None
    parts = urllib.parse.urlsplit(redirect_uri)
    web = parts.scheme == "https" and parts.hostname not in ("localhost", "127.0.0.1")
    request = {
        "client_name": name,
        "application_type": "web" if web else "native",
        "redirect_uris": [redirect_uri],
        "grant_types": ["authorization_code", "refresh_token"],
        "response_types": ["code"],
        "token_endpoint_auth_method": preferred or "none",
    }
    if scope:
        request["scope"] = scope
    endpoint = server.endpoint("registration_endpoint")
    status, reply = server.request(endpoint, encode(request), {"Content-Type": "application/json"})
    id = reply.get("client_id")
    if status >= 300 or not isinstance(id, str):
        cause = refusal_text(reply, f"HTTP {status}")
        raise oauth_error(f"{endpoint} refused to register us: {cause}")
    return {
        "id": id,
        "secret": reply.get("client_secret"),
        # If nobody has named a method, a server that sent a secret wants it.
        "method": reply.get("token_endpoint_auth_method") or preferred,
    }


def request_tokens(
    server: AuthorizationServer,
    client: JsonObject,
    secret: str | None,
    form: JsonObject,
) -> JsonObject:
    """Call the token endpoint. Gives nothing if a refresh token is no longer good."""
    form.update(client_id=client["id"], resource=server.resource)
    headers = {"Content-Type": "application/x-www-form-urlencoded"}
    method = client.get("method")
    basic = ""
    if method == "client_secret_post":
        form["client_secret"] = secret
    elif secret and method != "none":  # RFC 6749, 2.3.1
        pair = ":".join(
            urllib.parse.quote(str(part), "", errors="replace") for part in (client["id"], secret)
        )
        basic = headers["Authorization"] = basic_credentials(pair.encode())
    endpoint = server.endpoint("token_endpoint")
    status, reply = server.request(endpoint, form_text(form).encode(), headers)
    token = reply.get("access_token")
    if status != 200 or token is None:
        if "refresh_token" in form and status < 500 and status != 429:
            return {}
        hidden = map(form.get, ("refresh_token", "code", "code_verifier"))
        cause = refusal_text(reply, f"HTTP {status}")
        encoded = basic.removeprefix("Basic ")
        raise oauth_error(f"{endpoint} gave no token: {cause}", encoded, secret, *hidden)
    is_plain = isinstance(token, str) and re.fullmatch("[!-~]+", token)
    if not is_plain or str(reply.get("token_type", "bearer")).lower() != "bearer":
        raise oauth_error(f"{endpoint} gave something other than a bearer token")
    return {name: reply[name] for name in ("access_token", "refresh_token") if reply.get(name)}
