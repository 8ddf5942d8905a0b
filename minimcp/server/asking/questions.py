"""What a server can ask a client (client/elicitation, client/sampling, client/roots)."""

from __future__ import annotations

import os
from typing import Any

from ...core.jsonrpc import INVALID_PARAMS, MCPError, member
from ...mini.tools import schema_check
from ...schema.signature import input_converter
from ...wire.codec import JsonObject
from ...wire.records import Content, Message, Record, wire_name

_FORM_TYPES = ("string", "number", "integer", "boolean", "array")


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
    options = [item for item in schema.get("anyOf", ()) if item.get("type") != "null"]
    if len(options) == 1:
        schema = options[0] | schema
    field = {key: value for key, value in schema.items() if key != "anyOf" and value is not None}
    if isinstance(field.get("type"), list):
        kinds = [kind for kind in field["type"] if kind != "null"]
        field["type"] = kinds[0] if len(kinds) == 1 else None
    if "enum" in field:
        field["enum"] = [choice for choice in field["enum"] if choice is not None]
    if field.get("format") not in (None, "email", "uri", "date", "date-time"):
        del field["format"]
    if field.get("type") not in _FORM_TYPES or "enum" not in field.get("items", ["enum"]):
        raise TypeError(f"form field {name!r} must be text, a number, a boolean or a choice")
    return field


class Elicit(Question):
    """A form, from a dataclass, TypedDict, pydantic model or JSON Schema."""

    def __init__(self, message: str, schema: Any) -> None:
        if isinstance(schema, dict):
            form, self._convert = schema, schema_check(schema, "a form")
        else:
            converter = input_converter(schema)
            whole, self._convert = converter.schema, converter.convert
            if "properties" not in whole:
                raise TypeError("a form is a dataclass, TypedDict, pydantic model or JSON Schema")
            fields = {name: _form_field(name, item) for name, item in whole["properties"].items()}
            form = {"type": "object", "properties": fields, "required": whole.get("required", [])}
        params = {"mode": "form", "message": message, "requestedSchema": form}
        super().__init__(method="elicitation/create", params=params)

    def read(self, answer: JsonObject) -> ElicitAnswer:
        action = member(answer, "action", str)
        if action not in ("accept", "decline", "cancel"):
            raise MCPError(INVALID_PARAMS, '"action" must be accept, decline or cancel')
        if action != "accept" or self["params"]["mode"] == "url":
            return ElicitAnswer(action=action)
        content = member(answer, "content", dict, {})
        try:
            return ElicitAnswer(action=action, content=content, data=self._convert(content))
        except ValueError as problems:
            raise MCPError(
                INVALID_PARAMS, f"The answer does not fit the form:\n{problems}"
            ) from None


class ElicitUrl(Elicit):
    """A page for the user to open, for what must not pass through the client."""

    def __init__(self, message: str, url: str, elicitation_id: str | None = None) -> None:
        id = elicitation_id or os.urandom(16).hex()
        params = {"mode": "url", "message": message, "url": url, "elicitationId": id}
        self.update(method="elicitation/create", params=params)


class Sample(Question):
    """A completion from the client's model. Options: system_prompt, temperature, tools..."""

    def __init__(self, messages: Any, max_tokens: int = 1024, **options: Any) -> None:
        turns = []
        for item in messages if isinstance(messages, list) else [messages]:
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
        roots = member(answer, "roots", list)
        if not all(isinstance(root, dict) and type(root.get("uri")) is str for root in roots):
            raise MCPError(INVALID_PARAMS, 'Each root must have a "uri"')
        return RootsAnswer(roots=[ClientRoot(root) for root in roots])
