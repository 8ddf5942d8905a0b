"""The rules of the HTTP endpoint: sites, headers, sessions and tokens."""

import contextlib
import sys
import time
from typing import Annotated

import pytest
from rawclient import (
    EVERYTHING,
    LEGACY,
    WebClient,
    fetch,
    headers_for,
    modern_request,
    open_request,
    post_modern,
    text_of,
)

from minimcp import AccessToken, AuthSettings, Context, Field, MCPServer

RESOURCE = "https://mcp.example.com/mcp"
ADD = {"name": "add", "arguments": {"a": 1}}


def make(**settings):
    server = MCPServer(**settings)
    server.add_tool(lambda a: a + 1, "add")

    @server.tool
    def who(ctx: Context):
        ctx.report_progress(1)
        return f"{ctx.headers.get('x-name')} {ctx.access_token and ctx.access_token.subject}"

    @server.tool
    def ask(ctx: Context):
        return ctx.list_roots()

    @server.tool
    def route(zone: Annotated[int, Field(json_schema_extra={"x-mcp-header": "Zone"})] = 0):
        return zone

    server.add_tool(lambda: "dropped", "drop", scopes=["admin"])
    server.add_tool(lambda: "hi", "staff", visible=lambda ctx: ctx.client_id == "staff")
    return server


@pytest.fixture(scope="module")
def url():
    settings = {"allowed_origins": ["https://app.example"], "allowed_hosts": ["mcp.example"]}
    with make().start("http", port=0, **settings) as service:
        yield service.url


def legacy(url, method, session, params=None, verb="POST"):
    message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params or {}}
    return fetch(url, verb, message if verb == "POST" else None, {"Mcp-Session-Id": session})


def initialize(url, **headers):
    params = {"protocolVersion": LEGACY, "capabilities": EVERYTHING, "clientInfo": {}}
    message = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": params}
    return fetch(url, "POST", message, headers).getheader("Mcp-Session-Id")


def test_paths_and_methods(url):
    assert post_modern(url + "/?x=1", "tools/list").status == 200
    assert "/mcp" in post_modern(url + "x", "tools/list").json["error"]["message"]
    assert [fetch(url, verb).status for verb in ("GET", "DELETE", "PUT")] == [405] * 3
    health = fetch(url.replace("/mcp", "/health"), "GET", None, {"Host": "10.1.2.3"})
    assert health.json == {"status": "ok"}
    assert post_modern(url, "tools/list", Content_Type="text/plain").status == 415
    assert (
        post_modern(url, "tools/list", Content_Type="Application/JSON; charset=utf-8").status == 200
    )


@pytest.mark.parametrize(
    "headers, setting",
    [
        ({"Host": "evil.example"}, "allowed_hosts"),
        ({"Host": "localhost.evil.example:80"}, "allowed_hosts"),
        ({"Host": "mcp.example:443"}, None),
        ({"Host": "[::1]:1"}, None),
        ({"Origin": "https://app.example.evil.example"}, "allowed_origins"),
        ({"Origin": "http://app.example"}, "allowed_origins"),
        ({"Origin": "null"}, "allowed_origins"),
        ({"Origin": "http://localhost:3000"}, None),
    ],
)
def test_foreign_sites_are_refused(url, headers, setting):
    response = post_modern(url, "tools/list", **headers)
    assert response.status == (403 if setting else 200)
    assert setting is None or setting in response.json["error"]["message"]
    assert response.getheader("Access-Control-Allow-Origin") is None


@pytest.mark.parametrize(
    "accept, kind", [(None, "event-stream"), ("*/*", "event-stream"), ("application/json", "json")]
)
def test_a_stream_only_if_needed_and_accepted(url, accept, kind):
    plain = post_modern(url, "tools/call", ADD, Accept=accept)
    assert text_of(plain.json["result"]) == "2"
    params = {"name": "who", "_meta": {"progressToken": 1}}
    response = post_modern(url, "tools/call", params, Accept=accept, X_Name="Ada")
    assert response.getheader("Content-Type").endswith(kind) and b"Ada None" in response.body
    assert kind == "json" or response.getheader("X-Accel-Buffering") == "no"


