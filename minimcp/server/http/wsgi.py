"""The endpoint as a WSGI application (PEP 3333)."""

from __future__ import annotations

import contextvars
from collections.abc import Iterable, Iterator
from typing import Any

from ...wire.raw import EDGE
from ..engine import Engine
from .endpoint import Endpoint
from .exchange import Exchange
from .response import STATUS_LINES, Outbox


class WSGIApp:
    def __init__(self, engine: Engine, settings: dict[str, Any]) -> None:
        self._lifespan = engine.lifespan
        self._program = contextvars.copy_context()
        self._endpoint = Endpoint(engine, **settings)

    def __call__(self, environ: dict[str, Any], start_response: Any) -> Iterable[bytes]:
        if not self._lifespan.held:  # in the worker, so after any fork
            self._program.copy().run(self._lifespan.enter, hold=True)
        endpoint = self._endpoint
        headers = {
            name.removeprefix("HTTP_").replace("_", "-").lower(): value
            for name, value in environ.items()
            if name.startswith(("HTTP_", "CONTENT_"))
        }
        outbox = Outbox(endpoint.max_body)
        variables = self._lifespan.variables(self._program)
        exchange = endpoint.new_exchange(variables, headers, outbox.put)
        exchange.prefix = environ.get("SCRIPT_NAME", "").rstrip("/")
        exchange.query = environ.get("QUERY_STRING", "")
        size = 0
        if endpoint.declares_too_much(exchange):
            exchange.whole = False
            size = EDGE  # for the id
        elif headers.get("content-length", "").isdecimal():
            size = int(headers["content-length"])
        elif environ.get("wsgi.input_terminated"):
            size = endpoint.max_body + 1
        exchange.data = environ["wsgi.input"].read(size)
        if exchange.whole and len(exchange.data) <= endpoint.max_body:
            endpoint.serve(exchange, environ["REQUEST_METHOD"], environ.get("PATH_INFO", ""))
        else:
            exchange.whole = False
            exchange.fail(endpoint.too_large())
        status, fields, body, more = outbox.take()
        start_response(STATUS_LINES[status], list(fields))
        return _WSGIStream(exchange, outbox, body) if more else [body]


class _WSGIStream:
    """The web server calls `close` when a write fails, which is all we learn of a disconnect."""

    def __init__(self, exchange: Exchange, outbox: Outbox, first: bytes) -> None:
        self._outbox = outbox
        self._first = first
        self.close = exchange.disconnect

    def __iter__(self) -> Iterator[bytes]:
        yield self._first
        more = True
        while more:
            _, _, body, more = self._outbox.take()
            yield body
