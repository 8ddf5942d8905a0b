"""A function as a resource or a resource template (server/resources)."""

from __future__ import annotations

import os
from typing import Any

from ..core.jsonrpc import INVALID_PARAMS, MCPError, ToolError
from ..core.primitives import not_found
from ..core.request import Request
from ..schema.signature import Signature
from ..wire.codec import JsonObject, dumps, quoted
from ..wire.natural import natural
from ..wire.objects import AudioContent, ImageContent, ResourceContents
from ..wire.templates import UriTemplate
from .handler import Handler


class ResourceError(ToolError):
    """A failure to read a resource, whose text goes to the client."""


class ResourceNotFoundError(ResourceError):
    """The URI fits the template, but there is no such resource."""


def _leaves_folder(value: str) -> bool:
    """Whether joining this to a folder could lead out of it."""
    path = value.replace("\\", "/")
    if path.startswith("/") or path[1:3] == ":/" or os.path.splitdrive(value)[0]:
        return True
    return "\0" in path or ".." in path.split("/")


class ResourceHandler(Handler):
    def __init__(self, signature: Signature, uri: str, mime_type: str | None, any_path: bool):
        super().__init__(signature)
        self.mime_type = mime_type
        self.any_path = any_path
        template = UriTemplate(uri)
        schema = self.input_schema
        missing = set(schema.get("required", ())).difference(template.names)
        unused = set(template.names + template.optional).difference(schema["properties"])
        if missing or unused and schema.get("additionalProperties") is False:
            names = ", ".join(sorted(missing | unused))
            raise ValueError(f"the URI's variables and the parameters differ: {names}")

    def call(self, request: Request, arguments: JsonObject, **injected: object) -> Any:
        # "Security Considerations": a decoded variable can hold "../", whatever the template.
        if not self.any_path and any(map(_leaves_folder, arguments.values())):
            raise MCPError(INVALID_PARAMS, "The URI holds `..` or a root (allow_any_path)")
        return super().call(request, self.without_blanks(arguments), **injected)

    def failure(self, request: Request, error: BaseException) -> BaseException:
        if isinstance(error, (ResourceNotFoundError, FileNotFoundError)):
            return not_found(request)
        return error

    def result(self, request: Request, value: Any) -> JsonObject:
        if value is None:
            raise not_found(request)
        if not (isinstance(value, list) and value and isinstance(value[0], ResourceContents)):
            value = [value]
        contents = []
        for item in value:
            fields = {"uri": request.params["uri"], **self._contents(item)}
            contents.append(request.revision.trim(fields))
        return {"contents": contents}

    def _contents(self, value: Any) -> JsonObject:
        declared = self.mime_type
        if isinstance(value, str):
            return {"mimeType": declared or "text/plain", "text": quoted(value)}
        if isinstance(value, ResourceContents):
            return {"mimeType": declared, **value}
        if isinstance(value, (ImageContent, AudioContent)):
            return {"mimeType": value.mime_type, "blob": quoted(value.data)}
        if isinstance(value, (bytes, bytearray, memoryview)):
            blob = quoted(natural(value))
            return {"mimeType": declared or "application/octet-stream", "blob": blob}
        return {"mimeType": declared or "application/json", "text": quoted(dumps(value))}
