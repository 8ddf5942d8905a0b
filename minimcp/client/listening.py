"""A server's notices: asking for them, and keeping their stream open through every failure."""

from __future__ import annotations

import contextlib
import math
import time

from ..base.codes import BAD_USAGE, LOCAL_CODES, SERVER_BUSY
from ..core.jsonrpc import INVALID_PARAMS, INVALID_REQUEST, METHOD_NOT_FOUND, MCPError
from ..wire.codec import JsonObject
from .callbacks import client_capabilities
from .errors import ended_error, http_status
from .link import ClientCall
from .peer import ServerPeer
from .results import object_at
from .threads import run_blocking
from .waiting import Waiter

STREAM_PATIENCE = 2  # seconds. Some proxies hold back a stream until its first event.


async def ask_for_notices(peer: ServerPeer, timeout: float) -> None:
    """Ask a new peer for logs and changes. A server that declines is still of use."""
    settings = peer.settings
    params = None
    wanted: object
    if peer.modern:
        wanted = params = _listen_params(peer, settings.uris)
    else:  # Over legacy HTTP, what concerns no call comes on a GET.
        listens = client_capabilities(settings) or settings.on_change or settings.on_log
        wanted = listens and not peer.link.shared
    if wanted:
        with contextlib.suppress(MCPError):
            opener = Waiter("listen", STREAM_PATIENCE, peer.threads)
            stream = peer.listener = NoticeStream(peer, params, opener)
            await stream.opening()
    if peer.modern:
        return
    requests = [("resources/subscribe", {"uri": uri}) for uri in settings.uris]
    if settings.on_log and "logging" in peer.capabilities:
        requests.append(("logging/setLevel", {"level": "debug"}))
    for method, params in requests:
        try:
            await peer.exchange(ClientCall(method, timeout, peer.threads), params)
        except MCPError as error:
            if error.code in LOCAL_CODES or error.code == SERVER_BUSY:
                raise


def _listen_params(peer: ServerPeer, uris: list[str]) -> JsonObject | None:
    """For these resources and for the lists, unless nothing is wanted."""
    wanted: JsonObject = {f"{kind}ListChanged": True for kind in peer.changing_lists()}
    if uris:
        wanted["resourceSubscriptions"] = uris
    return {"notifications": wanted} if wanted else None


async def replace_stream(peer: ServerPeer, uris: list[str], added: str, opener: Waiter) -> None:
    """A modern stream's filter is fixed, so a change of subscriptions takes a new stream."""
    unwanted: ClientCall | None = None  # the new stream until it is accepted, and then the old
    try:
        if params := _listen_params(peer, uris):
            unwanted = stream = NoticeStream(peer, params, opener)
            accepted = await stream.opening()
            if added in uris and added not in (accepted.get("resourceSubscriptions") or ()):
                raise MCPError(BAD_USAGE, f"The server does not report changes to {added}")
        unwanted, peer.listener = peer.listener, unwanted
    finally:
        if unwanted:
            unwanted.abort(ended_error())


def _is_lasting(error: MCPError) -> bool:
    """Whether asking again would get the same refusal."""
    if status := http_status(error):
        return status < 500 and status not in (408, 409, 425, 429)
    return error.code in (METHOD_NOT_FOUND, INVALID_REQUEST, INVALID_PARAMS, BAD_USAGE)


class NoticeStream(ClientCall):
    """`subscriptions/listen`, or with no params the legacy GET. A thread keeps it open."""

    is_stream = True
    _accepted: JsonObject | None = None
    _had_gap = False

    def __init__(self, peer: ServerPeer, params: JsonObject | None, opener: Waiter) -> None:
        super().__init__("subscriptions/listen", math.inf, peer.threads)
        self.loop = None  # It waits on its own thread.
        self._peer = peer
        self._opener = opener
        peer.threads.spawn(lambda: run_blocking(self._keep_open(params)))

    async def opening(self) -> JsonObject:
        """Wait until the server has accepted it, and give the filter that it agreed to."""
        while self._accepted is None:
            await self._opener.pause()
        return self._accepted

    def opened(self, params: JsonObject) -> None:
        if self._had_gap:
            self._peer.catch_up()
        self._accepted = object_at(params, "notifications")
        self._opener.wake()

    async def _keep_open(self, params: JsonObject | None) -> None:
        delay = 0.1
        while not (self._peer.error or self.error):
            started = time.monotonic()
            self.reply = None
            try:
                await self._peer.exchange(self, params)
            except MCPError as error:
                self._opener.abort(error)
                if self._accepted is None and _is_lasting(error):
                    return  # The server has no such stream.
            self._had_gap = True
            if time.monotonic() - started > 10:
                delay = 0.05
            delay = min(delay * 2, 10)
            with contextlib.suppress(MCPError):
                await self.sleep(delay)
        self._opener.abort(ended_error())
