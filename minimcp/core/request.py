"""One request, from its arrival to its one reply."""

from __future__ import annotations

from typing import Callable, Optional

from ..wire.codec import JsonObject, encode
from .jsonrpc import (
    INVALID_PARAMS,
    LEGACY_NOT_FOUND,
    LEGACY_URL_REQUIRED,
    MCPError,
    error_reply,
    member,
)
from .lifecycle import Session

# Called once for each message received: with its reply or None, and what went wrong or None.
Finish = Callable[[Optional[bytes], Optional[BaseException]], object]


class Request:
    # For how long a modern client may keep a result, and with whom share it (utilities/caching).
    caching: JsonObject = {"ttlMs": 0, "cacheScope": "private"}

    def __init__(self, message: JsonObject, session: Session, finish: Finish, stamp: JsonObject):
        self.id: str | int = message["id"]
        self.method: str = message["method"]
        self.params: JsonObject = member(message, "params", dict, {})
        self.meta: JsonObject = member(self.params, "_meta", dict, {})
        self.revision = session.revision_for(self.method, self.meta)
        self.session = session
        self.finish = finish
        self.stamp = stamp  # what the server says of itself in each modern result

    def reply(self, result: JsonObject, error: BaseException | None = None) -> None:
        """Answer with a result (basic/index, "ResultType" and "_meta")."""
        if self.revision.modern:
            if self.method.endswith(("/discover", "/list", "/read")) and "resultType" not in result:
                result = result | self.caching
            result = {
                "resultType": "complete",
                **result,
                "_meta": self.stamp | result.get("_meta", {}),
            }
        self.finish(encode({"jsonrpc": "2.0", "id": self.id, "result": result}), error)

    def refuse(self, error: MCPError, cause: BaseException | None = None) -> None:
        """Answer with an error."""
        # 2026-07-28 retired these two codes (basic/index, "Error Codes").
        if self.revision.modern and error.code in (LEGACY_NOT_FOUND, LEGACY_URL_REQUIRED):
            error = MCPError(INVALID_PARAMS, error.message, error.data)
        self.finish(error_reply(self.id, error), cause or error)
