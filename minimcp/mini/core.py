"""The core, with what a server that is put to use needs of it."""

from __future__ import annotations

from ..base.log import log_fault
from ..core.dispatch import Core
from ..core.jsonrpc import INVALID_REQUEST, MCPError, error_reply
from ..core.lifecycle import META_SERVER
from ..core.primitives import Entry
from ..core.request import Request
from ..wire.codec import MAX_MESSAGE_SIZE, JsonObject
from ..wire.raw import id_at_the_edges


class MiniCore(Core):
    expose_errors = False
    max_message_size = MAX_MESSAGE_SIZE

    def too_large(self) -> MCPError:
        limit = self.max_message_size
        return MCPError(INVALID_REQUEST, f"The message is over max_message_size ({limit} bytes)")

    def refuse_oversized(self, data: bytes) -> bytes:
        return error_reply(id_at_the_edges(data), self.too_large())

    def explain(self, request: Request, error: BaseException) -> str:
        text = super().explain(request, error)
        log_fault(text, error)
        if self.expose_errors:
            return f"{text}: {type(error).__name__}: {error}"
        return text

    def discover(self, request: Request) -> JsonObject:
        """Other results give only our name and version."""
        return {**super().discover(request), "_meta": {META_SERVER: self.info}}

    def shows(self, entry: Entry, request: Request) -> bool:
        """Whether this caller may know of an entry."""
        return True

    def changed(self, kind: str) -> None:
        """An entry has been added or removed."""
