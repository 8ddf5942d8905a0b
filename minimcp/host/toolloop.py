"""A conversation between a hub's tools and any endpoint that speaks OpenAI's Chat Completions."""

from __future__ import annotations

import os
from typing import Any, Callable

from ..base.codes import BAD_REPLY, HTTP_ERROR
from ..client.http.connection import http_fetch
from ..core.jsonrpc import MCPError
from ..wire.codec import dumps, encode, loads
from .hub import Hub
from .replies import ModelReply, model_arguments, read_openai_reply

# The statuses with which endpoints refuse an image. That of llama.cpp is 500.
_IMAGE_REFUSALS = (400, 404, 413, 422, 500)


def run_tool_loop(
    hub: Hub,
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

    If `max_rounds` ends it first, the last message is not the assistant's. A message that was
    cut off or refused has a `finish_reason`.
    """
    transcript: list[Any] = loads(encode(messages))
    tell = on_message or (lambda message: None)
    url = base_url.rstrip("/") + "/chat/completions"
    headers = {"Content-Type": "application/json"}
    if api_key:
        headers["Authorization"] = f"Bearer {api_key.strip()}"
    for _ in range(max_rounds):
        body = {"model": model, **request}
        if tools := hub.openai_tools():
            body["tools"] = tools
        try:
            message = _transcript_message(_ask_model(url, headers, body, transcript))
            tell(message)
            results = hub.openai_results(message)
        except MCPError as error:  # The caller should know which calls have run.
            error.data = {**(error.data or {}), "transcript": transcript}
            raise
        transcript += [message, *results]
        if not results:
            break
        for result in results:
            tell(result)
        _mend_arguments(message)
    return transcript


def _ask_model(
    url: str, headers: dict[str, str], body: dict[str, Any], transcript: list[Any]
) -> ModelReply:
    def post(messages: list[Any]) -> tuple[int, dict[str, str], bytes]:
        sent = [dict(message) for message in messages]
        for message in sent:
            message.pop("finish_reason", None)  # Endpoints refuse a member that they do not know.
        return http_fetch("POST", url, headers, encode({**body, "messages": sent}), timeout=600)

    status, _, data = post(transcript)
    text_only = _without_tool_images(transcript)
    if text_only != transcript:
        if status == 500:  # It may be a passing fault, and then the model should see the images.
            status, _, data = post(transcript)
        if status in _IMAGE_REFUSALS:
            status, _, data = post(text_only)
    code = HTTP_ERROR
    if status < 300:
        try:
            return read_openai_reply(loads(data))
        except (ValueError, MCPError):
            code = BAD_REPLY
    text = data.decode(errors="replace")
    problem = f"No chat completion came (HTTP {status}): {text!r:.500}"
    raise MCPError(code, problem, {"status": status})


def _without_tool_images(transcript: list[Any]) -> list[Any]:
    """Without the messages in which `openai_results` shows images."""
    kept = []
    previous_role = None
    for message in transcript:
        role = message.get("role")
        parts = message.get("content")
        is_images = isinstance(parts, list) and all("image_url" in part for part in parts)
        if not (is_images and role == "user" and previous_role == "tool"):
            kept.append(message)
        previous_role = role
    return kept


def _transcript_message(reply: ModelReply) -> dict[str, Any]:
    # Endpoints send members as null or [] that they refuse to be sent back.
    members = {name: value for name, value in reply.message.items() if value}
    message = {"content": "", **members, "role": "assistant"}
    for call in message.get("tool_calls", []):
        if not call.get("id"):
            call["id"] = os.urandom(5).hex()
    if reply.cut_off:
        message["finish_reason"] = reply.stop_reason
    return message


def _mend_arguments(message: dict[str, Any]) -> None:
    """Endpoints refuse a history with broken JSON. The call's result has quoted it."""
    for call in message["tool_calls"]:
        function = call["function"]
        try:
            arguments = model_arguments(function.get("arguments"))
        except MCPError:
            arguments = {}
        function["arguments"] = dumps(arguments)
