"""A function as a prompt (server/prompts), and completion of arguments (utilities/completion)."""

from __future__ import annotations

from ..core.jsonrpc import INVALID_PARAMS, MCPError, member
from ..wire.records import Completion, Content, PromptReference, Record, ResourceTemplateReference
from .handler import Handler
from .tools import content_block

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ..schema.problems import Invalid
    from .call import Call


class CompletionArgument(Record):
    name: str
    value: str


class CompletionContext(Record):
    arguments: dict[str, str] | None


class PromptHandler(Handler):
    def arguments(self) -> list[dict[str, Any]]:
        schema = self.signature.input_schema
        return [
            {"name": name, "required": name in schema.get("required", ())}
            | ({"description": item["description"]} if "description" in item else {})
            for name, item in schema["properties"].items()
        ]

    def __call__(self, call: Call, arguments: dict[str, Any]) -> None:
        super().__call__(call, self.without_blanks(arguments))

    def refusal(self, problems: Invalid) -> Exception:
        return MCPError(INVALID_PARAMS, f"Invalid arguments:\n{problems}")

    def shape(self, value: Any, call: Call) -> Any:
        whole = value if isinstance(value, dict) and "messages" in value else {"messages": value}
        if (items := whole["messages"]) is None:
            raise TypeError("the prompt returned None")
        messages = []
        for item in items if isinstance(items, (list, tuple)) else [items]:
            is_message = isinstance(item, dict) and "role" in item
            role, content = (item["role"], item["content"]) if is_message else ("user", item)
            if role not in ("user", "assistant"):
                raise ValueError(f'the role of a message is "user" or "assistant", not {role!r}')
            for block in content if isinstance(content, list) else [content]:
                block = Content(block) if type(block) is dict and "type" in block else block
                messages.append({"role": role, "content": content_block(block, call.revision)})
        description = whole.get("description") or self.signature.description or None
        return call.revision.trim(
            {**whole, "description": description, "messages": messages}, "result"
        )


class CompletionHandler(Handler):
    """Calls `function(ref, argument, context)`, whatever it names those parameters."""

    def serve(self, call: Call) -> None:
        ref, argument = member(call.params, "ref", dict), member(call.params, "argument", dict)
        entries = self.engine.catalog.entries
        reference: Record | None = None
        if ref.get("type") == "ref/prompt":
            entry = entries["prompts"].get(member(ref, "name", str))
            reference = entry and PromptReference(ref)
        elif ref.get("type") == "ref/resource":
            uri = member(ref, "uri", str)
            entry = entries["resourceTemplates"].get(uri) or entries["resources"].get(uri)
            reference = entry and ResourceTemplateReference(ref)
        if not (reference and entry and entry[1].shown_to(call)):
            raise MCPError(INVALID_PARAMS, '"ref" names no prompt or resource of this server')
        name, value = member(argument, "name", str), member(argument, "value", str)
        known = member(call.params, "context", dict, None)
        context = known and CompletionContext(arguments=member(known, "arguments", dict, {}))
        values = reference, CompletionArgument(name=name, value=value), context or None
        call.arguments = dict(zip(self.signature.input_schema["properties"], values))
        self.bind = dict
        self.schedule(call)

    def shape(self, value: Any, call: Call) -> Any:
        completion = value if isinstance(value, dict) else Completion(values=value)
        values = [str(item) for item in completion["values"]]
        cut = {"total": completion.get("total", len(values)), "hasMore": True}
        return {
            "completion": {**completion, "values": values[:100], **(cut if values[100:] else {})}
        }
