"""Bearer tokens, tools that only some callers see, and metrics for each caller.

    READER_TOKEN=... ADMIN_TOKEN=... python authenticated.py [PORT]

A real verifier would check a JWT, or ask the authorization server about the token.
"""

import collections
import hmac
import os
import sys
import threading
import time

from minimcp import AccessToken, AuthSettings, Context, MCPServer

PORT = int(sys.argv[1]) if len(sys.argv) > 1 else 8000
URL = f"http://127.0.0.1:{PORT}/mcp"
CALLERS = {
    "reader": (os.environ["READER_TOKEN"], ["read"]),
    "admin": (os.environ["ADMIN_TOKEN"], ["read", "admin"]),
}


def verify(token: str):
    for name, (secret, scopes) in CALLERS.items():
        if hmac.compare_digest(token.encode(), secret.encode()):
            return AccessToken(subject=name, scopes=scopes, resource=URL)
    return None


auth = AuthSettings(issuer_url="https://login.example.com", resource_server_url=URL)
server = MCPServer("authenticated", token_verifier=verify, auth=auth)
totals = collections.defaultdict(lambda: {"calls": 0, "errors": 0, "seconds": 0.0})
totals_lock = threading.Lock()


@server.middleware
def measure(ctx: Context):
    started = time.perf_counter()
    error = yield  # The request runs here.
    if ctx.method == "tools/call":
        with totals_lock:
            total = totals[ctx.access_token.subject]
            total["calls"] += 1
            total["errors"] += error is not None
            total["seconds"] += time.perf_counter() - started


@server.tool()
def whoami(ctx: Context) -> str:
    """The caller's name."""
    return ctx.access_token.subject


@server.tool(visible=lambda ctx: "admin" in ctx.access_token.scopes)
def metrics() -> dict:
    """Tool calls, errors and time spent, for each caller."""
    with totals_lock:
        return {name: dict(total) for name, total in totals.items()}


if __name__ == "__main__":
    server.run("http", port=PORT)
