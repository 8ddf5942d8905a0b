"""Records: dicts in wire form that also read as Python objects. Every server needs these few."""

from __future__ import annotations

from typing import Any, ClassVar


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


class CallToolResult(Record):
    """A tool's whole result, for a tool that wants to set each part itself."""

    content: list[Content]
    structured_content: Any
    is_error: bool | None
    meta: dict[str, Any] | None
