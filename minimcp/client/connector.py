"""A client's life: choosing a link, connecting, reconnecting and closing."""

from __future__ import annotations

import contextlib
import math
import os
import time
import weakref
from typing import Callable

from ..base.codes import CONNECTION_FAILED
from ..core.jsonrpc import MCPError
from ..wire.codec import JsonObject
from .errors import closed_error, ended_error, http_status
from .handshake import Handshake
from .inprocess import HandleOnlyLink, InProcessLink
from .link import Link
from .listening import ask_for_notices
from .peer import ServerPeer
from .settings import ClientSettings
from .threads import ClientThreads, run_blocking
from .waiting import SharedWork, Waiter


def _new_link(peer: ServerPeer, sse: bool) -> Link:
    target = peer.settings.target
    if peer.settings.is_url:
        from .http.links import HTTPLink, OldSSELink

        return OldSSELink(peer) if sse else HTTPLink(peer)
    if hasattr(target, "connect"):
        return InProcessLink(peer)
    if hasattr(target, "handle"):
        return HandleOnlyLink(peer)
    from .stdio import ChildLink

    return ChildLink(peer)


def _close_at_exit(reference: weakref.ref[Connector]) -> None:
    """The reference is weak, so that a client which is dropped can be collected."""
    connector = reference()
    if connector and not connector.threads.closed.is_set():
        run_blocking(connector.close())


class Connector:
    """Keeps a live peer. It serves one process, and only until it is closed."""

    last_link: Link | None = None
    _peer: ServerPeer | None = None
    _back_off = 0.0

    def __init__(
        self,
        settings: ClientSettings,
        is_async: bool,
        on_start: Callable[[JsonObject], None],
    ) -> None:
        self.threads = ClientThreads(is_async)
        self.connecting = SharedWork()  # Its turn is also taken to change subscriptions.
        self.listing = SharedWork()
        self.pid = os.getpid()
        self._settings = settings
        self._on_start = on_start
        self._peers: set[ServerPeer] = set()  # also those that start, or finish their last calls
        weakref.finalize(self, _close_at_exit, weakref.ref(self))

    def live_peer(self) -> ServerPeer | None:
        peer = self._peer
        return peer if peer and not peer.error else None

    async def connect(self, timeout: float) -> ServerPeer:
        async with self.connecting.turn(Waiter("connect", timeout, self.threads)):
            if peer := self.live_peer():
                return peer
            for old in self._peers.copy():
                if not old.pending:
                    await self._drop(old, ended_error())
            try:
                peer = await self._find_peer(timeout)
            except MCPError:
                self._back_off = min(self._back_off * 2 + 0.05, 5)
                self.connecting.not_before = time.monotonic() + self._back_off
                raise
            self._back_off = 0
            former, self._peer = self._peer, peer
            if former:
                peer.catch_up()
            return peer

    async def _find_peer(self, timeout: float) -> ServerPeer:
        """Try the usual way, and then the way of an old server."""
        settings = self._settings
        sse = settings.transport == "sse"
        probe = not (sse or settings.forced)
        try:
            return await self._start(timeout, probe, sse)
        except MCPError as error:
            first = error
        if probe and not settings.is_url and first.code == CONNECTION_FAILED:
            return await self._start(timeout)  # It has exited on the probe.
        if not settings.transport and http_status(first) in (400, 404, 405):
            try:  # streamable-http, "HTTP+SSE Transport"
                return await self._start(timeout, sse=True)
            except MCPError as error:  # Unless it asks for a login, the first failure says more.
                if http_status(error) in (401, 403):
                    raise
        raise first

    async def _start(self, timeout: float, probe: bool = False, sse: bool = False) -> ServerPeer:
        peer = ServerPeer(self._settings, self.threads, self._on_retire)
        peer.link = self.last_link = _new_link(peer, sse)
        self._peers.add(peer)
        try:
            if self.threads.closed.is_set():
                raise closed_error()
            await peer.link.open(Waiter("connect", timeout, self.threads))
            self._on_start(await Handshake(peer, timeout).run(probe))
            await ask_for_notices(peer, timeout)
            return peer
        except BaseException:
            await self._drop(peer, ended_error())
            raise

    def _on_retire(self, peer: ServerPeer) -> None:
        """A client that only listens makes no next call, so a thread reconnects."""
        if peer is self._peer and self._settings.is_url and self._settings.on_change:
            with contextlib.suppress(MCPError):
                self.threads.spawn(self._reconnect)

    def _reconnect(self) -> None:
        while not (self.threads.closed.wait(0.2 + self._back_off) or self.live_peer()):
            with contextlib.suppress(MCPError):
                run_blocking(self.connect(self._settings.timeout))

    async def _drop(self, peer: ServerPeer, error: MCPError) -> None:
        await Waiter("close", math.inf, self.threads).offload(peer.close, error)
        self._peers.discard(peer)

    async def close(self) -> None:
        if self.pid != os.getpid():  # After a fork, the links and threads are the parent's.
            return
        self.threads.closed.set()
        self._peer = None
        for peer in self._peers.copy():
            await self._drop(peer, closed_error())
        await Waiter("close", math.inf, self.threads).offload(self.threads.close)
