"""A client's settings and its life: connecting, reconnecting and closing."""

from __future__ import annotations

import atexit
import itertools
import math
import os
import threading
import time
import weakref

from ..base.codes import BAD_REPLY, BAD_USAGE, CONNECTION_FAILED, REQUEST_TIMEOUT
from ..core.jsonrpc import UNSUPPORTED_VERSION, MCPError
from ..core.lifecycle import META_CAPABILITIES, META_CLIENT, META_LOG_LEVEL, REVISIONS
from ..schema.problems import shown_value
from ..wire.codec import MAX_MESSAGE_SIZE
from .callbacks import Callbacks, Errands, log_client_warning
from .handshake import CLIENT_INFO, Handshake
from .link import ClientCall, InProcessLink, Link, object_at
from .listening import ask_for_notices, catch_up, replace_stream
from .results import ServerInfo
from .waiting import Waiter, closed_error, ended_error, http_status, run_blocking, start_daemon

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any, Callable

MAX_INPUT_ROUNDS = 50

_open_clients: Any = None


def _track_client(client: object) -> None:
    """Close it when the interpreter ends, and keep a forked process off its parent's links."""
    global _open_clients
    if _open_clients is None:
        _open_clients = weakref.WeakSet()
        atexit.register(lambda: [each._shut_down() for each in list(_open_clients)])
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=lambda: [each._reset() for each in _open_clients])
    _open_clients.add(client)


