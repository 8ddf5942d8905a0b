"""What a tool's schemas ask of the client: headers on the way out, and a check on the way back."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Callable

from ..base.codes import BAD_REPLY
from ..core.jsonrpc import MCPError
from ..schema.validate.validator import compile_schema
from ..wire.codec import JsonObject
from ..wire.headers import encode_header_value, mirrored_parameters, value_at
from .values import sendable


class ToolRules:
    _check: Callable[[Any], list[str]] | None = None

    def __init__(self, tool: JsonObject, mirror: bool) -> None:
        self.name = tool.get("name")  # None if the server does not list it
        self._schema = tool.get("outputSchema")
        self._mirrored = mirrored_parameters(tool.get("inputSchema")) if mirror else {}

    def prepare(self, arguments: Mapping[str, Any] | None) -> str:
        """The header lines for a call. A schema that we cannot enforce must run no tool."""
        # It is compiled only now, since most of a server's tools are never called.
        if self._check is None and self._schema is not None:
            try:
                self._check = compile_schema(self._schema)
            except ValueError as error:
                message = f"The outputSchema of {self.name} cannot be enforced: {error}"
                raise MCPError(BAD_REPLY, message) from None
        lines = ""
        for header, path in self._mirrored.items():
            value = value_at(sendable(arguments), path)
            if value is not None:
                lines += f"{header}: {encode_header_value(value)}\r\n"
        return lines

    def problems(self, result: JsonObject) -> list[str]:
        """How a result breaks the output schema. Call `prepare` first."""
        if self._check is None or result.get("isError"):
            return []
        if "structuredContent" not in result:
            return ["it has no structuredContent"]
        return self._check(result["structuredContent"])
