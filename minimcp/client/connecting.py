"""Requests on a live link: connecting, reconnecting, and keeping subscriptions throughout."""

from __future__ import annotations

import math
import threading
import time

from ..core.jsonrpc import UNSUPPORTED_VERSION, MCPError
from .handshake import Handshake, http_status
from .link import ClientCall, InProcessLink, object_at
from .listening import NoticeStream, changing_lists
from .results import ServerInfo
from .session import ClientSession
from .waiting import (
    BAD_REPLY,
    BAD_USAGE,
    CONNECTION_FAILED,
    LOCAL_CODES,
    REQUEST_TIMEOUT,
    Waiter,
    run_blocking,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .link import Link


MAX_INPUT_ROUNDS = 50


class Connector(ClientSession):
    async def _request(
        self,
        method: str,
        params: Any,
        timeout: float | None = None,
        on_progress: Any = None,
        headers: str = "",
    ) -> dict[str, Any]:
        """The final result, after any rounds of input (basic/patterns/mrtr)."""
        loop, resent, sending = self._loop(), False, params
        timeout = self._timeout if timeout is None else timeout
        for round in range(MAX_INPUT_ROUNDS):
            link = self._link
            if link is None or link.gone:
                link = await self._connected(loop, timeout)
            call = ClientCall(method, timeout, loop)
            call.hosts, call.on_progress, call.headers = True, on_progress, headers
            try:
                result = await self._exchange(link, call, sending, link.revision)
            except MCPError as error:
                if error.code == UNSUPPORTED_VERSION and self._is_url:  # It has been redeployed.
                    link.gone = call.refused = True
                if resent or not call.refused:
                    raise
                resent = True
                continue
            kind = result.get("resultType", "complete")
            if kind == "complete":
                return result
            if kind != "input_required":
                raise MCPError(BAD_REPLY, f"The result has the unknown resultType {kind!r:.80}")
            sending = dict(params)
            if "requestState" in result:
                sending["requestState"] = result["requestState"]
            if questions := object_at(result, "inputRequests"):
                sending["inputResponses"] = {
                    key: await self._callbacks.answer(loop is not None, question)
                    for key, question in questions.items()
                }
            else:  # It only wants to be asked again.
                await Waiter(method, math.inf, loop).sleep(0.02 * round)
        raise MCPError(BAD_REPLY, f"{method} still wants input after {MAX_INPUT_ROUNDS} rounds")

    async def _enter_gate(self, loop: Any, timeout: float) -> None:
        """Threads and tasks share this lock, and it is seldom wanted, so they poll it."""
        # Whoever holds it is bound by the usual time-out, but may be waiting for a login.
        nap = Waiter("connect", timeout if timeout < self._timeout else math.inf, loop)
        failure, not_before = self._failure, min(self._not_before, time.monotonic() + timeout / 2)
        while True:
            if self._closed.is_set():
                raise MCPError(BAD_USAGE, "The client is closed")
            if self._failure and self._failure is not failure:  # the try that we were waiting for
                raise MCPError(self._failure.code, self._failure.message, self._failure.data)
            if time.monotonic() >= not_before and self._gate.acquire(False):
                return
            await nap.sleep(0.01)

    async def _connected(self, loop: Any, timeout: float) -> Link:
        if (link := self._link) and not link.gone:
            return link
        await self._enter_gate(loop, timeout)
        try:
            if (link := self._link) and not link.gone:
                return link
            for old in self._links.copy():
                if isinstance(old.listener, NoticeStream):
                    old.listener.end()
                if not old.pending:
                    await self._drop(old, loop)
            link = await self._negotiate(loop, timeout)
            try:
                await self._restore(link, loop, timeout)
            except BaseException:
                await self._drop(link, loop)
                raise
            again, self._link, self._failure, self._back_off = self._link, link, None, 0.0
            if again:
                self._catch_up(link)
            return link
        except MCPError as error:
            if error.code == REQUEST_TIMEOUT and timeout < self._timeout:
                raise  # One hasty caller's failure is not the others'.
            self._failure, self._back_off = error, min(self._back_off * 2 + 0.05, 5.0)
            self._not_before = time.monotonic() + self._back_off
            raise
        finally:
            self._gate.release()

    def _new_link(self, sse: bool) -> Link:
        if self._is_url:
            from .remote import OldSSELink, RemoteLink

            return (OldSSELink if sse else RemoteLink)(self, self._target, *self._options)
        if hasattr(self._target, "connect"):
            return InProcessLink(self, self._target)
        from .child import ChildLink

        return ChildLink(self, self._target, *self._options)

    async def _drop(self, link: Link, loop: Any) -> None:
        reason = MCPError(CONNECTION_FAILED, "The session has ended")
        await Waiter("close", math.inf, loop).offload(lambda: link.close(reason))
        self._links = [other for other in self._links if other is not link]

    async def _negotiate(self, loop: Any, timeout: float) -> Link:
        sse, first = self._transport == "sse", None
        probe = not (sse or self._forced)
        while True:
            link = self._new_link(sse)
            self._links.append(link)
            try:
                if self._closed.is_set():
                    raise MCPError(BAD_USAGE, "The client is closed")
                found = await Handshake(link, self._forced, timeout, loop).run(probe)
                break
            except MCPError as error:
                await self._drop(link, loop)
                if not (sse or self._transport) and http_status(error) in (400, 404, 405):
                    sse, first = True, error  # streamable-http, "HTTP+SSE Transport"
                elif not (probe and error.code == CONNECTION_FAILED and not self._is_url):
                    if first and http_status(error) not in (401, 403):
                        raise first from None  # It says more than the failed fallback does.
                    raise
                probe = False  # Some legacy servers exit on it.
            except BaseException:
                await self._drop(link, loop)
                raise
        self.server_info = ServerInfo(object_at(found, "serverInfo"))
        self.capabilities = object_at(found, "capabilities")
        self.instructions = found.get("instructions")
        self.protocol_version = link.revision.name if link.revision else None
        self._tools = {}
        return link

    async def _restore(self, link: Link, loop: Any, timeout: float) -> None:
        """Ask a new link for logs and notices. A server that declines is still of use."""
        callbacks, revision = self._callbacks, link.revision
        wishes: list[tuple[str, Any]] = []
        if revision and revision.modern:
            wanted = self._filter(self._uris) or None
        else:
            asked = callbacks.capabilities or callbacks.on_change or callbacks.on_log
            wanted = {} if asked and not link.shared else None
            wishes = [("resources/subscribe", {"uri": uri}) for uri in self._uris]
            if callbacks.on_log and "logging" in self.capabilities:
                wishes.append(("logging/setLevel", {"level": "debug"}))
        try:
            if wanted is not None:  # Some proxies hold back a stream until its first event.
                await NoticeStream(link, wanted or None, Waiter("listen", 2, loop)).opening()
        except MCPError:
            pass
        for method, params in wishes:
            try:
                await self._exchange(link, ClientCall(method, timeout, loop), params, revision)
            except MCPError as error:
                if error.code in LOCAL_CODES:
                    raise

    def _filter(self, uris: list[str]) -> dict[str, Any]:
        lists = changing_lists(self.capabilities) if self._callbacks.on_change else []
        wanted: dict[str, Any] = {f"{kind}ListChanged": True for kind in lists}
        return {**wanted, "resourceSubscriptions": uris} if uris else wanted

    async def _watch(self, uri: str, wanted: bool) -> None:
        """Subscribe or unsubscribe. A modern stream's filter is fixed, so it is replaced."""
        loop = self._loop()
        link = await self._connected(loop, self._timeout)
        modern = link.revision and link.revision.modern
        if not modern:
            await self._request(
                "resources/" + ("subscribe" if wanted else "unsubscribe"), {"uri": uri}
            )
        await self._enter_gate(loop, self._timeout)
        try:
            uris = [other for other in self._uris if other != uri] + [uri] * wanted
            old, new = link.listener, None
            if modern and (notices := self._filter(uris)):
                new = NoticeStream(link, notices, Waiter("subscribe", self._timeout, loop))
                try:
                    accepted = await new.opening()
                    if wanted and uri not in (accepted.get("resourceSubscriptions") or ()):
                        raise MCPError(BAD_USAGE, f"The server does not report changes to {uri}")
                except BaseException:
                    new.end()
                    raise
            if modern:
                link.listener = new
                if isinstance(old, NoticeStream):
                    old.end()
            self._uris = uris
        finally:
            self._gate.release()

    def _catch_up(self, link: Link) -> None:
        """After a gap in the stream of notices, anything may have changed."""
        self._tools = {}
        for kind in changing_lists(self.capabilities):
            self._defer(link, {"method": f"notifications/{kind}/list_changed", "params": {}})
        for uri in self._uris:
            self._defer(link, {"method": "notifications/resources/updated", "params": {"uri": uri}})

    def _revive(self, link: Link) -> None:
        """A client that only listens makes no next call, so the lost stream's thread reconnects."""
        delay = 0.2
        while self._is_url and self._callbacks.on_change and not self._closed.wait(delay):
            try:
                if self._link is link:
                    run_blocking(self._connected(None, self._timeout))
                return
            except MCPError:
                delay = min(delay * 2, 30)

    def _shut_down(self) -> None:
        self._closed.set()
        self._link = None
        self._notices.jobs.clear()
        self._questions.jobs.clear()
        for future in self._callbacks.running.copy():
            future.cancel()
        for link in self._links.copy():
            link.close(MCPError(BAD_USAGE, "The client is closed"))
        self._links = []
        end = time.monotonic() + 3  # A callback of the user's may never return.
        for thread in self._threads - {threading.current_thread()}:
            thread.join(max(end - time.monotonic(), 0))
