"""A protected server and its authorization server, on loopback."""

import base64
import hashlib
import http.server
import json
import socket
import ssl
import threading
import urllib.parse

import trustme

from minimcp import MCPServer, OAuth

AUTHORITY = trustme.CA()

RESOURCE_METADATA = "/.well-known/oauth-protected-resource/mcp"

ISSUER_METADATA = "/.well-known/oauth-authorization-server"


class Mock(http.server.ThreadingHTTPServer):
    """Both servers on one port. `routes` maps a path to (status, document, headers)."""

    request_queue_size = 64

    def __init__(self, name=None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.root = f"https://{name}" if name else f"http://127.0.0.1:{self.server_port}"
        self.url = self.root + "/mcp"
        if name:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            AUTHORITY.issue_cert(name, "other.test").configure_cert(context)
            self.socket = context.wrap_socket(self.socket, server_side=True)
        self.requests, self.logins, self.grants = [], [], []
        self.valid, self.refresh, self.needs = {}, {}, set()
        self.hint = self.root + RESOURCE_METADATA
        self.resource = {"resource": self.url, "authorization_servers": [self.root]}
        self.metadata = {
            "issuer": self.root,
            "authorization_endpoint": self.root + "/authorize",
            "token_endpoint": self.root + "/token",
            "registration_endpoint": self.root + "/register",
            "code_challenge_methods_supported": ["S256"],
        }
        self.routes = {
            RESOURCE_METADATA: (200, self.resource, {}),
            ISSUER_METADATA: (200, self.metadata, {}),
            "/register": (201, {"client_id": "made"}, {}),
        }
        self.mcp = MCPServer("mock")
        self.mcp.tool(name="ping")(lambda: "pong")
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def approve(self, page, **changes):
        """Where the browser is sent once the person agrees."""
        query = dict(urllib.parse.parse_qsl(urllib.parse.urlsplit(page).query))
        self.logins.append(query)
        answer = {"code": "SECRET-code", "state": query["state"], **changes}
        return f"{query['redirect_uri']}?{urllib.parse.urlencode(answer)}"

    def auth(self, answer=None, **options):
        """An OAuth with both browser steps replaced."""
        pages, context = [], ssl.create_default_context()
        AUTHORITY.configure_trust(context)
        return OAuth(
            redirect_handler=pages.append,
            callback_handler=lambda: self.approve(pages.pop(), **(answer or {})),
            ssl_context=context,
            **options,
        )

    def challenge(self, auth):
        return auth.challenged(self.url, 401, f'Bearer resource_metadata="{self.hint}"', None, 0)

    def token(self, form):
        self.grants.append(form["grant_type"])
        assert form["resource"] == self.url
        scope = form.get("scope", "")
        if form["grant_type"] == "authorization_code":
            digest = hashlib.sha256(form["code_verifier"].encode()).digest()
            assert (
                base64.urlsafe_b64encode(digest).decode()[:-1] == self.logins[-1]["code_challenge"]
            )
            scope = self.logins[-1].get("scope", "")
        elif form["grant_type"] == "refresh_token":
            if (scope := self.refresh.pop(form["refresh_token"], None)) is None:
                return 400, {"error": "invalid_grant"}, {}
        access, refresh = f"SECRET-a{len(self.grants)}", f"SECRET-r{len(self.grants)}"
        self.valid[f"Bearer {access}"] = self.refresh[refresh] = scope
        tokens = {"access_token": access, "token_type": "Bearer", "refresh_token": refresh}
        return 200, tokens, {}

    def answer(self, path, authorization, body):
        self.requests.append((path, authorization, body))
        if path in self.routes:
            return self.routes[path]
        if path == "/token":
            return self.token(dict(urllib.parse.parse_qsl(body.decode())))
        if path != "/mcp":
            return 404, {}, {}
        challenge = 'Basic realm="a, scope=\\"no\\"", Bearer'
        challenge += f' resource_metadata="{self.hint}",' if self.hint else ""
        if authorization not in self.valid:
            return 401, {}, {"WWW-Authenticate": challenge}
        if not self.needs <= set(self.valid[authorization].split()):
            challenge += f' error=insufficient_scope, scope="{" ".join(self.needs)}"'
            return 403, {}, {"WWW-Authenticate": challenge}
        reply = self.mcp.handle(body)
        return (200, json.loads(reply), {}) if reply else (202, {}, {})


class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status, document, headers = self.server.answer(
            self.path, self.headers["Authorization"], body
        )
        data = json.dumps(document).encode()
        self.send_response(status)
        for item in {
            "Content-Type": "application/json",
            "Content-Length": len(data),
            **headers,
        }.items():
            self.send_header(*item)
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST

    def log_message(self, *arguments):
        pass


def visit(url):
    parts = urllib.parse.urlsplit(url)
    with socket.create_connection((parts.hostname, parts.port)) as connection:
        connection.sendall(f"GET {parts.path}?{parts.query} HTTP/1.1\r\nHost: x\r\n\r\n".encode())
        return int(connection.makefile("rb").readline().split()[1])
