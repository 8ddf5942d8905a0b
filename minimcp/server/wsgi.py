"""The endpoint as a WSGI application (PEP 3333)."""

from __future__ import annotations

import contextvars

from .endpoint import Endpoint
from .exchange import STATUS_LINES, Exchange, Outbox

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator
    from typing import Any

    from .engine import Engine


class WSGIApp:
    def __init__(self, engine: Engine, settings: dict[str, Any]) -> None:
        self._runtime = engine.runtime
        self._program = contextvars.copy_context()
        self._endpoint = Endpoint(engine, **settings)

    def __call__(self, environ: dict[str, Any], start_response: Any) -> Iterable[bytes]:
        if not self._runtime.held:  # in the worker, so after any fork
            self._program.copy().run(self._runtime.open, hold=True)
        endpoint = self._endpoint
        headers = {
            name.removeprefix("HTTP_").replace("_", "-").lower(): value
            for name, value in environ.items()
            if name.startswith(("HTTP_", "CONTENT_"))
        }
        outbox = Outbox(endpoint.max_body)
        exchange = Exchange(endpoint, headers, outbox.put)
        exchange.blocking, exchange.variables = True, self._runtime.variables(self._program)
        exchange.prefix = environ.get("SCRIPT_NAME", "").rstrip("/")
        exchange.query = environ.get("QUERY_STRING", "")
        length = headers.get("content-length", "")
        if not (refused := endpoint.declares_too_much(exchange)):
            unknown = endpoint.max_body + 1 if environ.get("wsgi.input_terminated") else 0
            exchange.data = environ["wsgi.input"].read(
                int(length) if length.isdecimal() else unknown
            )
        if refused or len(exchange.data) > endpoint.max_body:
            exchange.fail(endpoint.too_large())
        else:
            endpoint.serve(exchange, environ["REQUEST_METHOD"], environ.get("PATH_INFO", ""))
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
