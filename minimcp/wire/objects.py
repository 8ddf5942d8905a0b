"""The protocol's other records: kinds of content, messages and completions."""

from __future__ import annotations

import os
from typing import Any

from .natural import natural
from .records import Content, Record


class Icon(Record):
    src: str
    mime_type: str | None
    sizes: list[str] | None
    theme: str | None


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
