"""The protocol from the client's side, for every transport, blocking or not."""

from __future__ import annotations

import atexit
import collections
import itertools
import math
import os
import threading
import time
import weakref

from ..core.jsonrpc import INTERNAL_ERROR, UNSUPPORTED_VERSION, MCPError, error_reply
from ..core.lifecycle import (
    META_CAPABILITIES,
    META_CLIENT,
    META_LOG_LEVEL,
    META_VERSION,
    REVISIONS,
)
from ..wire.codec import MAX_MESSAGE_SIZE, encode
from ..wire.headers import NAMED_BY, encode_header_value
from .callbacks import Callbacks, log_client_warning
from .handshake import CLIENT_INFO, Handshake, http_status
from .link import INBOX_SIZE, ClientCall, InProcessLink, object_at
from .listening import NoticeStream, changing_lists
from .results import ServerInfo
from .waiting import (
    BAD_REPLY,
    BAD_USAGE,
    CALLBACK_FAILED,
    CONNECTION_FAILED,
    LOCAL_CODES,
    Waiter,
    run_blocking,
    start_daemon,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any, Callable

    from ..core.lifecycle import Revision
    from .link import Link

MAX_INPUT_ROUNDS = 50
_open_clients: Any = None


def _track_client(client: ClientSession) -> None:
    """Close it when the interpreter ends, and keep a forked process off its parent's links."""
    global _open_clients
    if _open_clients is None:
        _open_clients = weakref.WeakSet()
        atexit.register(lambda: [each._shut_down() for each in list(_open_clients)])
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=lambda: [each._reset() for each in _open_clients])
    _open_clients.add(client)


