"""What a server can ask a client (client/elicitation, client/sampling, client/roots)."""

from __future__ import annotations

import os
from typing import Any

from ...core.jsonrpc import INVALID_PARAMS, MCPError, member
from ...mini.handler import as_list
from ...mini.tools import schema_check
from ...schema.signature import input_converter
from ...wire.codec import JsonObject
from ...wire.objects import Message
from ...wire.records import Content, Record, wire_name

_FORM_TYPES = ("string", "number", "integer", "boolean", "array")
_FORM_FORMATS = ("email", "uri", "date", "date-time")


class ElicitAnswer(Record):
    action: str  # "accept", "decline" or "cancel"
    content: JsonObject | None  # as it came
    data: Any  # as the form's type


class SampleAnswer(Record):
    role: str
    content: Any
    model: str
    stop_reason: str | None

    @property
    def text(self) -> str:
        blocks = self.content if isinstance(self.content, list) else [self.content]
        return "".join(str(block.get("text", "")) for block in blocks)


class ClientRoot(Record):
    uri: str
    name: str | None


class RootsAnswer(Record):
    roots: list[ClientRoot]


class _SampledBlock(Content):
    text: str | None
    data: str | None
    mime_type: str | None


class Question(JsonObject):
    """A request to the client, in wire form."""

    def read(self, answer: JsonObject) -> Any:
        """The client's answer, checked. Raises MCPError if it does not fit the question."""
        raise NotImplementedError


def _form_field(name: str, schema: JsonObject) -> JsonObject:
    """A form has flat fields, and no null: an optional field is just not required."""
    field = dict(schema)
    options = [item for item in field.pop("anyOf", ()) if item.get("type") != "null"]
    if len(options) == 1:
        field = options[0] | field
    if "default" in field and field["default"] is None:
        del field["default"]
    if isinstance(field.get("type"), list):
        kinds = [kind for kind in field["type"] if kind != "null"]
        field["type"] = kinds[0] if len(kinds) == 1 else None
    if "enum" in field:
        field["enum"] = [choice for choice in field["enum"] if choice is not None]
    if field.get("format") not in _FORM_FORMATS:
        field.pop("format", None)
    is_flat = "items" not in field or "enum" in field["items"]
    if is_flat and field.get("type") in _FORM_TYPES:
        return field
    raise TypeError(f"form field {name!r} must be text, a number, a boolean or a choice")


def _form_for(schema: JsonObject) -> JsonObject:
    if "properties" not in schema:
        raise TypeError("a form is a dataclass, TypedDict, pydantic model or JSON Schema")
    fields = {}
    for name, item in schema["properties"].items():
        fields[name] = _form_field(name, item)
    return {
        "type": "object",
        "properties": fields,
        "required": schema.get("required", []),
    }


class Elicit(Question):
    """A form, from a dataclass, TypedDict, pydantic model or JSON Schema."""

    def __init__(self, message: str, schema: Any) -> None:
        if isinstance(schema, dict):
            self._convert = schema_check(schema, "a form")
        else:
            converter = input_converter(schema)
            self._convert = converter.convert
            schema = _form_for(converter.schema)
        params = {
            "mode": "form",
            "message": message,
            "requestedSchema": schema,
        }
        super().__init__(method="elicitation/create", params=params)

    def read(self, answer: JsonObject) -> ElicitAnswer:
        action = member(answer, "action", str)
        if action not in ("accept", "decline", "cancel"):
            raise MCPError(INVALID_PARAMS, '"action" must be accept, decline or cancel')
        if action != "accept" or self["params"]["mode"] == "url":
            return ElicitAnswer(action=action)
        content = member(answer, "content", dict, {})
        try:
            data = self._convert(content)
        except ValueError as problems:
            reason = f"The answer does not fit the form:\n{problems}"
            raise MCPError(INVALID_PARAMS, reason) from None
        return ElicitAnswer(action=action, content=content, data=data)


class ElicitUrl(Elicit):
    """A page for the user to open, for what must not pass through the client."""

    def __init__(self, message: str, url: str, elicitation_id: str | None = None) -> None:
        params = {
            "mode": "url",
            "message": message,
            "url": url,
            "elicitationId": elicitation_id or os.urandom(16).hex(),
        }
        self.update(method="elicitation/create", params=params)


class Sample(Question):
    """A completion from the client's model. Options: system_prompt, temperature, tools..."""

    def __init__(self, messages: Any, max_tokens: int = 1024, **options: Any) -> None:
        turns = []
        for item in as_list(messages):
            if isinstance(item, dict) and "role" in item:
                turns.append(Message(item["content"], item["role"]))
            else:
                turns.append(Message(item))
        params = {"messages": turns, "maxTokens": max_tokens}
        for name, value in options.items():
            if value is not None:
                params[wire_name(name)] = value
        super().__init__(method="sampling/createMessage", params=params)

    def read(self, answer: JsonObject) -> SampleAnswer:
        content = answer.get("content")
        if isinstance(content, list) and all(isinstance(block, dict) for block in content):
            return SampleAnswer(answer, content=[_SampledBlock(block) for block in content])
        return SampleAnswer(answer, content=_SampledBlock(member(answer, "content", dict)))


class ListRoots(Question):
    def __init__(self) -> None:
        super().__init__(method="roots/list", params={})

    def read(self, answer: JsonObject) -> RootsAnswer:
        roots = []
        for root in member(answer, "roots", list):
            if not isinstance(root, dict) or type(root.get("uri")) is not str:
                raise MCPError(INVALID_PARAMS, 'Each root must have a "uri"')
            roots.append(ClientRoot(root))
        return RootsAnswer(roots=roots)
