"""JSON-RPC 2.0 as MCP narrows it (basic/index, "Messages"): envelopes and errors."""

from __future__ import annotations

from typing import Any

from ..wire.codec import JsonObject, encode, loads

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


def parse_message(data: bytes) -> JsonObject | list[Any]:
    """A request, a notification, a response, or a batch of those that are yet to be checked."""
    try:
        message = loads(data)
    except ValueError as error:
        raise MCPError(PARSE_ERROR, f"Not JSON: {error}") from None
    if type(message) is list:
        return message
    if type(message) is not dict or message.get("jsonrpc") != "2.0":
        raise MCPError(INVALID_REQUEST, 'A message must be an object with "jsonrpc": "2.0"')
    if "method" not in message and ("result" in message or "error" in message):
        return message
    if type(message.get("method")) is not str:
        raise MCPError(INVALID_REQUEST, '"method" must be a string')
    # Unlike in plain JSON-RPC, an id is never null or a fraction.
    if type(message.get("id", 0)) not in (int, str):
        raise MCPError(INVALID_REQUEST, '"id" must be a string or an integer')
    return message


def member(holder: JsonObject, name: str, kind: type, default: Any = ...) -> Any:
    """One member of a request, of the given type. With a default, it may be absent or null."""
    value = holder.get(name)
    if type(value) is kind:
        return value
    if value is None and default is not ...:
        return default
    raise MCPError(INVALID_PARAMS, f'"{name}" must be {_KIND_NAMES[kind]}')


def error_reply(id: object, error: MCPError) -> bytes:
    """An error response. An id that could not be read is left out, never null."""
    details = {"code": int(error.code), "message": str(error.message)}
    if error.data is not None:
        details["data"] = error.data
    sender = {"id": id} if type(id) in (int, str) else {}
    return encode({"jsonrpc": "2.0", **sender, "error": details})
