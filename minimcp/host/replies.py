"""Reads a model's reply: which calls it makes, and whether the model finished it."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from ..base.codes import BAD_REPLY
from ..core.jsonrpc import INVALID_PARAMS, MCPError
from ..wire.codec import encode, loads

# How APIs say that the model ended by itself. Each has words of its own for the ways to fail,
# so any other word counts as a failure.
_FINISHED = re.compile("(?i)stop|tool_calls?|function_call|eos|eos_token|end_turn|tool_use")


class ModelCall(NamedTuple):
    id: str
    name: str
    arguments: Any


class ModelReply(NamedTuple):
    message: dict[str, Any]
    calls: list[ModelCall]
    stop_reason: str

    @property
    def cut_off(self) -> bool:
        """Whether a limit, a filter, a refusal or a fault ended it."""
        return not _FINISHED.fullmatch(self.stop_reason)


def model_arguments(given: Any) -> dict[str, Any]:
    """A call's arguments, from an object or its JSON text."""
    parsed = given
    try:
        if isinstance(given, str):
            parsed = loads(given.strip().encode() or b"{}")
        if parsed is None:
            return {}
        return {**parsed}
    except (ValueError, TypeError) as error:
        message = f"The arguments must be one JSON object ({error}). They were: {given!s:.500}"
        raise MCPError(INVALID_PARAMS, message) from None


@contextlib.contextmanager
def _reading_reply(reply: object, api: str) -> Iterator[Any]:
    """Gives the reply as JSON. A step that does not find what it expects refuses the reply."""
    try:
        yield loads(encode(reply))
    except (LookupError, TypeError, AttributeError):
        raise MCPError(BAD_REPLY, f"This is not a reply of the {api} API: {reply!r:.500}") from None


def _reply_blocks(content: Any, foreign_type: str) -> list[dict[str, Any]]:
    """A message's blocks. One that is another API's way to call a tool must not go unseen."""
    if content is None or isinstance(content, str):
        return []
    for block in content:
        if re.search(foreign_type, block["type"]):
            raise TypeError
    return list(content)


def read_openai_reply(reply: object) -> ModelReply:
    """From a chat completion or its message."""
    with _reading_reply(reply, "Chat Completions") as message:
        reason = message.get("finish_reason")  # as `run_tool_loop` marks a message
        if "choices" in message:
            choice = message["choices"][0]
            reason = choice.get("finish_reason")
            message = choice["message"]
        elif message.keys().isdisjoint(["content", "tool_calls", "refusal"]):
            raise TypeError
        if message.get("function_call"):
            raise TypeError
        if message.get("refusal"):
            reason = "refusal"
        _reply_blocks(message.get("content"), foreign_type="tool|call")
        calls = []
        for call in message.get("tool_calls") or []:
            function = call["function"]
            name = str(function.get("name"))
            calls.append(ModelCall(call.get("id"), name, function.get("arguments")))
        return ModelReply(message, calls, str(reason or "stop"))


def read_anthropic_reply(reply: object) -> ModelReply:
    with _reading_reply(reply, "Messages") as message:
        if message.get("tool_calls") or message.get("function_call"):
            raise TypeError
        calls = [
            ModelCall(block["id"], block["name"], block.get("input"))
            for block in _reply_blocks(message["content"], foreign_type="call$")
            if block["type"] == "tool_use"
        ]
        # A null means that the stream has not ended. A message of a history has no such member.
        reason = message.get("stop_reason", "end_turn")
        return ModelReply(message, calls, str(reason))
