"""JSON-RPC 2.0 as MCP narrows it (basic/index, "Messages"): envelopes and errors."""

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

_KIND_NAMES = {str: "a string", dict: "an object", list: "an array"}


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
        raise MCPError(PARSE_ERROR, f"Not JSON: {error}") from None


def check_envelope(message: Any) -> None:
    """Raise unless this is a request, a notification or a response."""
    if type(message) is not dict or message.get("jsonrpc") != "2.0":
        raise MCPError(INVALID_REQUEST, 'A message must be an object with "jsonrpc": "2.0"')
    if "method" not in message and ("result" in message or "error" in message):
        return
    if type(message.get("method")) is not str:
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


def without_none(fields: dict[str, Any]) -> dict[str, Any]:
    """An optional field that is unset must be absent: no schema allows null for it."""
    return {name: value for name, value in fields.items() if value is not None}


def result_reply(id: str | int, members: str, stamp: str = "") -> bytes:
    """A response, from the members of its result as JSON text."""
    id_json = id if type(id) is int else dumps(id)
    text = f'{{"jsonrpc":"2.0","id":{id_json},"result":{{{members}{stamp}}}}}'
    return text.encode("utf-8", "replace")


def error_reply(message: Any, error: MCPError) -> bytes:
    """The error response to a message. An id that cannot be read is left out."""
    id = message.get("id") if type(message) is dict else None
    body = without_none({"code": error.code, "message": error.message, "data": error.data})
    readable = type(id) in (int, str)
    return encode(without_none({"jsonrpc": "2.0", "id": id if readable else None, "error": body}))


def notification(method: str, params: dict[str, Any]) -> bytes:
    return encode({"jsonrpc": "2.0", "method": method, "params": params})
