"""The long-lived stream of a server's notices: `subscriptions/listen`, or the legacy GET."""

from __future__ import annotations

import math
import time

from ..core.jsonrpc import MCPError
from .handshake import http_status
from .link import ClientCall, object_at
from .waiting import BAD_USAGE, CONNECTION_FAILED, Waiter, run_blocking

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .link import Link


def changing_lists(capabilities: dict[str, Any]) -> list[str]:
    kinds = ("tools", "prompts", "resources")
    return [kind for kind in kinds if object_at(capabilities, kind).get("listChanged")]


class NoticeStream(ClientCall):
    """Kept open by a thread. `wanted` is the modern filter, or None for the legacy GET."""

    accepted: dict[str, Any] | None = None

    def __init__(self, link: Link, wanted: dict[str, Any] | None, opener: Waiter) -> None:
        super().__init__("subscriptions/listen", math.inf, None)
        self.link, self.opener = link, opener
        self.params = None if wanted is None else {"notifications": wanted}
        self.on_open = self._opened
        link.listener = link.listener or self
        link.client._spawn(lambda: run_blocking(self._keep_open()))

    async def opening(self) -> dict[str, Any]:
        """Wait until the server has accepted it, and give the filter that it agreed to."""
        while self.accepted is None:
            await self.opener.pause()
        return self.accepted

    def end(self) -> None:
        self.abort(MCPError(BAD_USAGE, "The stream was replaced"))
        if self.link.listener is self:
            self.link.listener = None

    def _opened(self, params: dict[str, Any]) -> None:
        if self.accepted is not None:
            self.link.client._catch_up(self.link)
        self.accepted = object_at(params, "notifications")
        self.opener.wake()

    async def _keep_open(self) -> None:
        link, delay = self.link, 0.1
        while not (link.gone or self.error):
            started, self.reply, self.headers = time.monotonic(), None, ""
            self.renew()
            try:
                await link.client._exchange(link, self, self.params, link.revision)
            except MCPError as error:
                self.opener.abort(error)
                passing = error.code == CONNECTION_FAILED or (http_status(error) or 0) >= 500
                if self.accepted is None and not passing:
                    return  # The server has no such stream.
            delay = 0.1 if time.monotonic() - started > 10 else min(delay * 2, 10)
            self.renew()
            try:
                await self.sleep(0 if link.gone else delay)
            except MCPError:
                break
        self.opener.abort(link.error or MCPError(CONNECTION_FAILED, "The session has ended"))
        if link.gone and link.listener is self:
            link.client._revive(link)
