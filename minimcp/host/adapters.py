"""Tools in the forms that LLM APIs take, and a model's calls turned into that API's results."""

from __future__ import annotations

import concurrent.futures
import functools
import json

from ..client.link import object_at
from ..client.results import ToolInfo, ToolResult
from ..core.jsonrpc import INVALID_PARAMS, MCPError
from ..wire.codec import dumps
from ..wire.records import TextContent
from .replies import ModelCall, ModelReply, read_anthropic_reply, read_openai_reply

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable


def text_result(text: str, is_error: bool = True) -> ToolResult:
    return ToolResult(content=[TextContent(text=text)], is_error=is_error)


def _model_tool(tool: ToolInfo, schema_key: str) -> dict[str, Any]:
    """Without what makes an API refuse the whole request. The server still enforces the rest."""

    def with_items(part: dict[str, Any]) -> dict[str, Any]:
        return {"items": {}, **part} if part.get("type") in ("array", ["array", "null"]) else part

    schema = json.loads(dumps(object_at(tool, "inputSchema")), object_hook=with_items)
    choices: dict[str, dict[str, Any]] = {}
    for branch in (branches := [schema]):  # The root must be a plain object, so these are merged.
        for name, form in object_at(branch, "properties").items():
            choices.setdefault(name, {})[dumps(form)] = form
        for inner in [branch.pop(key, None) for key in ("allOf", "anyOf", "oneOf")]:
            branches += [it for it in inner if type(it) is dict] if type(inner) is list else []
        if (reference := str(branch.pop("$ref", ""))).startswith("#/"):
            branches.append(functools.reduce(object_at, reference.split("/")[1:], schema))
    schema = {key: value for key, value in schema.items() if key not in ("enum", "not")}
    schema.update(type="object", properties={})
    for name, forms in choices.items():
        first, *others = forms.values()
        schema["properties"][name] = {"anyOf": [first, *others]} if others else first
    return {"name": tool.name, "description": str(tool.description or ""), schema_key: schema}


def _model_view(job: Callable[[], ToolResult]) -> tuple[str, list[tuple[str, str]], bool]:
    """Make a call. Gives its text, its images as (type, Base64), and whether it failed."""
    try:
        result, lines, images = job(), [], []
    except MCPError as error:
        return f"Error: {error}", [], True
    for block in result.content:
        body = object_at(block, "resource") or block
        kind, data = body.get("mimeType"), body.get("data") or body.get("blob")
        facts = {key: body[key] for key in ("type", "mimeType", "uri", "name") if key in body}
        lines.append(str(body.get("text", dumps(facts))))
        if data and kind in ("image/jpeg", "image/png", "image/gif", "image/webp"):
            images.append((kind, data))
    if "structuredContent" in result and not result.text.strip():
        lines.append(dumps(result["structuredContent"]))
    text = "\n".join(lines) if "".join(lines).strip() else "(no output)"  # Blank text is refused.
    return (f"Error: {text}", [], True) if result.is_error else (text, images, False)


class ModelAdapters:
    """The half of Hub that faces models."""

    list_tools: Callable[..., list[ToolInfo]]
    _approved: Callable[..., Callable[..., ToolResult]]

    def _run_for_model(self, reply: ModelReply) -> list[Any]:
        """Approve the calls in order on this thread, then run them side by side."""
        if reply.cut_off:
            text = (
                f"Error: Your reply was cut off or refused ({reply.stop_reason}), so no call ran."
            )
            return [(text, [], True)] * len(reply.calls)
        jobs = []
        for call in reply.calls:
            try:
                jobs.append(self._approved(call.name, call.arguments))
            except MCPError as error:
                if error.code != INVALID_PARAMS:  # Only its own mistakes are for the model.
                    raise
                jobs.append(functools.partial(text_result, error.message))
        # Not `with`, which would make Ctrl-C wait for the tools. The threads end with the pool.
        return list(concurrent.futures.ThreadPoolExecutor(32).map(_model_view, jobs))

    def openai_tools(self) -> list[Any]:
        """For `tools=` of the Chat Completions API."""
        functions = [_model_tool(tool, "parameters") for tool in self.list_tools()]
        return [{"type": "function", "function": function} for function in functions]

    def openai_results(self, message: Any) -> list[Any]:
        """Run the calls in an assistant's message. Gives the messages to send after it."""
        reply, messages, shown = read_openai_reply(message), [], []
        for call, (text, images, _) in zip(reply.calls, self._run_for_model(reply)):
            messages.append({"role": "tool", "tool_call_id": call.id, "content": text})
            for url in [f"data:{kind};base64,{data}" for kind, data in images]:
                shown.append({"type": "image_url", "image_url": {"url": url}})
        # Only a user's message can hold an image.
        return [*messages, {"role": "user", "content": shown}] if shown else messages

    def anthropic_tools(self) -> list[Any]:
        """For `tools=` of the Messages API."""
        return [_model_tool(tool, "input_schema") for tool in self.list_tools()]

    def anthropic_results(self, message: Any) -> list[Any]:
        """Run the calls in an assistant's message. Gives the messages to send after it."""
        reply, answers = read_anthropic_reply(message), []
        for call, (text, images, failed) in zip(reply.calls, self._run_for_model(reply)):
            sources = [{"type": "base64", "media_type": it[0], "data": it[1]} for it in images]
            shown = [{"type": "image", "source": source} for source in sources]
            answer = {"type": "tool_result", "tool_use_id": call.id, "is_error": failed}
            answers.append({**answer, "content": [{"type": "text", "text": text}, *shown]})
        return [{"role": "user", "content": answers}] if answers else []

    def langchain_tools(self) -> list[Any]:
        """LangChain tools that run through this hub. This needs `langchain-core`."""
        import asyncio

        import langchain_core.tools  # type: ignore[import-not-found, unused-ignore]

        # A StructuredTool would swallow arguments named "config" or "run_manager".
        class HubTool(langchain_core.tools.BaseTool):  # type: ignore[misc, unused-ignore]
            def _run(tool, /, **given: object) -> object:
                reply = ModelReply({}, [ModelCall("", tool.name, given)], "stop")
                [(text, images, failed)] = self._run_for_model(reply)
                if failed:
                    raise langchain_core.tools.ToolException(text)
                shown = [{"type": "image", "mime_type": it[0], "base64": it[1]} for it in images]
                return [{"type": "text", "text": text}, *shown] if shown else text

            async def _arun(tool, /, **given: object) -> object:
                return await asyncio.to_thread(tool._run, **given)

        forms = [_model_tool(tool, "args_schema") for tool in self.list_tools()]
        return [HubTool(**form, handle_tool_error=True) for form in forms]
