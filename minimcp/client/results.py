"""What the client hands to its user: the wire form, readable by attribute."""

from __future__ import annotations

from ..base.codes import BAD_REPLY
from ..core.jsonrpc import MCPError
from ..schema.problems import shown_value
from ..wire.records import (
    Annotations,
    AudioContent,
    CallToolResult,
    Content,
    EmbeddedResource,
    Icon,
    ImageContent,
    Record,
    ResourceContents,
    ResourceLink,
    TextContent,
    ToolAnnotations,
)
from .link import object_at, text_at

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, TypeVar

    SomeRecord = TypeVar("SomeRecord", bound=Record)


class Described(Record):
    name: str
    title: str | None
    description: str | None
    icons: list[Icon] | None
    meta: dict[str, Any] | None


class ServerInfo(Described):
    version: str
    website_url: str | None


class ToolInfo(Described):
    input_schema: dict[str, Any]
    output_schema: dict[str, Any] | None
    annotations: ToolAnnotations | None


class ResourceInfo(Described):
    """A resource, which has a `uri`, or a template, which has a `uri_template`."""

    uri: str
    uri_template: str
    mime_type: str | None
    size: int | None
    annotations: Annotations | None


class PromptArgumentInfo(Described):
    required: bool | None


class PromptInfo(Described):
    arguments: list[PromptArgumentInfo] | None


def _text_of(blocks: Any) -> str:
    return "\n".join(block["text"] for block in blocks if isinstance(block.get("text"), str))


class ToolResult(CallToolResult):
    content: list[Any]

    @property
    def is_error(self) -> bool:  # type: ignore[override]
        return bool(self.get("isError"))

    @property
    def text(self) -> str:
        """The text blocks, a line apart."""
        return _text_of(self["content"])


class ReadResourceResult(Record):
    contents: list[ResourceContents]
    meta: dict[str, Any] | None

    @property
    def text(self) -> str:
        return _text_of(self["contents"])


class ChatTurn(Record):
    role: str
    content: Any


class GetPromptResult(Record):
    description: str | None
    messages: list[ChatTurn]
    meta: dict[str, Any] | None

    @property
    def text(self) -> str:
        return _text_of(
            turn["content"] for turn in self["messages"] if type(turn.content) is TextContent
        )


class LogNotice(Record):
    level: str
    logger: str | None
    data: Any


class ChangeNotice(Record):
    method: str
    uri: str | None


class ElicitParams(Record):
    message: str
    mode: str | None
    requested_schema: dict[str, Any] | None
    url: str | None


class SampleParams(Record):
    messages: list[ChatTurn]
    max_tokens: int
    system_prompt: str | None
    temperature: float | None
    stop_sequences: list[str] | None
    model_preferences: dict[str, Any] | None


_BLOCK_TYPES: dict[str, Any] = {
    "text": TextContent,
    "image": ImageContent,
    "audio": AudioContent,
    "resource": EmbeddedResource,
    "resource_link": ResourceLink,
}
# The members of each record that hold other records. One in brackets is a list that must be there.
_RECORD_MEMBERS: dict[type, dict[str, Any]] = {
    ToolInfo: {"annotations": ToolAnnotations, "icons": Icon},
    ResourceInfo: {"annotations": Annotations, "icons": Icon},
    PromptInfo: {"arguments": PromptArgumentInfo, "icons": Icon},
    ToolResult: {"content": [Content]},
    ReadResourceResult: {"contents": [ResourceContents]},
    GetPromptResult: {"messages": [ChatTurn]},
    SampleParams: {"messages": [ChatTurn]},
    ChatTurn: {"content": Content},
    EmbeddedResource: {"resource": ResourceContents},
}


def as_record(kind: type[SomeRecord], wire: Any) -> SomeRecord:
    """The record of a server's object, with records inside it."""
    if type(wire) is not dict:
        raise MCPError(BAD_REPLY, f"The server sent {shown_value(wire)} as a {kind.__name__}")
    if kind is Content:
        kind = _BLOCK_TYPES.get(text_at(wire, "type"), kind)
        if "annotations" in wire:
            wire["annotations"] = Annotations(object_at(wire, "annotations"))
    record = dict.__new__(kind)  # Record's own __init__ would double the cost.
    record.update(wire)
    if kind in _RECORD_MEMBERS:
        for key, inner in _RECORD_MEMBERS[kind].items():
            if type(inner) is list:
                record[key] = [as_record(inner[0], item) for item in list_at(wire, key)]
            elif type(value := wire.get(key)) is list:
                record[key] = [as_record(inner, item) for item in value]
            elif value is not None:
                record[key] = as_record(inner, value)
    return record


def list_at(result: dict[str, Any], key: str) -> list[Any]:
    """A list that a result must have. Some servers leave out an empty one, or send null."""
    if result.get(key) is None:
        result[key] = []
    if type(result[key]) is not list:
        raise MCPError(BAD_REPLY, f'"{key}" in the server\'s result is not an array')
    return result[key]  # type: ignore[no-any-return]
