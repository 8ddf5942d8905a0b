"""A client's settings, and one exchange with a server over any link, blocking or not."""

from __future__ import annotations

import atexit
import itertools
import math
import os
import threading
import weakref

from ..core.jsonrpc import INTERNAL_ERROR, MCPError, error_reply
from ..core.lifecycle import (
    META_CAPABILITIES,
    META_CLIENT,
    META_LOG_LEVEL,
    META_VERSION,
    REVISIONS,
)
from ..wire.codec import MAX_MESSAGE_SIZE, encode
from ..wire.headers import NAMED_BY, encode_header_value
from .callbacks import Callbacks, Errands, log_client_warning
from .handshake import CLIENT_INFO, http_status
from .link import ClientCall, object_at
from .results import ServerInfo
from .waiting import (
    BAD_REPLY,
    BAD_USAGE,
    CONNECTION_FAILED,
    LOCAL_CODES,
    start_daemon,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any, Callable

    from ..core.lifecycle import Revision
    from .link import Link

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


def _encoded_message(message: dict[str, Any]) -> bytes:
    try:
        return encode(message)
    except (TypeError, ValueError, RecursionError) as error:
        raise MCPError(BAD_USAGE, f"Cannot send the message: {error}") from None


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
                meta.update(params["_meta"] or {})
            message["params"] = {**params, "_meta": meta} if meta else params
        elif call.on_open:
            return  # The legacy GET has no body.
        call.data = _encoded_message(message)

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
            wanted = "id" in message or self._callbacks.listener_for(message)
            if wanted and not self._closed.is_set():
                errands.add(lambda: self._handle(link, message, None))
        except MCPError:
            pass  # No thread is to be had. The job waits for the next one.

    async def _handle(self, link: Link, message: dict[str, Any], host: ClientCall | None) -> None:
        loop = host and host.loop
        if "id" not in message:
            return await self._callbacks.notify(bool(loop), message)
        # A legacy server's request. The calls that may be waiting for it do not time out.
        held = [host] if host else list(link.pending.copy().values())
        held = [] if message["method"] == "ping" else held
        reply, failure = ClientCall("an answer", self._timeout, loop), None
        for call in held:
            call.holds.append(message)
        try:
            result = await self._callbacks.answer(bool(loop), message)
            reply.data = _encoded_message({"jsonrpc": "2.0", "id": message["id"], "result": result})
        except MCPError as error:
            failure = error if error.code in LOCAL_CODES else None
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
