"""A server's notices: asking for them, and keeping their stream open through every failure."""

from __future__ import annotations

import math
import time

from ..base.codes import BAD_USAGE, LOCAL_CODES, SERVER_BUSY
from ..core.jsonrpc import INVALID_PARAMS, INVALID_REQUEST, METHOD_NOT_FOUND, MCPError
from .link import ClientCall, object_at
from .waiting import Waiter, ended_error, http_status, run_blocking

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .link import Link


def _changing_lists(link: Link) -> list[str]:
    """The lists that the server reports changes to, and that the user wants to hear of."""
    client = link.client
    kinds = ("tools", "prompts", "resources") if client._callbacks.on_change else ()
    return [kind for kind in kinds if object_at(client.capabilities, kind).get("listChanged")]


async def ask_for_notices(link: Link, loop: Any, timeout: float) -> None:
    """Ask a new link for logs and changes. A server that declines is still of use."""
    client, callbacks = link.client, link.client._callbacks
    opener = Waiter("listen", 2, loop)  # Some proxies hold back a stream until its first event.
    try:
        if link.modern:
            link.listener = notice_stream(link, client._uris, opener)
        elif not link.shared and (
            callbacks.capabilities or callbacks.on_change or callbacks.on_log
        ):
            link.listener = NoticeStream(link, None, opener)
        if link.listener:
            await link.listener.opening()
    except MCPError:
        pass
    wishes = [("resources/subscribe", {"uri": uri}) for uri in client._uris]
    if callbacks.on_log and "logging" in client.capabilities:
        wishes.append(("logging/setLevel", {"level": "debug"}))
    for method, params in [] if link.modern else wishes:
        try:
            await link.exchange(ClientCall(method, timeout, loop), params)
        except MCPError as error:
            if error.code in LOCAL_CODES or error.code == SERVER_BUSY:
                raise


def notice_stream(link: Link, uris: list[str], opener: Waiter) -> NoticeStream | None:
    """A modern stream for these resources and for the lists, unless nothing is wanted."""
    wanted: dict[str, Any] = {f"{kind}ListChanged": True for kind in _changing_lists(link)}
    if uris:
        wanted["resourceSubscriptions"] = uris
    return NoticeStream(link, {"notifications": wanted}, opener) if wanted else None


async def replace_stream(link: Link, uris: list[str], added: str | None, opener: Waiter) -> None:
    """A modern stream's filter is fixed, so a change of subscriptions takes a new stream."""
    stream = notice_stream(link, uris, opener)
    try:
        accepted = await stream.opening() if stream else {}
        if added and added not in (accepted.get("resourceSubscriptions") or ()):
            raise MCPError(BAD_USAGE, f"The server does not report changes to {added}")
        stream, link.listener = link.listener, stream
    finally:
        if stream:  # the old one, or the new one if it failed
            stream.abort(ended_error())


def catch_up(link: Link) -> None:
    """After a gap in the stream of notices, anything may have changed."""
    link.missed = False
    link.client._tools = {}
    for kind in _changing_lists(link):
        link.defer({"method": f"notifications/{kind}/list_changed", "params": {}})
    for uri in link.client._uris:
        link.defer({"method": "notifications/resources/updated", "params": {"uri": uri}})


def _is_lasting(error: MCPError) -> bool:
    """Whether asking again would get the same refusal."""
    if status := http_status(error):
        return status < 500 and status not in (408, 409, 425, 429)
    return error.code in (METHOD_NOT_FOUND, INVALID_REQUEST, INVALID_PARAMS, BAD_USAGE)


class NoticeStream(ClientCall):
    """`subscriptions/listen`, or with no params the legacy GET. A thread keeps it open."""

    accepted: dict[str, Any] | None = None

    def __init__(self, link: Link, params: dict[str, Any] | None, opener: Waiter) -> None:
        super().__init__("subscriptions/listen", math.inf, None)
        self.link, self.params, self.opener = link, params, opener
        self.on_open = self._opened
        link.client._spawn(lambda: run_blocking(self._keep_open()))

    async def opening(self) -> dict[str, Any]:
        """Wait until the server has accepted it, and give the filter that it agreed to."""
        while self.accepted is None:
            await self.opener.pause()
        return self.accepted

    def _opened(self, params: dict[str, Any]) -> None:
        if self.link.missed:
            catch_up(self.link)
        self.accepted = object_at(params, "notifications")
        self.opener.wake()

    async def _keep_open(self) -> None:
        link, delay = self.link, 0.1
        while not (link.gone or self.error):
            started, self.reply = time.monotonic(), None
            try:
                await link.exchange(self, self.params)
            except MCPError as error:
                self.opener.abort(error)
                if self.accepted is None and _is_lasting(error):
                    return  # The server has no such stream.
            if not self.error:  # or else another stream has taken its place
                link.missed = True
            delay = 0.1 if time.monotonic() - started > 10 else min(delay * 2, 10)
            self.renew()  # A refusal shortens the deadline.
            try:
                await self.sleep(0 if link.gone else delay)
            except MCPError:
                break
        self.opener.abort(link.error or ended_error())
        if link.gone and link.listener is self:
            link.client._revive(link)
