"""chat: the tool loop, with a person who approves each call."""

from __future__ import annotations

import argparse
import os
from typing import Any

from ..core.jsonrpc import MCPError
from ..host.toolloop import run_tool_loop
from ..wire.codec import dumps
from .target import Target
from .terminal import complain, hide, show


def _approve(name: str, arguments: dict[str, Any]) -> bool:
    show(f"call: {name} {dumps(arguments)}")
    answer = input("Run it? [y/N] ")
    return answer.strip().lower() in ("y", "yes")


def _show_message(message: dict[str, Any]) -> None:
    """Later lines are indented, so that no text can pass for a call or a question of ours."""
    role = message["role"]
    text = message["content"]
    if text and role != "user":
        show(f"{role}: {text}".replace("\n", "\n  "))
    if reason := message.get("finish_reason"):
        show(f"The model's reply was cut off or refused ({reason!r}).")


def chat_command(args: argparse.Namespace) -> int:
    key = os.environ.get("MINIMCP_API_KEY", "")
    hide(key)
    messages: list[Any] = []
    status = 0
    with Target(args).hub(approve=_approve) as hub:
        names = ", ".join(tool.name for tool in hub.list_tools())
        show(f"Tools: {names}. Ctrl-D ends the chat.")
        while True:
            try:
                text = input("you: ").strip()
                if not text:
                    continue
                messages.append({"role": "user", "content": text})
                messages = run_tool_loop(
                    hub,
                    messages,
                    base_url=args.base_url,
                    model=args.model,
                    api_key=key,
                    on_message=_show_message,
                )
                if messages[-1]["role"] != "assistant":
                    show("The model has used up its rounds of calls. Tell it to go on.")
            except EOFError:
                show("")
                return status
            except MCPError as error:
                complain(error)
                status = 1
                if error.data:  # The calls that did run stay in the history.
                    messages = error.data.get("transcript", messages)
