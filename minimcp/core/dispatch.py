"""From the bytes of a message to its one reply. Start reading here."""

from __future__ import annotations

from ..wire.codec import dumps, encode
from .jsonrpc import (
    INVALID_REQUEST,
    METHOD_NOT_FOUND,
    MCPError,
    Request,
    check_envelope,
    error_reply,
    parse_message,
)
from .lifecycle import META_SERVER, REVISIONS
from .primitives import NO_CACHING, Catalog

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

    # Called once for each message received: with its reply or None, and what went wrong or None.
    Finish = Callable[[Any, Any], object]


class Core:
    """A whole MCP server but for its input and output."""

    def __init__(self, name: str, version: str, catalog: Catalog | None = None) -> None:
        self.info: dict[str, Any] = {"name": name, "version": version}
        self.instructions: str | None = None
        self.capabilities: dict[str, Any] = {"tools": {}, "resources": {}, "prompts": {}}
        # What every modern result carries (basic/index, "ResultType" and "_meta").
        self.stamp: Any = {"resultType": "complete", "_meta": {META_SERVER: dict(self.info)}}
        self.stamp_json = "," + dumps(self.stamp)[1:-1]
        self.catalog = catalog = catalog or Catalog()
        self.methods: dict[str, Callable[[Any], Any]] = {
            "server/discover": self.discover,
            "initialize": self.initialize,
            "ping": lambda request: {},
            "tools/list": catalog.list_page,
            "tools/call": catalog.call,
            "prompts/list": catalog.list_page,
            "prompts/get": catalog.call,
            "resources/list": catalog.list_page,
            "resources/templates/list": catalog.list_page,
            "resources/read": catalog.read,
        }

    def receive(self, data: bytes, session: Any, finish: Finish, member: Any = ...) -> None:
        """Take one message. `finish` is called exactly once, now or later."""
        message, batched = None, member is not ...
        try:  # A batch's member is not parsed again: writing it may have changed its values.
            message = member if batched else parse_message(data)
            if type(message) is list and not batched:
                return self.receive_batch(message, session, finish)
            check_envelope(message)
            if batched and message.get("method") == "initialize":
                raise MCPError(INVALID_REQUEST, "initialize cannot be part of a batch")
            request = self.accept(message, data, session, finish)
        except Exception as error:
            if not isinstance(error, MCPError):  # It ran out of memory, or of stack.
                error = MCPError(INVALID_REQUEST, f"Cannot read the message: {error!r:.200}")
            finish(error_reply(message or self.salvage(data, error), error), error)
            return
        if request is None:
            finish(None, None)
        elif batched and request.revision.modern:
            request.fail(MCPError(INVALID_REQUEST, "A modern request cannot be part of a batch"))
        else:
            self.serve(request)

    def accept(self, message: Any, data: bytes, session: Any, finish: Finish) -> Request | None:
        """The request to serve. Notifications and responses get no reply, and are not needed."""
        is_request = "id" in message and "method" in message
        return Request(self, message, session, finish) if is_request else None

    def salvage(self, data: bytes, error: MCPError) -> Any:
        """What can be read of a message that could not be parsed. Here, nothing."""

    def receive_batch(self, messages: list[Any], session: Any, finish: Finish) -> None:
        if session.revision is None or "batch" in session.revision.lacks:
            raise MCPError(INVALID_REQUEST, "Only revision 2025-03-26 has batches")
        if not 0 < len(messages) <= 1000:
            raise MCPError(INVALID_REQUEST, "A batch holds 1 to 1000 messages")
        parts = [encode(message) for message in messages]
        replies, left = [], list(range(len(parts)))

        def collect(reply: bytes | None, error: BaseException | None) -> None:
            replies.append(reply)
            if left.pop() == 0:  # One step, so replies may come from several threads.
                joined = b",".join(filter(None, replies))
                finish(b"[%b]" % joined if joined else None, None)

        for part, message in zip(parts, messages):
            self.receive(part, session, collect, message)

    def serve(self, request: Any) -> None:
        try:
            if request.method not in self.methods or request.method in request.revision.lacks:
                raise MCPError(METHOD_NOT_FOUND, f"Method not found: {request.method[:200]}")
            if (result := self.methods[request.method](request)) is not None:
                request.reply(result)
        except Exception as error:
            request.fail(error)

    def explain(self, error: BaseException, request: Any) -> str:
        """What the caller is told of a stray exception, whose own text may hold secrets."""
        return f"{request.params.get('name') or request.method} failed"

    def discover(self, request: Request) -> dict[str, Any]:
        """How a modern client may learn about us (server/discover)."""
        fields = {"supportedVersions": list(REVISIONS), "_meta": {META_SERVER: self.info}}
        return self.describe(request, {**fields, **NO_CACHING})

    def initialize(self, request: Request) -> dict[str, Any]:
        """How a legacy client must begin (2025-11-25, basic/lifecycle)."""
        revision = request.revision = request.session.initialize(request.params)
        info = revision.trim(self.info, "server")
        return self.describe(request, {"protocolVersion": revision.name, "serverInfo": info})

    def describe(self, request: Request, fields: dict[str, Any]) -> dict[str, Any]:
        offered = request.revision.trim(self.capabilities)
        instructions = {"instructions": self.instructions} if self.instructions else {}
        return {**fields, "capabilities": offered, **instructions}
