"""Tools and their results, in the forms that the APIs of models take."""

from __future__ import annotations

import functools
import json
from typing import Any, Callable, NamedTuple

from ..client.results import ToolInfo, ToolResult, object_at
from ..wire.codec import dumps

_MODEL_IMAGE_TYPES = ("image/jpeg", "image/png", "image/gif", "image/webp")


class ModelImage(NamedTuple):
    mime_type: str
    data: str  # Base64


class ModelResult(NamedTuple):
    """What a model is told of one call."""

    text: str
    images: list[ModelImage]
    failed: bool = False


def model_error(cause: object) -> ModelResult:
    return ModelResult(f"Error: {cause}", [], failed=True)


def model_result(result: ToolResult) -> ModelResult:
    lines = []
    images = []
    for block in result.content:
        body = object_at(block, "resource") or block
        facts = {key: body[key] for key in ("type", "mimeType", "uri", "name") if key in body}
        lines.append(str(body.get("text", dumps(facts))))
        data = body.get("data") or body.get("blob")
        if data and facts.get("mimeType") in _MODEL_IMAGE_TYPES:
            images.append(ModelImage(facts["mimeType"], data))
    if "structuredContent" in result and not result.text.strip():
        lines.append(dumps(result.structured_content))
    text = "\n".join(lines)
    if not text.strip():  # APIs refuse blank text.
        text = "(no output)"
    if result.is_error:
        return model_error(text)
    return ModelResult(text, images)


def model_tool(tool: ToolInfo, schema_key: str) -> dict[str, Any]:
    """Without what makes an API refuse the whole request. The server still enforces the rest."""
    schema = json.loads(dumps(object_at(tool, "inputSchema")), object_hook=_with_items)
    schema["properties"] = _merge_branches(schema)
    schema["type"] = "object"
    for keyword in ("enum", "not"):
        schema.pop(keyword, None)
    return {
        "name": tool.name,
        "description": str(tool.description or ""),
        schema_key: schema,
    }


def _with_items(schema: dict[str, Any]) -> dict[str, Any]:
    if schema.get("type") in ("array", ["array", "null"]):
        schema.setdefault("items", {})
    return schema


def _merge_branches(root: dict[str, Any]) -> dict[str, Any]:
    """Take the branches out of a root, which must be a plain object, and give all properties."""
    forms_of: dict[str, dict[str, Any]] = {}  # each property's distinct schemas, by their JSON
    branches = [root]
    for branch in branches:  # It grows meanwhile.
        if not isinstance(branch, dict):
            continue
        for name, form in object_at(branch, "properties").items():
            forms_of.setdefault(name, {})[dumps(form)] = form
        for keyword in ("allOf", "anyOf", "oneOf"):
            inner = branch.pop(keyword, None)
            if isinstance(inner, list):
                branches += inner
        reference = str(branch.pop("$ref", ""))
        if reference.startswith("#/"):
            path = reference[2:].split("/")
            branches.append(functools.reduce(object_at, path, root))
    properties = {}
    for name, forms in forms_of.items():
        first, *others = forms.values()
        properties[name] = {"anyOf": [first, *others]} if others else first
    return properties


def openai_messages(results: list[tuple[str, ModelResult]]) -> list[dict[str, Any]]:
    """From each call's id and result."""
    messages: list[dict[str, Any]] = []
    shown = []
    for call_id, result in results:
        messages.append({"role": "tool", "tool_call_id": call_id, "content": result.text})
        for image in result.images:
            url = f"data:{image.mime_type};base64,{image.data}"
            shown.append({"type": "image_url", "image_url": {"url": url}})
    if shown:  # Only a user's message can hold an image.
        messages.append({"role": "user", "content": shown})
    return messages


def anthropic_messages(results: list[tuple[str, ModelResult]]) -> list[dict[str, Any]]:
    """From each call's id and result."""
    if not results:
        return []
    blocks = []
    for call_id, result in results:
        content: list[dict[str, Any]] = [{"type": "text", "text": result.text}]
        for image in result.images:
            source = {"type": "base64", "media_type": image.mime_type, "data": image.data}
            content.append({"type": "image", "source": source})
        block = {
            "type": "tool_result",
            "tool_use_id": call_id,
            "is_error": result.failed,
            "content": content,
        }
        blocks.append(block)
    return [{"role": "user", "content": blocks}]


def as_langchain_tools(tools: list[ToolInfo], run: Callable[[str, Any], ModelResult]) -> list[Any]:
    import asyncio

    import langchain_core.tools  # type: ignore[import-not-found, unused-ignore]

    # A StructuredTool would swallow arguments named "config" or "run_manager".
    class HubTool(langchain_core.tools.BaseTool):  # type: ignore[misc, unused-ignore]
        def _run(self, /, **arguments: object) -> object:
            result = run(self.name, arguments)
            if result.failed:
                raise langchain_core.tools.ToolException(result.text)
            if not result.images:
                return result.text
            shown = [
                {"type": "image", "mime_type": image.mime_type, "base64": image.data}
                for image in result.images
            ]
            return [{"type": "text", "text": result.text}, *shown]

        async def _arun(self, /, **arguments: object) -> object:
            return await asyncio.to_thread(self._run, **arguments)

    return [HubTool(**model_tool(tool, "args_schema"), handle_tool_error=True) for tool in tools]