class ClientSession:
    """What Client and AsyncClient share. A `loop` of None means that the work blocks."""

    server_info: ServerInfo | None = None
    instructions: str | None = None
    protocol_version: str | None = None
    _stderr = b""

    def __init__(
        self,
        target: Any,
        *,
        timeout: float | None = 60,
        env: Mapping[str, str] | None = None,
        cwd: str | os.PathLike[str] | None = None,
        headers: Mapping[str, str] | None = None,
        token: str | None = None,
        auth: Any = None,
        ssl_context: Any = None,
        transport: str | None = None,
        protocol_version: str | None = None,
        max_message_size: int = MAX_MESSAGE_SIZE,
        on_log: Callable[[Any], Any] | None = None,
        on_elicit: Callable[[Any], Any] | None = None,
        on_sample: Callable[[Any], Any] | None = None,
        roots: Any = None,
        on_change: Callable[[Any], Any] | None = None,
        trace: Callable[[str, bytes], object] | None = None,
    ) -> None:
        self._is_url = isinstance(target, str) and "://" in target.partition(" ")[0]
        is_command = isinstance(target, (list, tuple)) and len(target) > 0
        if not (self._is_url or is_command or hasattr(target, "connect")):
            raise MCPError(BAD_USAGE, "The target must be a command as a list, a URL or a server")
        if protocol_version not in (None, *REVISIONS):
            raise MCPError(BAD_USAGE, f"protocol_version must be one of {', '.join(REVISIONS)}")
        if transport not in (None, "http", "sse"):
            raise MCPError(BAD_USAGE, 'transport must be "http" or "sse"')
        if not all(isinstance(value, (str, os.PathLike)) for value in (env or {}).values()):
            raise MCPError(BAD_USAGE, "The values of env must be strings")
        if token:
            headers = {**(headers or {}), "Authorization": f"Bearer {token.strip()}"}
        self.capabilities: dict[str, Any] = {}
        self._target, self._transport = target, transport
        self._options: Any = (headers, auth, ssl_context) if self._is_url else (env, cwd)
        self._timeout = math.inf if timeout is None else timeout
        self._forced = REVISIONS.get(protocol_version or "")
        self._limit, self._trace = max_message_size, trace
        self._callbacks = Callbacks(on_log, on_elicit, on_sample, roots, on_change)
        self._meta: dict[str, Any] = {META_CLIENT: CLIENT_INFO}
        self._meta[META_CAPABILITIES] = self._callbacks.capabilities
        if on_log:
            self._meta[META_LOG_LEVEL] = "debug"
        self._ids = itertools.count(1)
        self._uris: list[str] = []
        self._tools: dict[str, Any] = {}
        self._closed = threading.Event()
        self._failure: MCPError | None = None  # of the last try to connect
        self._back_off = self._not_before = 0.0
        self._reset()
        _track_client(self)

    def _reset(self) -> None:
        self._link: Link | None = None
        self._links: list[Link] = []
        self._threads: set[threading.Thread] = set()
        self._gate = threading.Lock()  # held to connect, or to change subscriptions
        self._notices, self._questions = Errands(self._spawn, 1), Errands(self._spawn, 32)

    @property
    def stderr(self) -> str:
        """The end of what the child process has written there."""
        return self._stderr.decode("utf-8", "replace")

    def _loop(self) -> Any:
        return None

    def _spawn(self, work: Callable[[], object]) -> threading.Thread:
        self._threads -= {thread for thread in self._threads.copy() if not thread.is_alive()}
        thread = start_daemon(work)
        self._threads.add(thread)
        return thread

    def _traced(self, direction: str, data: bytes) -> None:
        try:
            if self._trace:
                self._trace(direction, data)
        except Exception:
            log_client_warning("The trace callback failed", traceback=True)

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
                result = await link.exchange(call, sending)
            except MCPError as error:
                if error.code == UNSUPPORTED_VERSION and self._is_url and not resent:
                    # Either it has been redeployed, or a tool ran and passed on another's error.
                    link.gone = True
                    call.refused = (await self._connected(loop, timeout)).revision != link.revision
                if resent or not call.refused:
                    raise
                resent = True
                continue
            kind = result.get("resultType", "complete")
            if kind == "complete":
                return result
            if kind != "input_required":
                raise MCPError(BAD_REPLY, f"The resultType {shown_value(kind)} is unknown")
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
                raise closed_error()
            if self._failure and self._failure is not failure:  # the try that we were waiting for
                raise MCPError(*self._failure.args)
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
                if old.listener:
                    old.listener.abort(ended_error())
                if not old.pending:
                    await self._drop(old, loop)
            link = await self._find_link(loop, timeout)
            again, self._link, self._failure, self._back_off = self._link, link, None, 0.0
            if again:
                catch_up(link)
            return link
        except MCPError as error:
            if error.code == REQUEST_TIMEOUT and timeout < self._timeout:
                raise  # One hasty caller's failure is not the others'.
            self._failure, self._back_off = error, min(self._back_off * 2 + 0.05, 5.0)
            self._not_before = time.monotonic() + self._back_off
            raise
        finally:
            self._gate.release()

    async def _find_link(self, loop: Any, timeout: float) -> Link:
        """Try the usual way, and then the way of an old server."""
        sse = self._transport == "sse"
        probe = not (sse or self._forced)
        try:
            return await self._start(self._new_link(sse), probe, loop, timeout)
        except MCPError as error:
            first = error
        if probe and not self._is_url and first.code == CONNECTION_FAILED:  # It exits on the probe.
            return await self._start(self._new_link(False), False, loop, timeout)
        if self._transport or http_status(first) not in (400, 404, 405):
            raise first
        try:  # streamable-http, "HTTP+SSE Transport"
            return await self._start(self._new_link(True), False, loop, timeout)
        except MCPError as error:  # Unless it asks for a login, the first failure says more.
            raise (error if http_status(error) in (401, 403) else first) from None

    def _new_link(self, sse: bool) -> Link:
        if self._is_url:
            from .remote import OldSSELink, RemoteLink

            return (OldSSELink if sse else RemoteLink)(self, self._target, *self._options)
        if hasattr(self._target, "connect"):
            return InProcessLink(self, self._target)
        from .pipes import ChildLink

        return ChildLink(self, self._target, *self._options)

    async def _start(self, link: Link, probe: bool, loop: Any, timeout: float) -> Link:
        self._links.append(link)
        try:
            if self._closed.is_set():
                raise closed_error()
            found = await Handshake(link, self._forced, timeout, loop).run(probe)
            self.server_info = ServerInfo(object_at(found, "serverInfo"))
            self.capabilities = object_at(found, "capabilities")
            self.instructions = found.get("instructions")
            self.protocol_version = link.revision.name if link.revision else None
            self._tools = {}
            await ask_for_notices(link, loop, timeout)
            return link
        except BaseException:
            await self._drop(link, loop)
            raise

    async def _drop(self, link: Link, loop: Any) -> None:
        await Waiter("close", math.inf, loop).offload(lambda: link.close(ended_error()))
        self._links = [other for other in self._links if other is not link]

    async def _watch(self, uri: str, wanted: bool) -> None:
        """Subscribe or unsubscribe."""
        loop = self._loop()
        link = await self._connected(loop, self._timeout)
        if not link.modern:
            method = "resources/subscribe" if wanted else "resources/unsubscribe"
            await self._request(method, {"uri": uri})
        await self._enter_gate(loop, self._timeout)
        try:
            uris = [other for other in self._uris if other != uri] + [uri] * wanted
            if link.modern:
                opener = Waiter("subscribe", self._timeout, loop)
                await replace_stream(link, uris, uri if wanted else None, opener)
            self._uris = uris
        finally:
            self._gate.release()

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
            link.close(closed_error())
        self._links = []
        end = time.monotonic() + 3  # A callback of the user's may never return.
        for thread in self._threads - {threading.current_thread()}:
            thread.join(max(end - time.monotonic(), 0))
