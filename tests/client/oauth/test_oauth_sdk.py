"""Log in, call and refresh against a server protected by the official Python SDK."""

import socket
import subprocess
import urllib.request

import pytest
from support import peer_python

from minimcp import Client, OAuth

SERVER = """
import secrets, socket, sys, time, uvicorn
from mcp.server.auth import provider as p
from mcp.server.auth.middleware.auth_context import get_access_token
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions
from mcp.server.mcpserver import MCPServer
from mcp.shared.auth import OAuthToken

listener = socket.socket(fileno=int(sys.argv[1]))
root = f"http://127.0.0.1:{listener.getsockname()[1]}"
kept, grants = {}, []

class Provider:
    async def register_client(self, client): kept[client.client_id] = client
    async def get_client(self, key): return kept.get(key)
    async def load_access_token(self, key): return kept.get(key)
    async def load_authorization_code(self, client, key): return kept.pop(key, None)
    async def load_refresh_token(self, client, key): return kept.pop(key, None)
    async def exchange_authorization_code(self, client, code): return issue("code", code)
    async def exchange_refresh_token(self, client, token, scopes): return issue("refresh", token)

    async def authorize(self, client, params):
        code = secrets.token_hex()
        kept[code] = p.AuthorizationCode(
            code=code, client_id=client.client_id, expires_at=time.time() + 60, **dict(params)
        )
        return p.construct_redirect_uri(str(params.redirect_uri), code=code, state=params.state)

def issue(grant, source):
    grants.append(grant)
    access, refresh = secrets.token_hex(), secrets.token_hex()
    facts = dict(client_id=source.client_id, scopes=source.scopes, resource=source.resource)
    kept[access] = p.AccessToken(token=access, **facts)
    kept[refresh] = p.RefreshToken(token=refresh, **facts)
    return OAuthToken(access_token=access, refresh_token=refresh)

settings = AuthSettings(
    issuer_url=root, resource_server_url=root + "/mcp", validate_token_resource=True,
    required_scopes=["use"], client_registration_options=ClientRegistrationOptions(enabled=True),
)
server = MCPServer("protected", auth_server_provider=Provider(), auth=settings, log_level="ERROR")

@server.tool()
async def expire_my_token() -> str:
    kept[get_access_token().token].expires_at = 1
    return " ".join(grants)

uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_level="error")).run([listener])
"""


@pytest.mark.peers
def test_login_call_and_refresh():
    browser = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    auth = OAuth(redirect_handler=lambda page: browser.open(page).close(), timeout=30)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        command = [peer_python("sdk2"), "-c", SERVER, str(listener.fileno())]
        server = subprocess.Popen(command, pass_fds=[listener.fileno()])
    try:
        with Client(url, auth=auth) as client:
            texts = [client.call_tool("expire_my_token", {}).text for _ in range(3)]
    finally:
        server.kill()
        server.wait()
    assert texts == ["code", "code refresh", "code refresh refresh"]
