"""JSON-RPC 2.0 as MCP narrows it (basic/index, "Messages"): envelopes, errors, replies."""

from __future__ import annotations

from ..wire.codec import dumps, encode, loads

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603
HEADER_MISMATCH = -32020
MISSING_CAPABILITY = -32021
UNSUPPORTED_VERSION = -32022
LEGACY_NOT_FOUND = -32002
LEGACY_URL_REQUIRED = -32042

_KIND_NAMES: dict[type, str] = {str: "a string", dict: "an object", list: "an array"}


class MCPError(Exception):
    """A JSON-RPC error: raised by a handler to send it, and by the client on any failure."""

    def __init__(self, code: int, message: str, data: Any = None) -> None:
        super().__init__(code, message, data)
        self.code = code
        self.message = message
        self.data = data

    def __str__(self) -> str:
        return self.message


class ToolError(Exception):
    """A failure whose text goes to the model, so that it can try something else."""


def parse_message(data: bytes) -> Any:
    try:
        return loads(data)
    except ValueError as error:
        raise MCPError(PARSE_ERROR, f"Not JSON: {error}") from error


def check_envelope(message: Any) -> None:
    """Raise unless this is a request, a notification or a response."""
    if type(message) is not dict or message.get("jsonrpc") != "2.0":
        raise MCPError(INVALID_REQUEST, 'A message must be an object with "jsonrpc": "2.0"')
    if type(message.get("method")) is not str:
        if "method" not in message and ("result" in message or "error" in message):
            return
        raise MCPError(INVALID_REQUEST, '"method" must be a string')
    # Unlike in plain JSON-RPC, an id is never null or a fraction.
    if type(message.get("id", 0)) not in (int, str):
        raise MCPError(INVALID_REQUEST, '"id" must be a string or an integer')


def member(holder: dict[str, Any], name: str, kind: type, default: Any = ...) -> Any:
    """One member of a request, of the given type. With a default, it may be absent or null."""
    value = holder.get(name)
    if type(value) is kind:
        return value
    if value is None and default is not ...:
        return default
    raise MCPError(INVALID_PARAMS, f'"{name}" must be {_KIND_NAMES[kind]}')


def error_reply(message: Any, error: MCPError) -> bytes:
    """The error response to a message. An id that cannot be read is left out, never null."""
    id = message.get("id") if type(message) is dict else None
    reply = {"jsonrpc": "2.0", "id": id} if type(id) in (int, str) else {"jsonrpc": "2.0"}
    data = {} if error.data is None else {"data": error.data}
    return encode({**reply, "error": {"code": error.code, "message": error.message, **data}})


class Request:
    """One request, from its arrival to its one reply."""

    def __init__(self, core: Any, message: Any, session: Any, finish: Any) -> None:
        self.core = core
        self.session = session
        self.finish = finish
        self.id: str | int = message["id"]
        self.method: str = message["method"]
        self.params: dict[str, Any] = member(message, "params", dict, {})
        self.meta = member(self.params, "_meta", dict, {}) if "_meta" in self.params else {}
        self.revision = session.revision_for(self.method, self.meta)

    def reply(self, result: Any, error: BaseException | None = None) -> None:
        """Answer with a result: a dict, or its members already written as JSON."""
        stamp = self.core.stamp_json if self.revision.modern else ""
        if type(result) is not str:
            if stamp:
                meta = {**self.core.stamp["_meta"], **result.get("_meta", {})}
                result, stamp = {**self.core.stamp, **result, "_meta": meta}, ""
            result = dumps(result)[1:-1]
        id = self.id if type(self.id) is int else dumps(self.id)
        result = f'{{"jsonrpc":"2.0","id":{id},"result":{{{result}{stamp}}}}}'
        result = result.encode("utf-8", "replace")  # Rebinding frees each copy of a large one.
        self.end(result, error)

    def fail(self, error: BaseException) -> None:
        """The one place where an exception becomes a reply (server/tools, "Error Handling")."""
        if isinstance(error, MCPError):
            # 2026-07-28 retired these two codes (basic/index, "Error Codes").
            if self.revision.modern and error.code in (LEGACY_NOT_FOUND, LEGACY_URL_REQUIRED):
                error = MCPError(INVALID_PARAMS, error.message, error.data)
            return self.end(error_reply({"id": self.id}, error), error)
        text = str(error) if isinstance(error, ToolError) else self.core.explain(error, self)
        if self.method == "tools/call":
            return self.reply({"content": [{"type": "text", "text": text}], "isError": True}, error)
        self.end(error_reply({"id": self.id}, MCPError(INTERNAL_ERROR, text)), error)

    def end(self, reply: bytes | None, error: BaseException | None) -> None:
        self.finish(reply, error)
