"""What the client hands to its user: the wire form, readable by attribute."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, TypeVar

from ..base.codes import BAD_REPLY
from ..core.jsonrpc import MCPError
from ..schema.problems import shown_value
from ..wire.codec import JsonObject
from ..wire.objects import (
    AudioContent,
    EmbeddedResource,
    Icon,
    ImageContent,
    ResourceContents,
    ResourceLink,
    TextContent,
)
from ..wire.records import Annotations, CallToolResult, Content, Record, ToolAnnotations

SomeRecord = TypeVar("SomeRecord", bound=Record)


class Described(Record):
    name: str
    title: str | None
    description: str | None
    icons: list[Icon] | None
    meta: JsonObject | None


class ServerInfo(Described):
    version: str
    website_url: str | None


class ToolInfo(Described):
    input_schema: JsonObject
    output_schema: JsonObject | None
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


def _text_of(blocks: Iterable[JsonObject]) -> str:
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
    meta: JsonObject | None

    @property
    def text(self) -> str:
        return _text_of(self["contents"])


class ChatTurn(Record):
    role: str
    content: Any


class GetPromptResult(Record):
    description: str | None
    messages: list[ChatTurn]
    meta: JsonObject | None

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
    requested_schema: JsonObject | None
    url: str | None


class SampleParams(Record):
    messages: list[ChatTurn]
    max_tokens: int
    system_prompt: str | None
    temperature: float | None
    stop_sequences: list[str] | None
    model_preferences: JsonObject | None


_BLOCK_TYPES: JsonObject = {
    "text": TextContent,
    "image": ImageContent,
    "audio": AudioContent,
    "resource": EmbeddedResource,
    "resource_link": ResourceLink,
}
# The members of each record that hold other records. One in brackets is a list that must be there.
_RECORD_MEMBERS: dict[type, JsonObject] = {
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
    if kind not in _RECORD_MEMBERS:
        return record
    for key, inner in _RECORD_MEMBERS[kind].items():
        value = wire.get(key)
        if type(inner) is list:
            inner = inner[0]
            value = list_at(wire, key)
        if type(value) is list:
            record[key] = as_records(inner, value)
        elif value is not None:
            record[key] = as_record(inner, value)
    return record


def as_records(kind: type[SomeRecord], items: list[Any]) -> list[SomeRecord]:
    return [as_record(kind, item) for item in items]


def list_at(result: JsonObject, key: str) -> list[Any]:
    """A list that a result must have. Some servers leave out an empty one, or send null."""
    if result.get(key) is None:
        result[key] = []
    if type(result[key]) is not list:
        raise MCPError(BAD_REPLY, f'"{key}" in the server\'s result is not an array')
    return result[key]  # type: ignore[no-any-return]


def object_at(holder: JsonObject, key: str) -> JsonObject:
    """A member that should be an object; empty if the server sent anything else."""
    value = holder.get(key)
    return value if isinstance(value, dict) else {}


def text_at(holder: JsonObject, key: str) -> str:
    """A member that should be a string; empty if the server sent anything else."""
    value = holder.get(key)
    return value if isinstance(value, str) else ""
