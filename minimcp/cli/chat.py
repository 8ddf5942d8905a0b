"""chat: the tool loop, with a person who approves each call."""

from __future__ import annotations

import os

from ..core.jsonrpc import MCPError
from ..host.toolloop import run_tool_loop
from ..wire.codec import dumps
from .target import open_hub
from .terminal import complain, hide, show

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def _approve(name: str, arguments: dict[str, Any]) -> bool:
    show(f"call: {name} {dumps(arguments)}")
    return input("Run it? [y/N] ").strip().lower() in ("y", "yes")


def _show_message(message: dict[str, Any]) -> None:
    """Later lines are indented, so that no text can pass for a call or a question of ours."""
    if message["role"] != "user" and (text := str(message.get("content") or "")):
        show(f"{message['role']}: {text}".replace("\n", "\n  "))
    if "finish_reason" in message:
        show(f"The model's reply was cut off or refused ({message['finish_reason']!r}).")


def chat_command(args: Any) -> int:
    hide(key := os.environ.get("MINIMCP_API_KEY"))
    model = {"base_url": args.base_url, "model": args.model, "api_key": key}
    messages: list[Any] = []
    failed = False
    with open_hub(args, approve=_approve) as hub:
        show(f"Tools: {', '.join(tool.name for tool in hub.list_tools())}. Ctrl-D ends the chat.")
        while True:
            try:
                if text := input("you: ").strip():
                    messages.append({"role": "user", "content": text})
                    messages = run_tool_loop(hub, messages, on_message=_show_message, **model)
                    if messages[-1]["role"] != "assistant":
                        show("The model has used up its rounds of calls. Tell it to go on.")
            except EOFError:
                show("")
                return int(failed)
            except MCPError as error:  # The calls that did run stay in the history.
                complain(error)
                messages, failed = (error.data or {}).get("transcript", messages), True
