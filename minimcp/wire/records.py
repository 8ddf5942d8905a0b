"""The protocol's objects: dicts in wire form that also read as Python objects."""

from __future__ import annotations

import os
from typing import Any, ClassVar

from .natural import natural


def wire_name(field: str) -> str:
    first, *rest = field.split("_")
    return "_meta" if field == "meta" else first + "".join(map(str.title, rest))


class Record(dict[str, Any]):
    """A dict whose annotated fields are also attributes: `tool.input_schema` is
    `tool["inputSchema"]`, and None when absent.

    `Record(mapping)` takes the wire form as it is. Keywords may be spelled either way, and a
    None is left out, because TypeScript peers refuse null for an optional field.
    """

    __slots__ = ()
    _keys: ClassVar[dict[str, str]] = {}
    _constants: ClassVar[dict[str, str]] = {}

    def __init_subclass__(cls, **constants: str) -> None:
        cls._constants = {**cls._constants, **constants}
        cls._keys = dict(cls._keys)
        for field in getattr(cls, "__annotations__", ()):
            key = wire_name(field)
            cls._keys[field] = cls._keys[key] = key

    def __init__(self, wire: Any = (), /, **fields: Any) -> None:
        self.update(self._constants)
        self.update(wire)
        for field, value in fields.items():
            if field not in self._keys:
                raise TypeError(f"{type(self).__name__} has no field {field!r}")
            setattr(self, field, value)

    def __getattr__(self, field: str) -> Any:
        if field not in self._keys:
            raise AttributeError(f"{type(self).__name__} has no field {field!r}")
        return self.get(self._keys[field])

    def __setattr__(self, field: str, value: Any) -> None:
        key = self._keys.get(field, field)
        if value is None:
            self.pop(key, None)
        else:
            self[key] = value


class Icon(Record):
    src: str
    mime_type: str | None
    sizes: list[str] | None
    theme: str | None


class Annotations(Record):
    audience: list[str] | None
    priority: float | None
    last_modified: str | None


class ToolAnnotations(Record):
    title: str | None
    read_only_hint: bool | None
    destructive_hint: bool | None
    idempotent_hint: bool | None
    open_world_hint: bool | None


class Content(Record):
    """One block of a tool's result or of a message."""

    type: str
    annotations: Annotations | None
    meta: dict[str, Any] | None


class TextContent(Content, type="text"):
    text: str


class ImageContent(Content, type="image"):
    data: str  # Base64
    mime_type: str


class AudioContent(Content, type="audio"):
    data: str  # Base64
    mime_type: str


class ResourceLink(Content, type="resource_link"):
    uri: str
    name: str
    title: str | None
    description: str | None
    mime_type: str | None
    size: int | None
    icons: list[Icon] | None


class ResourceContents(Record):
    uri: str
    mime_type: str | None
    text: str | None
    blob: str | None  # Base64
    meta: dict[str, Any] | None


TextResourceContents = BlobResourceContents = ResourceContents


class EmbeddedResource(Content, type="resource"):
    resource: ResourceContents


_MEDIA_SUBTYPES = {"jpg": "jpeg", "svg": "svg+xml", "tif": "tiff", "mp3": "mpeg", "m4a": "mp4"}
_IMAGE_MARKS = {b"\x89PNG": "png", b"\xff\xd8\xff": "jpeg", b"GIF8": "gif", b"RIFF": "webp"}


def _media(kind: str, path: Any, data: Any, format: str | None) -> dict[str, Any]:
    if (path is None) == (data is None) or isinstance(path, bytes) or isinstance(data, str):
        raise TypeError(f"an {kind} takes either a path, or bytes as data=")
    if path is not None:
        with open(path, "rb") as file:
            data = file.read()
    # Model APIs refuse an image that is not of its stated type.
    marked = [name for mark, name in _IMAGE_MARKS.items() if data[: len(mark)] == mark]
    format = format or (marked[0] if marked and kind == "image" else None)
    format = format or os.path.splitext(path or "")[1][1:] or ("png" if kind == "image" else "wav")
    subtype = _MEDIA_SUBTYPES.get(format.lower(), format.lower())
    return {"data": natural(memoryview(data)), "mimeType": f"{kind}/{subtype}"}


class Image(ImageContent):
    """An image from a file or from bytes. The format is told from the data, if it can be."""

    def __init__(self, path: Any = None, data: bytes | None = None, format: str | None = None):
        super().__init__(_media("image", path, data, format))


class Audio(AudioContent):
    """A sound from a file or from bytes. The format defaults to the file's suffix, or WAV."""

    def __init__(self, path: Any = None, data: bytes | None = None, format: str | None = None):
        super().__init__(_media("audio", path, data, format))


class Message(Record, role="user"):
    """One turn of a prompt, or of a conversation to sample."""

    role: str
    content: Content

    def __init__(self, content: str | dict[str, Any], role: str | None = None) -> None:
        super().__init__(content=TextContent(text=content) if isinstance(content, str) else content)
        self.role = role or self.role


SamplingMessage = Message


class UserMessage(Message):
    pass


class AssistantMessage(Message, role="assistant"):
    pass


class CallToolResult(Record):
    """A tool's whole result, for a tool that wants to set each part itself."""

    content: list[Content]
    structured_content: Any
    is_error: bool | None
    meta: dict[str, Any] | None


class Completion(Record):
    """Suggestions for an argument. Read the list as `["values"]`, since a dict has `.values`."""

    total: int | None
    has_more: bool | None

    def __init__(self, wire: Any = (), /, values: Any = None, **fields: Any) -> None:
        super().__init__(wire, **fields)
        self.setdefault("values", list(values or ()))


class PromptReference(Record, type="ref/prompt"):
    type: str
    name: str


class ResourceTemplateReference(Record, type="ref/resource"):
    type: str
    uri: str


class CompletionArgument(Record):
    name: str
    value: str


class CompletionContext(Record):
    arguments: dict[str, str] | None