@pytest.mark.parametrize(
    "changes, code",
    [
        ({}, None),
        ({"Mcp-Param-Zone": "5.0"}, None),
        ({"Mcp-Name": "=?base64?cm91dGU=?="}, None),
        ({"Mcp-Name": "=?base64?cm91dGU?="}, -32020),
        ({"Mcp-Name": "add"}, -32020),
        ({"Mcp-Method": None}, -32020),
        ({"Mcp-Param-Zone": None}, -32020),
        ({"Mcp-Param-Zone": "6"}, -32020),
        ({"MCP-Protocol-Version": None}, -32020),
        ({"MCP-Protocol-Version": LEGACY}, -32020),
    ],
)
def test_headers_must_mirror_the_body(url, changes, code):
    message = modern_request("tools/call", {"name": "route", "arguments": {"zone": 5}}, 9)
    response = fetch(
        url, "POST", message, {**headers_for(message), "Mcp-Param-Zone": "5", **changes}
    )
    assert (response.status, response.json["id"]) == (400 if code else 200, 9)
    assert response.json.get("error", {}).get("code") == code


def test_an_unknown_version_is_told_the_known_ones(url):
    ping = {"jsonrpc": "2.0", "id": 1, "method": "ping"}
    response = fetch(url, "POST", ping, {"MCP-Protocol-Version": "1999-01-01"})
    assert response.status == 400 and LEGACY in response.json["error"]["data"]["supported"]


def test_another_replica_serves_what_needs_no_state(url):
    with make().start("http", port=0) as other:
        session = initialize(other.url)
        result = legacy(url, "tools/call", session, ADD).json["result"]
        assert result["structuredContent"] == {"result": 2}  # so it knows the revision
        assert legacy(url, "tools/call", session, {"name": "ask"}).status == 404
        assert legacy(url, "resources/subscribe", session, {"uri": "a://b"}).status == 404
        assert legacy(url, "", session, verb="GET").status == 404
        assert legacy(other.url, "", session, verb="DELETE").status == 200
        assert legacy(other.url, "tools/call", session, ADD).status == 404
    assert legacy(url, "ping", "made-up").status == 404
    assert legacy(url, "ping", None).status == 200


def test_sessions_are_capped_and_expire():
    with make().start("http", port=0, max_sessions=3) as service:
        with WebClient(service.url, LEGACY) as listener:
            listener.listen()
            sessions = [initialize(service.url) for _ in range(5)]
            assert listener.result("ping") == {}  # One in use outlasts the vanished.
        statuses = [legacy(service.url, "ping", session).status for session in sessions]
        assert statuses == [404, 404, 404, 200, 200]
    with make().start("http", port=0, session_idle_timeout=0) as service:
        assert legacy(service.url, "ping", initialize(service.url)).status == 404
    with make(stateless_http=True).start("http", port=0) as service:
        assert initialize(service.url) is None


def test_a_quiet_stream_gets_comments(url, monkeypatch):
    modules = [
        m for name, m in sys.modules.items() if name in ("minimcp", "minimcp.server.http.exchange")
    ]
    for module in modules:
        monkeypatch.setitem(vars(module), "KEEP_ALIVE_SECONDS", 0.01)
    message = modern_request("subscriptions/listen", {"notifications": {}})
    with contextlib.closing(open_request(url, "POST", message, headers_for(message))) as connection:
        lines = connection.getresponse()
        assert [lines.readline() for _ in range(7)][3::2] == [b": keep-alive\n"] * 2


