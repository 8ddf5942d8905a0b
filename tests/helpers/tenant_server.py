"""A server whose every hook reads and sets context variables."""

import contextlib
import contextvars
import decimal
import sys
import time

from minimcp import AccessToken, AuthSettings, MCPServer

URL = "http://127.0.0.1/mcp"
trail = contextvars.ContextVar("trail", default=())
site = contextvars.ContextVar("site", default="unset")


def mark(step):
    trail.set((*trail.get(), step))
    return True


def verify(token):
    mark(token)
    return AccessToken(subject=token, resource=URL)


async def verify_later(token):
    return verify(token)


@contextlib.contextmanager
def lifespan(server):
    yield mark("lifespan")


@contextlib.asynccontextmanager
async def lifespan_later(server):
    yield mark("lifespan")


def report():
    seen = [*trail.get(), str(decimal.Decimal("1234.56") + 1), site.get()]
    mark("handler")
    decimal.getcontext().prec = 3
    return " ".join(seen)


def make(asynchronous=False, guarded=True, **settings):
    """Call it in a context of its own: it sets variables, as a program does."""
    mark("program")
    decimal.getcontext()
    server = MCPServer(
        lifespan=lifespan_later if asynchronous else lifespan,
        token_verifier=verify_later if asynchronous else verify,
        auth=AuthSettings(issuer_url="http://127.0.0.1", resource_server_url=URL),
        **settings,
    )
    options = {}
    if guarded:
        server.middleware(lambda ctx: mark("middleware"))
        options = {"visible": lambda ctx: mark("visible")}

    async def awaited():
        return report()

    server.add_tool(report, "quick", **options)
    server.add_tool(lambda: (time.sleep(0.002), report())[1], "slow", **options)
    server.add_tool(awaited, **options)
    return server


def asgi():
    app = make(asynchronous=True).asgi_app()

    async def outer(scope, receive, send):
        for name, value in scope.get("headers", ()):
            if name == b"x-site":
                site.set(value.decode())
        await app(scope, receive, send)

    return outer


def wsgi():
    app = make().wsgi_app()

    def inner(environ, start_response):
        if "HTTP_X_SITE" in environ:
            site.set(environ["HTTP_X_SITE"])
        return app(environ, start_response)

    return lambda *request: contextvars.Context().run(inner, *request)


if __name__ == "__main__":
    make(guarded=sys.argv[1] == "guarded").run()
