"""A conversation between a hub's tools and any endpoint that speaks OpenAI's Chat Completions."""

from __future__ import annotations

import os

from ..base.codes import BAD_REPLY, HTTP_ERROR
from ..client.fetch import http_fetch
from ..core.jsonrpc import MCPError
from ..wire.codec import dumps, encode, loads
from .adapters import ModelAdapters, model_arguments

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable


def run_tool_loop(
    hub: ModelAdapters,
    messages: list[Any],
    *,
    base_url: str,
    model: str,
    api_key: str | None = None,
    max_rounds: int = 10,
    on_message: Callable[[dict[str, Any]], object] | None = None,
    **request: Any,
) -> list[Any]:
    """Ask the model and run its calls until it makes none. Gives the whole transcript.

    If `max_rounds` ends it first, the last message is not the assistant's.
    """
    transcript: list[Any] = loads(encode(messages))
    tell = on_message or (lambda message: None)
    for _ in range(max_rounds):
        body = {"model": model, "messages": transcript, **request}
        if tools := hub.openai_tools():
            body["tools"] = tools
        try:
            reply = _chat_reply(base_url, api_key, body)
        except MCPError as error:  # The caller should know which calls have run.
            error.data = {**(error.data or {}), "transcript": transcript}
            raise
        transcript.append(reply)
        tell(reply)
        if "tool_calls" not in reply:
            break
        for message in hub.openai_results(reply):
            transcript.append(message)
            tell(message)
        for function in [call["function"] for call in reply["tool_calls"]]:
            try:
                function["arguments"] = dumps(model_arguments(function.get("arguments")))
            except MCPError:  # Servers refuse a history with broken JSON. The result quotes it.
                function["arguments"] = "{}"
    return transcript


def _tools_images(last: dict[str, Any], message: dict[str, Any]) -> bool:
    """Whether this is the message in which `openai_results` shows images."""
    parts = message.get("content")
    follows = last.get("role") == "tool" and message.get("role") == "user" and type(parts) is list
    return follows and all("image_url" in part for part in parts or ())


def _chat_reply(base_url: str, key: str | None, body: Any) -> dict[str, Any]:
    url, headers = f"{base_url.rstrip('/')}/chat/completions", {"Content-Type": "application/json"}
    if key:
        headers["Authorization"] = f"Bearer {key.strip()}"
    status, _, data = http_fetch("POST", url, headers, encode(body), timeout=600)
    # A model that reads only text can go on without the images.
    if status in (400, 404, 413, 422, 500):
        messages: list[dict[str, Any]] = body["messages"]
        plain = [it for last, it in zip([{}, *messages], messages) if not _tools_images(last, it)]
        if len(plain) < len(messages):
            reply = _chat_reply(base_url, key, {**body, "messages": plain})
            messages[:] = plain
            return reply
    try:
        # Endpoints send members as null or [] that they refuse to be sent back.
        reply = {name: it for name, it in loads(data)["choices"][0]["message"].items() if it}
        for call in reply.get("tool_calls", ()):
            call.update(id=call.get("id") or os.urandom(5).hex(), function={**call["function"]})
        return {"content": "", **reply, "role": "assistant"}
    except (ValueError, LookupError, TypeError, AttributeError):
        text = f"No chat completion came (HTTP {status}): {data.decode(errors='replace')!r:.500}"
        raise MCPError(
            HTTP_ERROR if status >= 300 else BAD_REPLY, text, {"status": status}
        ) from None
