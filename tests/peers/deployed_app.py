"""One server in each form that a web server can load."""

import asyncio
import contextlib
import os
import sys
import time

from minimcp import Context, InputRequiredResult, MCPServer

QUESTION = {"method": "roots/list"}


@contextlib.asynccontextmanager
async def lifespan(server):
    print(f"entered {os.getpid()}", file=sys.stderr, flush=True)
    yield os.getpid(), asyncio.get_running_loop()
    print(f"left {os.getpid()}", file=sys.stderr, flush=True)


server = MCPServer("deployed", lifespan=lifespan, state_key=os.environ.get("MCP_STATE_KEY"))


@server.tool
async def process(ctx: Context):
    assert ctx.lifespan_context == (os.getpid(), asyncio.get_running_loop())
    return str(os.getpid())


@server.tool
def await_file(path: str, ctx: Context):
    ctx.report_progress(os.getpid())
    deadline = time.monotonic() + 30
    while not os.path.exists(path) and time.monotonic() < deadline:
        time.sleep(0.005)
    return str(os.getpid())


@server.tool
def ask_statelessly(ctx: Context):
    if ctx.request_state is None:
        return InputRequiredResult(input_requests={"answer": QUESTION}, request_state=os.getpid())
    return f"asked by {ctx.request_state}, answered to {os.getpid()}"


@server.tool
def ask_and_wait(ctx: Context):
    return str(len(ctx.list_roots().roots))


asgi, wsgi = server.asgi_app(sse_path="/sse"), server.wsgi_app(sse_path="/sse")


def in_starlette():
    from starlette.applications import Starlette
    from starlette.responses import JSONResponse
    from starlette.routing import Mount, Route

    @contextlib.asynccontextmanager
    async def closing(site):
        yield
        await asyncio.to_thread(server.close)

    routes = [Route("/", lambda _: JSONResponse("home")), Mount("/tools", asgi)]
    return Starlette(routes=routes, lifespan=closing)


def in_flask():
    from flask import Flask, jsonify
    from werkzeug.middleware.dispatcher import DispatcherMiddleware

    site = Flask(__name__)
    site.add_url_rule("/", "home", lambda: jsonify("home"))
    site.wsgi_app = DispatcherMiddleware(site.wsgi_app, {"/tools": wsgi})
    return site
