"""One raw client for each way into a server, so that a test can try them all."""

import contextlib
import json
import socket
import socketserver
import threading
from wsgiref import simple_server

import scheduled_server
import uvicorn
from rawclient import DirectClient, HandleClient, PipeClient, WebClient, eventually
from wirecheck import NEWEST

BUSY = -31503
WEB_WAYS = ["http", "asgi", "wsgi"]
STREAMING_WAYS = ["stdio", "connect", *WEB_WAYS]
WAYS = [*STREAMING_WAYS, "handle"]


class ThreadedHandleClient(HandleClient):
    """Each request has a thread of its own, since `handle` waits for the reply."""

    def __init__(self, server, *arguments):
        super().__init__(server, *arguments)
        self.close = server.close

    def send(self, message):
        if "id" in message:
            threading.Thread(
                target=self.send_bytes, args=[json.dumps(message)], daemon=True
            ).start()
        else:
            super().send(message)


class ThreadedWSGIServer(socketserver.ThreadingMixIn, simple_server.WSGIServer):
    daemon_threads = True
    request_queue_size = 128


class QuietHandler(simple_server.WSGIRequestHandler):
    def log_message(self, *details):
        pass


@contextlib.contextmanager
def under_wsgi(server):
    app = server.wsgi_app()
    with simple_server.make_server("127.0.0.1", 0, app, ThreadedWSGIServer, QuietHandler) as web:
        threading.Thread(target=web.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{web.server_port}/mcp"
        finally:
            web.shutdown()
            server.close()


@contextlib.contextmanager
def under_asgi(server):
    options = {"log_config": None, "ws": "none", "timeout_graceful_shutdown": 1}
    web = uvicorn.Server(uvicorn.Config(server.asgi_app(), loop="none", **options))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        thread = threading.Thread(target=web.run, args=[[listener]], daemon=True)
        thread.start()
        try:
            eventually(lambda: web.started)
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        finally:
            web.should_exit = True
            thread.join(20)


@contextlib.contextmanager
def built_in(server, **settings):
    """The thread that starts it is the one to pump a serial server, so that is not the test's."""
    started = []

    def serve():
        started.append(server.start("http", port=0, shutdown_timeout=0, **settings))
        started[0].wait()

    thread = threading.Thread(target=serve, daemon=True)
    thread.start()
    service = eventually(lambda: started)[0]
    try:
        yield service.url
    finally:
        service.stop()
        thread.join(20)


def on_the_web(way, server):
    """A context manager that gives the endpoint's URL."""
    return {"http": built_in, "asgi": under_asgi, "wsgi": under_wsgi}[way](server)


@contextlib.contextmanager
def client_of(server, way, revision=NEWEST):
    with contextlib.ExitStack() as stack:
        if way in WEB_WAYS:
            client = WebClient(stack.enter_context(on_the_web(way, server)), revision)
        else:
            client = {"connect": DirectClient, "handle": ThreadedHandleClient}[way](
                server, revision
            )
        yield stack.enter_context(client)


def scheduled(way, revision=NEWEST, **settings):
    """A client of a new scheduled_server.py."""
    if way == "stdio":
        return PipeClient([scheduled_server.__file__, json.dumps(settings)], revision)
    return client_of(scheduled_server.make(**settings), way, revision)


def begin(client, name, **arguments):
    return client.begin("tools/call", {"name": name, "arguments": arguments})


def count(client, event):
    """How often something has happened in scheduled_server.py."""
    return client.call("counts")["structuredContent"].get(event, 0)


def outcome(reply):
    """The text of a result, or the message of an error."""
    if "error" in reply:
        return reply["error"]["message"]
    return reply["result"]["content"][0]["text"]
