"""From the bytes of a message to its one reply. Start reading here."""

from __future__ import annotations

from typing import Any, Callable

from ..wire.codec import JsonObject
from ..wire.raw import array_items, readable_id
from .jsonrpc import (
    INTERNAL_ERROR,
    INVALID_REQUEST,
    METHOD_NOT_FOUND,
    MCPError,
    ToolError,
    error_reply,
    parse_message,
)
from .lifecycle import META_SERVER, META_VERSION, REVISIONS, VERSIONS, Session
from .primitives import LATER, LISTED_KINDS, USED_KINDS, Catalog
from .request import Finish, Request

# Takes a sound message, and the bytes that it came as, off the core's hands.
Accept = Callable[[JsonObject, bytes, Finish], None]


class Core:
    """A whole MCP server but for its input and output."""

    instructions: str | None = None

    def __init__(self, name: str, version: str) -> None:
        self.info: JsonObject = {"name": name, "version": version}
        self.stamp: JsonObject = {META_SERVER: self.info}  # for each modern result
        self.capabilities: JsonObject = {"tools": {}, "resources": {}, "prompts": {}}
        self.catalog = Catalog()
        self.methods: dict[str, Callable[[Any], JsonObject]] = {
            "server/discover": self.discover,
            "initialize": self.initialize,
            "ping": lambda request: {},
            **dict.fromkeys(LISTED_KINDS, self.catalog.list_page),
            **dict.fromkeys(USED_KINDS, self.catalog.use),
        }

    def receive(
        self,
        data: bytes,
        session: Session,
        finish: Finish,
        accept: Accept | None = None,
        in_batch: bool = False,
    ) -> None:
        """Take one message from a client. `finish` is called exactly once, now or later."""
        try:
            message = parse_message(data)
            if in_batch and not may_be_batched(message):
                raise MCPError(INVALID_REQUEST, "This message cannot be part of a batch")
            if isinstance(message, list):
                self.receive_batch(data, len(message), session, finish, accept)
            elif accept:
                accept(message, data, finish)
            elif "id" in message and "method" in message:
                self.serve(Request(message, session, finish, self.stamp))
            else:
                finish(None, None)  # Notifications and responses get no reply.
        except MCPError as error:
            finish(error_reply(readable_id(data), error), error)

    def receive_batch(
        self, data: bytes, size: int, session: Session, finish: Finish, accept: Accept | None
    ) -> None:
        """Take each message of an array, and send the replies as one (2025-03-26, basic/index)."""
        if not (session.revision and session.revision.has("batch") and 0 < size <= 1000):
            raise MCPError(INVALID_REQUEST, "A batch needs 2025-03-26, and 1 to 1000 messages")
        replies = []
        awaited = list(range(size))

        def collect(reply: bytes | None, error: BaseException | None) -> None:
            if reply:
                replies.append(reply)
            if awaited.pop() == 0:  # One step, so replies may come from several threads.
                finish(b"[%b]" % b",".join(replies) if replies else None, None)

        for item in array_items(data):
            self.receive(item, session, collect, accept, in_batch=True)

    def serve(self, request: Request) -> None:
        try:
            method = self.methods.get(request.method)
            if not (method and request.revision.features.get(request.method, True)):
                raise MCPError(METHOD_NOT_FOUND, f"Method not found: {request.method[:200]}")
            result = method(request)
            if result is not LATER:
                request.reply(result)
        except Exception as error:
            self.fail(request, error)

    def fail(self, request: Request, error: BaseException) -> None:
        """Answer a request with what went wrong (server/tools, "Error Handling")."""
        try:
            if isinstance(error, MCPError):
                return request.refuse(error)
            text = str(error)
        except Exception as worse:  # It has no form as text or as JSON.
            error = worse
        if not isinstance(error, ToolError):
            text = self.explain(request, error)
        if request.method == "tools/call":
            request.reply({"content": [{"type": "text", "text": text}], "isError": True}, error)
        else:
            request.refuse(MCPError(INTERNAL_ERROR, text), error)

    def explain(self, request: Request, error: BaseException) -> str:
        """What the caller is told of a stray exception, whose own text may hold secrets."""
        return f"{request.params.get('name') or request.method} failed"

    def discover(self, request: Request) -> JsonObject:
        """How a modern client may learn about us (server/discover)."""
        return {"supportedVersions": VERSIONS, **self.offer(request)}

    def initialize(self, request: Request) -> JsonObject:
        """How a legacy client must begin (2025-11-25, basic/lifecycle)."""
        request.revision = request.session.initialize(request.params)
        return {
            "protocolVersion": request.revision.name,
            "serverInfo": request.revision.trim(self.info, "server"),
            **self.offer(request),
        }

    def offer(self, request: Request) -> JsonObject:
        trim = request.revision.trim
        return trim({"capabilities": trim(self.capabilities), "instructions": self.instructions})


def may_be_batched(message: Any) -> bool:
    """Not another batch, `initialize`, or a modern request (2025-03-26, basic/lifecycle)."""
    if type(message) is list:
        return False
    if "id" not in message:  # A notification gets no reply, not even a refusal.
        return True
    try:
        if message["method"] == "initialize":
            return False
        return not REVISIONS[message["params"]["_meta"][META_VERSION]].modern
    except (KeyError, TypeError):
        return True