def verify(token):
    good = {"client_id": "app", "subject": token, "scopes": ["mcp"], "resource": RESOURCE + "/"}
    changes = {
        "ada": {},
        "bob": {"client_id": "staff", "scopes": ["mcp", "admin"]},
        "old": {"expires_at": time.time() - 1},
        "elsewhere": {"resource": "https://other.example/mcp"},
        "nowhere": {"resource": None},
        "weak": {"scopes": []},
    }
    if token == "crash":
        raise OSError("the secret database is down")
    return AccessToken(**{**good, **changes[token]}) if token in changes else None


class AsyncVerifier:
    async def verify_token(self, token):
        return verify(token)


@pytest.fixture(scope="module", params=[verify, AsyncVerifier()], ids=["def", "async"])
def guarded(request):
    auth = AuthSettings(
        issuer_url="https://id.example", resource_server_url=RESOURCE, required_scopes=["mcp"]
    )
    server = make(token_verifier=request.param, auth=auth, allowed_origins=["https://app.example"])
    with server.start("http", port=0) as service:
        yield service.url


def call_as(url, token, name, **params):
    bearer = token and f"Bearer {token}"
    return post_modern(url, "tools/call", {"name": name, **params}, Authorization=bearer)


def test_challenges(guarded):
    metadata = "/.well-known/oauth-protected-resource/mcp"
    challenge = call_as(guarded, None, "who").getheader("WWW-Authenticate")
    assert challenge == f'Bearer scope="mcp", resource_metadata="https://mcp.example.com{metadata}"'
    document = fetch(guarded.replace("/mcp", metadata), "GET").json
    assert document["resource"] == RESOURCE
    assert document["authorization_servers"] == ["https://id.example"]
    for token in ("unknown", "old", "elsewhere", "nowhere"):
        response = call_as(guarded, token, "who")
        assert response.status == 401 and "invalid_token" in response.getheader("WWW-Authenticate")
    assert call_as(guarded, "weak", "who").status == 403
    crashed = call_as(guarded, "crash", "who")
    assert crashed.status == 500 and b"secret" not in crashed.body
    assert text_of(call_as(guarded, "ada", "who").json["result"]) == "None ada"


def test_scopes_and_visibility(guarded, url):
    refused = call_as(guarded, "ada", "drop")
    assert refused.status == 403 and 'scope="mcp admin"' in refused.getheader("WWW-Authenticate")
    assert call_as(guarded, "bob", "drop").status == call_as(guarded, "bob", "staff").status == 200
    assert "Unknown tool" in call_as(guarded, "ada", "staff").json["error"]["message"]
    assert call_as(url, None, "drop").status == 403  # With no verifier, nobody has the scope.


def test_a_preflight_needs_no_token(guarded):
    asked = {"Origin": "https://app.example", "Access-Control-Request-Headers": "mcp-param-zone"}
    response = fetch(guarded, "OPTIONS", None, asked)
    assert response.status == 204
    assert response.getheader("Access-Control-Allow-Headers") == "mcp-param-zone"
    refused = post_modern(guarded, "tools/list", Origin="https://app.example")
    assert refused.getheader("Access-Control-Allow-Origin") == "https://app.example"
    assert "WWW-Authenticate" in refused.getheader("Access-Control-Expose-Headers")


def test_sessions_and_waiting_calls_belong_to_their_caller(guarded):
    session = initialize(guarded, Authorization="Bearer ada")
    ping = {"jsonrpc": "2.0", "id": 1, "method": "ping"}
    for token, status in (("bob", 404), ("ada", 200)):
        headers = {"Mcp-Session-Id": session, "Authorization": f"Bearer {token}"}
        assert fetch(guarded, "POST", ping, headers).status == status
    state = call_as(guarded, "ada", "ask").json["result"]["requestState"]
    retry = {"requestState": state, "inputResponses": {"answer": {"roots": []}}}
    assert "error" in call_as(guarded, "bob", "ask", **retry).json
    assert "result" in call_as(guarded, "ada", "ask", **retry).json
