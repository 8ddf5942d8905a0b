"""OAuth 2.1 for `Client(url, auth=OAuth())`: when to refresh a token, and when to log in."""

from __future__ import annotations

import base64
import contextlib
import hashlib
import os
import re
import secrets
import threading
from typing import TYPE_CHECKING, Callable

from ...core.jsonrpc import MCPError
from ...wire.codec import JsonObject
from ..errors import copied_error
from ..values import check_unicode
from .browser import RedirectListener, open_login_page, redirect_parameters
from .discovery import AuthorizationServer, listed_words, oauth_error
from .storage import FileTokenStorage, TokenStorage
from .tokens import client_auth_methods, form_text, refusal_text, register_client, request_tokens

if TYPE_CHECKING:
    from ssl import SSLContext

_MAX_AUTH_ATTEMPTS = 3  # for one request
# By process and server, since several OAuth objects may share one storage.
_refresh_locks: dict[tuple[int, str], threading.Lock] = {}


def bearer_challenge(header: str) -> dict[str, str]:
    """The parameters of the Bearer challenge in a WWW-Authenticate header (RFC 9110, 11.6.1)."""
    found = {}
    scheme = ""
    pattern = r'([^\s,="]+)(\s*=\s*(?:"((?:[^"\\]|\\.)*)"?|([^\s,]*)))?'
    for name, assignment, quoted, bare in re.findall(pattern, header):
        if not assignment:
            scheme = name.lower()
        elif scheme == "bearer":
            found[name.lower()] = bare or re.sub(r"\\(.)", r"\1", quoted)
    return found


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
        storage: TokenStorage | None = None,
        interactive: bool = True,
        redirect_uri: str = "http://127.0.0.1:0/callback",
        redirect_handler: Callable[[str], object] = open_login_page,
        callback_handler: Callable[[], str] | None = None,
        timeout: float = 300,
        ssl_context: SSLContext | None = None,
    ) -> None:
        if client_secret and not (client_id and issuer):
            raise ValueError("client_secret needs client_id and issuer, the only place it is sent")
        if grant != "authorization_code" and (grant != "client_credentials" or not client_secret):
            raise ValueError('grant is "authorization_code", or "client_credentials" with a secret')
        if client_metadata_url and not re.match("https://[^/]+/.", client_metadata_url):
            raise ValueError("client_metadata_url must be an https URL with a path")
        for text in client_id, client_secret, client_metadata_url, client_name, scope, redirect_uri:
            check_unicode(str(text))
        self.storage: TokenStorage = {} if storage is None else storage
        self.interactive = interactive
        self._client_id = client_id
        self._client_secret = client_secret
        self._issuer = issuer
        self._metadata_url = client_metadata_url
        self._name = client_name
        self._grant = grant
        self._scopes = (scope or "").split()
        self._redirect_uri = redirect_uri
        self._show = redirect_handler
        self._receive = callback_handler
        self._timeout = timeout
        self._ssl_context = ssl_context
        self._locks: dict[str, threading.Lock] = {}
        self._failures: dict[str, MCPError] = {}
        self._asked: dict[str, set[str]] = {}  # the scopes of this process's last login
        self._refused: dict[tuple[str, frozenset[str]], str] = {}  # why, by server and scopes

    def reset(self) -> None:
        """Let the person be asked again for the logins that have failed."""
        self._refused.clear()

    def login_turn(self) -> contextlib.AbstractContextManager[object]:
        """Held while a person is asked. A subclass may give a lock, for one login at a time."""
        return contextlib.nullcontext()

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
        earlier = self._failures.get(url)
        with self._locks.setdefault(url, threading.Lock()):
            # Calls that waited here share the outcome of the one that went first.
            login = self.storage.get(url) or {}
            if self.authorization(url) not in (sent, None):
                return True
            if self._failures.get(url) is not earlier:
                raise copied_error(self._failures[url])
            try:
                return self._renew(url, login, challenge, step_up, attempt)
            except MCPError as error:
                self._failures[url] = copied_error(error)
                raise

    def _renew(
        self,
        url: str,
        login: JsonObject,
        challenge: dict[str, str],
        step_up: bool,
        attempt: int,
    ) -> bool:
        wanted = challenge.get("scope", "").split()
        if step_up:
            if url in self._asked and self._asked[url].issuperset(wanted):
                return False  # The same question would get the same answer.
        elif attempt and login and not login.get("refreshed"):
            cause = "the server answered HTTP 401 to the token of a new login"
            self._refused[url, frozenset(login.get("scopes", ()))] = cause
            return False

        # Discovery is repeated each time, since the authorization server may have changed.
        hint = challenge.get("resource_metadata")
        server = AuthorizationServer(url, hint, self._issuer, self._ssl_context)
        former = login.get("issuer", server.issuer)
        if former != server.issuer and self._client_id and not self._issuer:
            raise oauth_error(f"client_id is for {former}, but the server names {server.issuer}")
        if login.get("issuer") != server.issuer or login.get("resource") != server.resource:
            login = {}
        if login.get("refresh_token") and not (step_up or attempt):
            if self._refresh(url, server, login):
                return True
        wanted = self._scopes + wanted or server.scopes
        scopes = login.get("scopes", []) + wanted
        self._log_in(url, server, list(dict.fromkeys(scopes)))
        return True

    def _refresh(self, url: str, server: AuthorizationServer, login: JsonObject) -> bool:
        """A refresh token that is used twice may cost the whole login (RFC 9700, 4.14.2)."""
        storage = self.storage
        lock = _refresh_locks.setdefault((os.getpid(), url), threading.Lock())
        with storage.locked() if isinstance(storage, FileTokenStorage) else lock:
            if storage.get(url) == login:  # or else another has just refreshed it
                form = {"grant_type": "refresh_token", "refresh_token": login["refresh_token"]}
                if tokens := self._tokens(server, login["client"], form):
                    storage[url] = {**login, **tokens, "refreshed": True}
                    return True
            return storage.get(url) != login

    def _log_in(self, url: str, server: AuthorizationServer, scopes: list[str]) -> None:
        question = url, frozenset(scopes)
        if self._grant == "client_credentials":
            client = self._identify(server, "", "")
            form = {"scope": " ".join(scopes)}
        elif self.interactive:
            with self.login_turn():
                client, form = self._ask_person(question, server, scopes)
        else:
            raise oauth_error(f"{server.resource} needs a login, and nobody is here to give it")
        tokens = self._tokens(server, client, {"grant_type": self._grant, **form})
        self._refused.pop(question, None)
        self._asked[url] = set(scopes)
        self.storage[url] = dict(
            issuer=server.issuer,
            resource=server.resource,
            client=client,
            scopes=scopes,
            **tokens,
        )

    def _tokens(
        self, server: AuthorizationServer, client: JsonObject, form: JsonObject
    ) -> JsonObject:
        secret = self._client_secret if client["id"] == self._client_id else client.get("secret")
        return request_tokens(server, client, secret, form)

    def _identify(self, server: AuthorizationServer, redirect_uri: str, scope: str) -> JsonObject:
        """Choose how to be known to the server (client-registration, in its order of priority)."""
        if self._client_id:  # The secret is left out, so that it is never stored.
            methods = client_auth_methods(server)
            by_post = "client_secret_post" in methods and "client_secret_basic" not in methods
            return {"id": self._client_id, "method": "client_secret_post" if by_post else None}
        if self._metadata_url and server.metadata.get("client_id_metadata_document_supported"):
            return {"id": self._metadata_url}
        # Each login registers anew, as servers tie a client to its port and scopes, and forget
        # old ones without telling us.
        return register_client(server, self._name, redirect_uri, scope)

    def _ask_person(
        self,
        question: tuple[str, frozenset[str]],
        server: AuthorizationServer,
        scopes: list[str],
    ) -> tuple[JsonObject, JsonObject]:
        """Get an authorization code. Gives the client, and the form that redeems the code."""
        if cause := self._refused.get(question):
            raise oauth_error(f"{cause}. To be asked again, restart or call OAuth.reset()")
        if "S256" not in listed_words(server.metadata, "code_challenge_methods_supported"):
            raise oauth_error(f"{server.issuer} does not support PKCE with S256")
        endpoint = server.endpoint("authorization_endpoint")
        scope = " ".join(scopes)
        # Asked for alone, offline_access would displace the server's default scopes.
        offline = scopes and "offline_access" in listed_words(server.metadata, "scopes_supported")
        if offline and "offline_access" not in scopes:
            scope += " offline_access"
        verifier = secrets.token_urlsafe(48)
        state = secrets.token_urlsafe(24)
        digest = hashlib.sha256(verifier.encode()).digest()
        with contextlib.ExitStack() as stack:
            redirect_uri = self._redirect_uri.replace(":0/", "/", 1)
            if not self._receive:
                listener = RedirectListener(self._redirect_uri)
                stack.enter_context(listener.socket)
                redirect_uri = listener.uri
            client = self._identify(server, redirect_uri, scope)
            query = dict(
                response_type="code",
                client_id=client["id"],
                redirect_uri=redirect_uri,
                state=state,
                code_challenge=base64.urlsafe_b64encode(digest).rstrip(b"="),
                code_challenge_method="S256",
                resource=server.resource,
                scope=scope,
                prompt=offline and "consent",  # OpenID Connect Core, section 11
            )
            page = endpoint + ("&" if "?" in endpoint else "?") + form_text(query)
            self._refused[question] = "the last login was not finished"  # until it gives a token
            if self._receive:
                self._show(page)
                way_back = self._receive()
            else:
                way_back = listener.wait(self._show, page, state, self._timeout)

        answer = redirect_parameters(way_back)
        if answer.get("state") != state:
            raise oauth_error("the answer belongs to another login: its state is wrong")
        promised = server.metadata.get("authorization_response_iss_parameter_supported")
        if (promised or "iss" in answer) and answer.get("iss") != server.issuer:  # RFC 9207
            raise oauth_error(f"the answer does not show that it comes from {server.issuer}")
        code = answer.get("code")
        if "error" in answer or not code:
            cause = f"the login failed: {refusal_text(answer) or 'no code came'}"
            self._refused[question] = cause
            raise oauth_error(cause)
        return client, dict(code=code, code_verifier=verifier, redirect_uri=redirect_uri)
