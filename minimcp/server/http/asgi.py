"""The endpoint as an ASGI 3 application."""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import threading
from typing import Any

from ...wire.http1 import join_headers
from ..engine import Engine
from .endpoint import Endpoint
from .exchange import Exchange
from .response import Outbox


class ASGIApp:
    def __init__(self, engine: Engine, settings: dict[str, Any]) -> None:
        self._lifespan = engine.lifespan
        self._program = contextvars.copy_context()
        self._endpoint = Endpoint(engine, **settings)

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        if scope["type"] == "http":
            if not self._lifespan.held:  # Mounted apps and Lambda get no lifespan events.
                await self._open()
            await self._serve(scope, receive, send)
        elif scope["type"] == "lifespan":
            await self._follow_lifespan(receive, send)

    async def _open(self) -> None:
        loop = asyncio.get_running_loop()
        await asyncio.to_thread(self._program.copy().run, self._lifespan.enter, loop, hold=True)

    async def _close(self) -> None:
        self._endpoint.sessions.close()
        await asyncio.to_thread(self._lifespan.let_go)

    async def _follow_lifespan(self, receive: Any, send: Any) -> None:
        for action in (self._open, self._close):
            event = (await receive())["type"]
            try:
                await action()
            except Exception as error:
                await send({"type": f"{event}.failed", "message": repr(error)})
                raise
            await send({"type": f"{event}.complete"})

    async def _serve(self, scope: Any, receive: Any, send: Any) -> None:
        endpoint = self._endpoint
        loop = asyncio.get_running_loop()
        thread = threading.get_ident()
        ready = asyncio.Event()

        def wake() -> None:
            if threading.get_ident() == thread:
                ready.set()
            else:
                with contextlib.suppress(RuntimeError):  # The loop has closed.
                    loop.call_soon_threadsafe(ready.set)

        fields = []
        for name, value in scope["headers"]:
            fields.append((name.decode("latin-1").lower(), value.decode("latin-1")))
        outbox = Outbox(endpoint.max_body, wake)
        variables = self._lifespan.variables(self._program)
        exchange = endpoint.new_exchange(variables, join_headers(fields), outbox.put)
        exchange.loop = loop
        exchange.prefix = scope.get("root_path", "").rstrip("/")
        exchange.query = scope.get("query_string", b"").decode("latin-1")
        if not await self._read_body(exchange, receive):
            return
        if exchange.whole:
            path = scope["path"]
            if f"{path}/".startswith(f"{exchange.prefix}/"):
                path = path.removeprefix(exchange.prefix)
            endpoint.serve(exchange, scope["method"], path)
        else:
            exchange.fail(endpoint.too_large())
        await _send_response(exchange, outbox, ready, receive, send)

    async def _read_body(self, exchange: Exchange, receive: Any) -> bool:
        """False if the client has gone. Of a body that is too large, the start gives the id."""
        room = -1 if self._endpoint.declares_too_much(exchange) else self._endpoint.max_body
        parts = []
        while True:
            event = await receive()
            if event["type"] == "http.disconnect":
                return False
            parts.append(event.get("body", b""))
            room -= len(parts[-1])
            if room < 0 or not event.get("more_body"):
                exchange.whole = room >= 0
                exchange.data = b"".join(parts)
                return True


async def _send_response(
    exchange: Exchange, outbox: Outbox, ready: asyncio.Event, receive: Any, send: Any
) -> None:
    watchers: list[asyncio.Task[None]] = []

    async def watch() -> None:
        while (await receive())["type"] != "http.disconnect":
            await asyncio.sleep(0.1)
        ready.set()

    # A task costs more than a quick call, so only a call that takes a while is watched.
    loop = asyncio.get_running_loop()
    timer = loop.call_later(0.005, lambda: watchers.append(loop.create_task(watch())))
    more = True
    try:
        while more and not (watchers and watchers[0].done()):
            if outbox.pieces.empty():
                await ready.wait()
                ready.clear()
                continue
            status, headers, body, more = outbox.take()
            if status:
                fields = []
                for name, value in headers:
                    fields.append((name.lower().encode(), value.encode("latin-1", "replace")))
                await send({"type": "http.response.start", "status": status, "headers": fields})
            await send({"type": "http.response.body", "body": body, "more_body": more})
    finally:
        timer.cancel()
        for watcher in watchers:
            watcher.cancel()
        if more:
            exchange.disconnect()
