"""A function as a resource or a resource template (server/resources)."""

from __future__ import annotations

import os

from ..core.jsonrpc import INVALID_PARAMS, MCPError, ToolError
from ..core.primitives import UriTemplate, not_found
from ..wire.codec import dumps
from ..wire.natural import natural
from ..wire.records import AudioContent, ImageContent, ResourceContents
from .handler import Handler

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ..schema.problems import Invalid
    from .call import Call


class ResourceError(ToolError):
    """A failure to read a resource, whose text goes to the client."""


class ResourceNotFoundError(ResourceError):
    """The URI fits the template, but there is no such resource."""


def _leaves_folder(value: str) -> bool:
    """Whether joining this to a folder could lead out of it."""
    path = value.replace("\\", "/")
    has_drive = path[1:3] == ":/" or os.path.splitdrive(value)[0]
    return bool(path.startswith("/") or has_drive) or "\0" in path or ".." in path.split("/")


class ResourceHandler(Handler):
    mime_type: str | None = None
    allow_any_path = False

    def check_variables(self, uri: str) -> None:
        template, schema = UriTemplate(uri), self.signature.input_schema
        missing = set(schema.get("required", ())).difference(template.names)
        unused = {*template.names, *template.optional}.difference(schema["properties"])
        if missing or unused and schema.get("additionalProperties") is False:
            names = ", ".join(sorted(missing | unused))
            raise ValueError(f"the URI's variables and the parameters differ: {names}")

    def __call__(self, call: Call, arguments: dict[str, Any]) -> None:
        # "Security Considerations": a decoded variable can hold "../", whatever the template.
        if not self.allow_any_path and any(map(_leaves_folder, arguments.values())):
            if self.shown_to(call):
                raise MCPError(INVALID_PARAMS, "The URI holds `..` or a root (allow_any_path)")
        super().__call__(call, self.without_blanks(arguments))

    def refusal(self, problems: Invalid) -> Exception:
        return MCPError(INVALID_PARAMS, f"Invalid URI:\n{problems}")

    def _conclude(self, call: Call, outcome: Any, shape: Any = None) -> None:
        absent = isinstance(outcome, (ResourceNotFoundError, FileNotFoundError)) or outcome is None
        super()._conclude(call, *((not_found(call), None) if absent else (outcome, shape)))

    def shape(self, value: Any, call: Call) -> Any:
        several = isinstance(value, list) and value and isinstance(value[0], ResourceContents)
        contents = [self._contents(item, call) for item in (value if several else [value])]
        personal = bool(self.visible or self.context_name or self.engine.middleware)
        result = {"contents": contents, **self.engine.catalog.hints(call, personal)}
        return dumps(result, bulky=True)[1:-1]

    def _contents(self, value: Any, call: Call) -> dict[str, Any]:
        uri, declared = call.params["uri"], self.mime_type
        if isinstance(value, str):
            return {"uri": uri, "mimeType": declared or "text/plain", "text": value}
        if isinstance(value, ResourceContents):
            return call.revision.trim({"uri": uri, "mimeType": declared, **value})  # type: ignore[no-any-return]
        if isinstance(value, (ImageContent, AudioContent)):
            return {"uri": uri, "mimeType": value.mime_type, "blob": value.data}
        if isinstance(value, (bytes, bytearray, memoryview)):
            mime_type = declared or "application/octet-stream"
            return {"uri": uri, "mimeType": mime_type, "blob": natural(value)}
        return {"uri": uri, "mimeType": declared or "application/json", "text": dumps(value)}