class Errands:
    """A queue of jobs, with threads only while there is work."""

    def __init__(self, spawn: Callable[[Any], object], most: int) -> None:
        self.spawn, self.free = spawn, most
        self.jobs: collections.deque[Any] = collections.deque(maxlen=INBOX_SIZE)
        self.lock = threading.Lock()

    def add(self, job: Callable[[], Any]) -> None:
        with self.lock:
            self.jobs.append(job)
            if self.free:
                self.spawn(self._work)
                self.free -= 1

    def _work(self) -> None:
        while True:
            with self.lock:
                if not self.jobs:
                    self.free += 1
                    return
                job = self.jobs.popleft()
            try:
                run_blocking(job())
            except BaseException as error:  # such as sys.exit() in a callback
                if getattr(error, "code", None) not in (BAD_USAGE, CONNECTION_FAILED):
                    log_client_warning("Could not answer the server", traceback=True)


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

    # Requests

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

    def _prepare(self, call: ClientCall, params: Any, revision: Revision | None) -> None:
        method, call.revision = call.what, revision
        message: dict[str, Any] = {"jsonrpc": "2.0", "method": method}
        if params is not None:
            call.id = message["id"] = next(self._ids)
            # Progress renews the time-out, so it is asked for even if nobody shows it.
            meta: dict[str, Any] = {"progressToken": call.id} if call.hosts else {}
            if revision and revision.modern:
                meta.update(self._meta)
                meta[META_VERSION] = revision.name
                if self._is_url:
                    call.headers += f"Mcp-Method: {encode_header_value(method)}\r\n"
                    if name := NAMED_BY.get(method):
                        call.headers += f"Mcp-Name: {encode_header_value(params.get(name))}\r\n"
            if "_meta" in params:
                meta.update(params["_meta"])
            message["params"] = {**params, "_meta": meta} if meta else params
        elif call.on_open:
            return  # The legacy GET has no body.
        try:
            call.data = encode(message)
        except (TypeError, ValueError, RecursionError) as error:
            raise MCPError(BAD_USAGE, f"Cannot send {method}: {error}") from None

    async def _exchange(
        self, link: Link, call: ClientCall, params: Any, revision: Revision | None
    ) -> dict[str, Any]:
        """Send one request and wait for its result. With no params, it is a notification."""
        self._prepare(call, params, revision)
        link.pending[call.id or call] = call
        try:
            if link.gone:
                call.refused = True
                call.abort(link.error or MCPError(CONNECTION_FAILED, "The session has ended"))
            call.left()
            if self._trace and call.data:
                self._traced(">", call.data)
            await link.send(call)
            call.sent = True
            while call.inbox or (call.reply is None and (call.id or call.on_open)):
                if call.inbox:
                    await self._handle(link, call.inbox.pop(0), call)
                else:
                    await link.pump(call)
        except BaseException as error:
            if call.reply is None or not (call.error and isinstance(error, MCPError)):
                # The handshake is never cancelled (2025-11-25, utilities/cancellation).
                running = call.id and call.reply is None and link.revision and not link.gone
                if running and not (isinstance(error, MCPError) and http_status(error)):
                    link.cancel(call)
                raise
        finally:
            del link.pending[call.id or call]
            link.release(call)
            while call.inbox:
                self._defer(link, call.inbox.pop(0))
        reply = call.reply or {"result": {}}
        if isinstance(reply, MCPError):
            raise reply
        result = reply.get("result")
        if type(result) is dict:
            return result
        failure = object_at(reply, "error")
        code, text = failure.get("code"), str(failure.get("message", ""))
        if type(code) is not int:
            raise MCPError(BAD_REPLY, f"The reply to {call.what} is malformed: {reply!r:.200}")
        # A server that is itself a client may pass on one of our own codes.
        raise MCPError(INTERNAL_ERROR if code in LOCAL_CODES else code, text, failure.get("data"))

    # What the server sends of its own accord

    def _defer(self, link: Link, message: dict[str, Any]) -> None:
        errands = self._questions if "id" in message else self._notices
        try:
            if not self._closed.is_set():
                errands.add(lambda: self._handle(link, message, None))
        except MCPError:
            pass  # No thread is to be had. The job waits for the next one.

    async def _handle(self, link: Link, message: dict[str, Any], host: ClientCall | None) -> None:
        loop = host and host.loop
        if "id" not in message:
            return await self._callbacks.notify(bool(loop), message["method"], message["params"])
        # A legacy server's request. The calls that may be waiting for it do not time out.
        held = [host] if host else list(link.pending.copy().values())
        held = [] if message["method"] == "ping" else held
        reply, failure = ClientCall("an answer", self._timeout, loop), None
        for call in held:
            call.holds.append(message)
        try:
            result = await self._callbacks.answer(bool(loop), message)
            reply.data = encode({"jsonrpc": "2.0", "id": message["id"], "result": result})
        except MCPError as error:
            failure = error if error.code == CALLBACK_FAILED else None
            told = MCPError(INTERNAL_ERROR, "The client could not answer") if failure else error
            reply.data = error_reply(message, told)
        finally:
            for call in held:
                call.renew()
                call.holds.pop()
        reply.renew()
        reply.revision = link.revision
        self._traced(">", reply.data)
        try:
            await link.send(reply)
        finally:
            link.release(reply)
        if failure:
            raise failure

    def _catch_up(self, link: Link) -> None:
        """After a gap in the stream of notices, anything may have changed."""
        self._tools = {}
        for kind in changing_lists(self.capabilities):
            self._defer(link, {"method": f"notifications/{kind}/list_changed", "params": {}})
        for uri in self._uris:
            self._defer(link, {"method": "notifications/resources/updated", "params": {"uri": uri}})

    # Connecting

    async def _enter_gate(self, loop: Any, timeout: float) -> None:
        """Threads and tasks share this lock, and it is seldom wanted, so they poll it."""
        nap, failure = Waiter("connect", math.inf, loop), self._failure
        not_before = min(self._not_before, time.monotonic() + timeout)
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
                    raise (
                        first if first and http_status(error) not in (401, 403) else error
                    ) from None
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
        await self._enter_gate(loop, 0)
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
