"""A function as a prompt (server/prompts)."""

from __future__ import annotations

from typing import Any

from ..core.request import Request
from ..wire.codec import JsonObject
from ..wire.records import Content
from .handler import Handler, as_list, content_block


class PromptHandler(Handler):
    def arguments(self) -> list[JsonObject]:
        listed = []
        for name, schema in self.input_schema["properties"].items():
            argument = {"name": name, "required": name in self.input_schema.get("required", ())}
            if "description" in schema:
                argument["description"] = schema["description"]
            listed.append(argument)
        return listed

    def call(self, request: Request, arguments: JsonObject, **injected: object) -> Any:
        return super().call(request, self.without_blanks(arguments), **injected)

    def result(self, request: Request, value: Any) -> JsonObject:
        if not (isinstance(value, dict) and "messages" in value):
            value = {"messages": value}
        if value["messages"] is None:
            raise TypeError("the prompt returned None")
        messages = []
        for message in as_list(value["messages"]):
            if not (isinstance(message, dict) and "role" in message):
                message = {"role": "user", "content": message}
            role = message["role"]
            if role not in ("user", "assistant"):
                raise ValueError(f'the role of a message is "user" or "assistant", not {role!r}')
            for block in as_list(message["content"]):
                if type(block) is dict and "type" in block:
                    block = Content(block)
                messages.append({"role": role, "content": content_block(block, request.revision)})
        description = value.get("description") or self.signature.description or None
        result = {**value, "description": description, "messages": messages}
        return {name: item for name, item in result.items() if item is not None}
