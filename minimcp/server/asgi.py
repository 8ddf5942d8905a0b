"""The endpoint as an ASGI 3 application."""

from __future__ import annotations

import asyncio
import contextvars

from ..wire.http1 import join_headers
from .endpoint import Endpoint
from .exchange import Exchange, Outbox

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .engine import Engine


class ASGIApp:
    def __init__(self, engine: Engine, settings: dict[str, Any]) -> None:
        self._runtime = engine.runtime
        self._program = contextvars.copy_context()
        self._endpoint = Endpoint(engine, **settings)

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        if scope["type"] == "http":
            if not self._runtime.held:  # Mounted apps and Lambda get no lifespan events.
                await self._open()
            await self._serve(scope, receive, send)
        elif scope["type"] == "lifespan":
            await self._lifespan(receive, send)

    async def _open(self) -> None:
        loop = asyncio.get_running_loop()
        await asyncio.to_thread(self._program.copy().run, self._runtime.open, loop, hold=True)

    async def _close(self) -> None:
        self._endpoint.sessions.close()
        await asyncio.to_thread(self._runtime.let_go)

    async def _lifespan(self, receive: Any, send: Any) -> None:
        for action in (self._open, self._close):
            event = (await receive())["type"]
            try:
                await action()
            except Exception as error:
                await send({"type": f"{event}.failed", "message": repr(error)})
                raise
            await send({"type": f"{event}.complete"})

    async def _serve(self, scope: Any, receive: Any, send: Any) -> None:
        endpoint, loop, ready = self._endpoint, asyncio.get_running_loop(), asyncio.Event()

        def wake() -> None:
            if asyncio._get_running_loop() is loop:
                ready.set()
            elif not loop.is_closed():
                loop.call_soon_threadsafe(ready.set)

        fields = [(k.decode("latin-1").lower(), v.decode("latin-1")) for k, v in scope["headers"]]
        outbox = Outbox(endpoint.max_body, wake)
        exchange = Exchange(endpoint, join_headers(fields), outbox.put)
        exchange.loop, exchange.variables = loop, self._runtime.variables(self._program)
        exchange.prefix = scope.get("root_path", "").rstrip("/")
        exchange.query = scope.get("query_string", b"").decode("latin-1")
        parts, size, more = [], 0, not endpoint.declares_too_much(exchange)
        while more and size <= endpoint.max_body:
            event = await receive()
            if event["type"] == "http.disconnect":
                return
            parts.append(event.get("body", b""))
            size, more = size + len(parts[-1]), event.get("more_body", False)
        if not parts or size > endpoint.max_body:
            exchange.fail(endpoint.too_large())
        else:
            exchange.data = b"".join(parts)
            path = scope["path"]
            mounted = f"{path}/".startswith(f"{exchange.prefix}/")
            endpoint.serve(exchange, scope["method"], path[len(exchange.prefix) * mounted :])
        await _send_response(exchange, outbox, ready, receive, send)


async def _send_response(
    exchange: Exchange, outbox: Outbox, ready: asyncio.Event, receive: Any, send: Any
) -> None:
    watchers: list[asyncio.Task[None]] = []

    async def watch() -> None:
        while (await receive())["type"] != "http.disconnect":
            await asyncio.sleep(0.1)
        ready.set()

    # A task costs more than a quick call, so only a call that takes a while is watched.
    loop = exchange.loop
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
                fields = [(k.lower().encode(), v.encode("latin-1", "replace")) for k, v in headers]
                await send({"type": "http.response.start", "status": status, "headers": fields})
            await send({"type": "http.response.body", "body": body, "more_body": more})
    finally:
        timer.cancel()
        for watcher in watchers:
            watcher.cancel()
        if more:
            exchange.disconnect()
