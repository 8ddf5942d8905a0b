"""OAuth 2.1 for `Client(url, auth=OAuth())`, as in the spec's basic/authorization."""

from __future__ import annotations

import base64
import contextlib
import hashlib
import os
import re
import secrets
import threading
import urllib.parse

from ..core.jsonrpc import MCPError
from ..wire.codec import encode
from .oauth_browser import RedirectListener, open_login_page, redirect_parameters
from .oauth_discovery import AuthorizationServer, bearer_challenge, listed_words, oauth_error
from .oauth_storage import FileTokenStorage
from .values import check_unicode

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_MAX_AUTH_ATTEMPTS = 3  # for one request
_CLIENT_AUTH_METHODS = ("none", "client_secret_basic", "client_secret_post")
# By process and server, since several OAuth objects may share one storage.
_refresh_locks: dict[tuple[int, str], threading.Lock] = {}


class OAuth:
    """Gets, keeps and renews tokens. One object may serve several servers and threads."""

    def __init__(
        self,
        *,
        client_id: str | None = None,
        client_secret: str | None = None,
        issuer: str | None = None,
        client_metadata_url: str | None = None,
        client_name: str = "minimcp",
        grant: str = "authorization_code",
        scope: str | None = None,
        storage: Any = None,
        interactive: bool = True,
        redirect_uri: str = "http://127.0.0.1:0/callback",
        redirect_handler: Callable[[str], Any] = open_login_page,
        callback_handler: Callable[[], str] | None = None,
        timeout: float = 300,
        ssl_context: Any = None,
    ) -> None:
        if client_secret and not (client_id and issuer):
            raise ValueError("client_secret needs client_id and issuer, the only place it is sent")
        if grant != "authorization_code" and (grant != "client_credentials" or not client_secret):
            raise ValueError('grant is "authorization_code", or "client_credentials" with a secret')
        if client_metadata_url and not re.match("https://[^/]+/.", client_metadata_url):
            raise ValueError("client_metadata_url must be an https URL with a path")
        check_unicode(f"{client_id}{client_secret}{client_metadata_url}{client_name}")
        check_unicode(f"{scope}{redirect_uri}")
        self.storage = {} if storage is None else storage
        self._client_id, self._client_secret, self._issuer = client_id, client_secret, issuer
        self._metadata_url, self._name = client_metadata_url, client_name
        self._grant, self._scope, self._interactive = grant, scope, interactive
        self._redirect_uri = redirect_uri
        self._show, self._receive = redirect_handler, callback_handler
        self._timeout, self._ssl_context = timeout, ssl_context
        self._locks: dict[str, threading.Lock] = {}
        self._failures: dict[str, MCPError] = {}
        self._asked: dict[str, list[str]] = {}  # the scopes of this process's last login
        self._refused: dict[tuple[str, frozenset[str]], str] = {}  # why, by server and scopes

    def reset(self) -> None:
        """Let the person be asked again for the logins that have failed."""
        self._refused.clear()

    def authorization(self, url: str) -> str | None:
        """The Authorization header for the server at `url`."""
        login = self.storage.get(url)
        return f"Bearer {login['access_token']}" if login else None

    def challenged(
        self, url: str, status: int, www_authenticate: str | None, sent: str | None, attempt: int
    ) -> bool:
        """Answer a 401 or 403. True if the request is worth sending again."""
        challenge = bearer_challenge(www_authenticate or "")
        step_up = challenge.get("error") == "insufficient_scope"
        if attempt >= _MAX_AUTH_ATTEMPTS or status == 403 and not step_up:
            return False
        failure = self._failures.get(url)
        with self._locks.setdefault(url, threading.Lock()):
            # Calls that waited here share the outcome of the one that went first.
            stored = self.storage.get(url) or {}
            if self.authorization(url) not in (sent, None):
                return True
            if (latest := self._failures.get(url)) and latest is not failure:
                raise MCPError(latest.code, latest.message, latest.data)
            try:
                return self._renew(url, stored, challenge, step_up, attempt)
            except MCPError as error:
                self._failures[url] = MCPError(error.code, error.message, error.data)
                raise

    def _renew(
        self, url: str, login: Any, challenge: dict[str, str], step_up: bool, attempt: int
    ) -> bool:
        wanted = challenge.get("scope", "").split()
        if step_up and url in self._asked and set(wanted) <= set(self._asked[url]):
            return False  # asking the same question again would get the same answer
        if not step_up and attempt and login and not login.get("refreshed"):
            cause = "the server answered HTTP 401 to the token of a new login"
            self._refused[url, frozenset(login.get("scopes", ()))] = cause
            return False

        # Discovery is repeated each time, since the authorization server may have changed.
        server = AuthorizationServer(
            url, challenge.get("resource_metadata"), self._issuer, self._ssl_context
        )
        former = login.get("issuer", server.issuer)
        if self._client_id and not self._issuer and former != server.issuer:
            raise oauth_error(f"client_id is for {former}, but the server names {server.issuer}")
        if (login.get("issuer"), login.get("resource")) != (server.issuer, server.resource):
            login = {}
        if login.get("refresh_token") and not step_up and not attempt:
            if self._refresh(url, server, login):
                return True

        defaults = [] if wanted or self._scope else server.scopes
        scopes = [*login.get("scopes", ()), *(self._scope or "").split(), *wanted, *defaults]
        scopes = list(dict.fromkeys(scopes))
        if self._grant == "client_credentials":
            client = self._identify(server, "", "")
            form = {"grant_type": self._grant, "scope": " ".join(scopes)}
        elif self._interactive:
            client, form = self._ask_person(url, server, scopes)
        else:
            raise oauth_error(f"{server.resource} needs a login, and nobody is here to give it")
        tokens = self._request_tokens(server, client, form)
        self._refused.pop((url, frozenset(scopes)), None)
        self._asked[url] = scopes
        binding = {"issuer": server.issuer, "resource": server.resource, "client": client}
        self.storage[url] = {**binding, "scopes": scopes, **tokens}
        return True

    def _refresh(self, url: str, server: AuthorizationServer, login: dict[str, Any]) -> bool:
        """A refresh token that is used twice may cost the whole login (RFC 9700, 4.14.2)."""
        lock: Any = _refresh_locks.setdefault((os.getpid(), url), threading.Lock())
        with self.storage.locked() if isinstance(self.storage, FileTokenStorage) else lock:
            if self.storage.get(url) == login:
                form = {"grant_type": "refresh_token", "refresh_token": login["refresh_token"]}
                if tokens := self._request_tokens(server, login["client"], form):
                    self.storage[url] = {**login, **tokens, "refreshed": True}
                    return True
            return bool(self.storage.get(url) != login)  # Another has just refreshed it.

    def _identify(self, server: AuthorizationServer, redirect_uri: str, scope: str) -> Any:
        """Choose how to be known to the server (client-registration, in its order of priority)."""
        offered = listed_words(server.metadata, "token_endpoint_auth_methods_supported")
        methods = [method for method in _CLIENT_AUTH_METHODS if method in offered]
        if self._client_id:  # the secret is left out, so that it is never stored
            by_post = "client_secret_post" in methods and "client_secret_basic" not in methods
            return {"id": self._client_id, "method": "client_secret_post" if by_post else None}
        if self._metadata_url and server.metadata.get("client_id_metadata_document_supported"):
            return {"id": self._metadata_url}
        if not server.metadata.get("registration_endpoint"):
            raise oauth_error(f"{server.issuer} does not register clients: give a client_id")
        # Each login registers anew, as servers tie a client to its port and scopes, and forget
        # old ones without telling us.
        host = urllib.parse.urlsplit(redirect_uri).hostname
        web = redirect_uri.startswith("https:") and host not in ("localhost", "127.0.0.1")
        request = {
            "client_name": self._name,
            "application_type": "web" if web else "native",
            "redirect_uris": [redirect_uri],
            "grant_types": ["authorization_code", "refresh_token"],
            "response_types": ["code"],
            "token_endpoint_auth_method": methods[0] if methods else "none",
            **({"scope": scope} if scope else {}),
        }
        endpoint = server.endpoint("registration_endpoint")
        headers = {"Content-Type": "application/json"}
        status, reply = server.request("POST", endpoint, headers, encode(request))
        if status >= 300 or not isinstance(reply.get("client_id"), str):
            raise oauth_error(f"{endpoint} refused to register us: {_refusal_text(reply, status)}")
        method = reply.get("token_endpoint_auth_method") or request["token_endpoint_auth_method"]
        if method == "none" and not methods:
            method = reply.get("token_endpoint_auth_method")  # if it sent a secret, it wants it
        return {"id": reply["client_id"], "secret": reply.get("client_secret"), "method": method}

    def _ask_person(
        self, url: str, server: AuthorizationServer, scopes: list[str]
    ) -> tuple[Any, Any]:
        """Get an authorization code. Gives the client, and the form that redeems the code."""
        question = url, frozenset(scopes)
        if cause := self._refused.get(question):
            raise oauth_error(f"{cause}. To be asked again, restart or call OAuth.reset()")
        if "S256" not in listed_words(server.metadata, "code_challenge_methods_supported"):
            raise oauth_error(f"{server.issuer} does not support PKCE with S256")
        endpoint = server.endpoint("authorization_endpoint")
        # Asked for alone, offline_access would displace the server's default scopes.
        offline = scopes and "offline_access" in listed_words(server.metadata, "scopes_supported")
        scope = " ".join(dict.fromkeys([*scopes, "offline_access"] if offline else scopes))
        verifier, state = secrets.token_urlsafe(48), secrets.token_urlsafe(24)
        digest = hashlib.sha256(verifier.encode()).digest()
        with contextlib.ExitStack() as stack:
            redirect_uri = self._redirect_uri.replace(":0/", "/", 1)
            if not self._receive:
                listener = RedirectListener(self._redirect_uri)
                stack.enter_context(listener.socket)
                redirect_uri = listener.uri
            client = self._identify(server, redirect_uri, scope)
            query = {
                "response_type": "code",
                "client_id": client["id"],
                "redirect_uri": redirect_uri,
                "state": state,
                "code_challenge": base64.urlsafe_b64encode(digest).decode().rstrip("="),
                "code_challenge_method": "S256",
                "resource": server.resource,
                "scope": scope,
                "prompt": "consent" if offline else None,  # OpenID Connect Core, section 11
            }
            page = endpoint + ("&" if "?" in endpoint else "?") + _form_text(query)
            self._refused[question] = "the last login was not finished"  # until it gives a token
            if self._receive:
                self._show(page)
                answer = redirect_parameters(self._receive())
            else:
                answer = redirect_parameters(
                    listener.wait(lambda: self._show(page), state, self._timeout)
                )

        if answer.get("state") != state:
            raise oauth_error("the answer belongs to another login: its state is wrong")
        promised = server.metadata.get("authorization_response_iss_parameter_supported")
        if answer.get("iss", None if promised else server.issuer) != server.issuer:  # RFC 9207
            raise oauth_error(f"the answer does not show that it comes from {server.issuer}")
        if "error" in answer or not answer.get("code"):
            self._refused[question] = f"the login failed: {_refusal_text(answer, None)}"
            raise oauth_error(self._refused[question])
        return client, {
            "grant_type": "authorization_code",
            "code": answer["code"],
            "code_verifier": verifier,
            "redirect_uri": redirect_uri,
        }

    def _request_tokens(
        self, server: AuthorizationServer, client: Any, form: Any
    ) -> dict[str, Any]:
        """Call the token endpoint. Gives nothing if a refresh token is no longer good."""
        secret = self._client_secret if client["id"] == self._client_id else client.get("secret")
        form = {**form, "client_id": client["id"], "resource": server.resource}
        headers, basic = {"Content-Type": "application/x-www-form-urlencoded"}, None
        if secret and client.get("method") == "client_secret_post":
            form["client_secret"] = secret
        elif secret and client.get("method") != "none":  # RFC 6749, 2.3.1
            pair = ":".join(
                urllib.parse.quote(str(part), "", errors="replace")
                for part in (client["id"], secret)
            )
            basic = base64.b64encode(pair.encode()).decode()
            headers["Authorization"] = f"Basic {basic}"
        endpoint = server.endpoint("token_endpoint")
        status, reply = server.request("POST", endpoint, headers, _form_text(form).encode())
        if status != 200 or "access_token" not in reply:
            if "refresh_token" in form and status < 500 and status != 429:
                return {}
            hidden = [form.get(name) for name in ("refresh_token", "code", "code_verifier")]
            problem = f"{endpoint} gave no token: {_refusal_text(reply, status)}"
            raise oauth_error(problem, basic, secret, *hidden)
        token, kind = reply["access_token"], str(reply.get("token_type", "bearer"))
        is_plain = isinstance(token, str) and re.fullmatch("[!-~]+", token)
        if not is_plain or kind.lower() != "bearer":
            raise oauth_error(f"{endpoint} gave something other than a bearer token")
        return {name: reply[name] for name in ("access_token", "refresh_token") if reply.get(name)}


def _form_text(fields: dict[str, Any]) -> str:
    present = {name: value for name, value in fields.items() if value}
    return urllib.parse.urlencode(present, errors="replace")


def _refusal_text(reply: dict[str, Any], status: int | None) -> str:
    parts = [status and f"HTTP {status}", reply.get("error"), reply.get("error_description")]
    return ", ".join(str(part) for part in parts if part) or "no code came"
