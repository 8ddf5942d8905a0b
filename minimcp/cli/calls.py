"""list, call, read and prompt."""

from __future__ import annotations

import argparse
import base64
import contextlib
import math
import os
import sys
from typing import Any

from ..client.client import Client
from ..client.results import Described, ToolInfo, object_at
from ..core.jsonrpc import METHOD_NOT_FOUND, MCPError
from ..host.hub import Hub
from ..schema.validate.validator import validate
from ..wire.codec import dumps, loads
from .target import Target, one_client
from .terminal import complain, note, show, show_json

# What `list` shows, and the capability that a server needs for it.
_LISTS = {
    "tools": "tools",
    "resources": "resources",
    "resource_templates": "resources",
    "prompts": "prompts",
}


def _pairs(words: list[str]) -> dict[str, str]:
    pairs = {}
    for word in words:
        name, equals, value = word.partition("=")
        if not equals or name in pairs:
            raise ValueError("Write each argument as name=value, and give each name once")
        pairs[name] = value
    return pairs


def _value(name: str, text: str, schema: dict[str, Any]) -> Any:
    """The text as JSON, unless it is not JSON or the schema wants it as it is."""
    form = object_at(object_at(schema, "properties"), name)
    if form.get("type") == "string":
        return text
    value: Any = text
    alone = {**schema, "required": []}
    with contextlib.suppress(ValueError):  # not JSON, or a schema that we cannot enforce
        value = loads(text.encode())
        if validate({name: value}, alone) and not validate({name: text}, alone):
            return text
    if isinstance(value, float) and math.isinf(value):  # such as 1e999, which JSON cannot carry
        return text
    return value


def tool_arguments(tools: list[ToolInfo], name: str, words: list[str]) -> dict[str, Any]:
    schema = {}
    for tool in tools:
        if tool.name == name:
            schema = object_at(tool, "inputSchema")
    return {key: _value(key, text, schema) for key, text in _pairs(words).items()}


def _text(block: dict[str, Any]) -> str:
    """A block's text. What is not text is named, and left to --json."""
    body = object_at(block, "resource") or block
    if "text" in body:
        return str(body["text"])
    facts = [block.get("type", "binary"), body.get("mimeType"), body.get("uri")]
    label = " ".join(str(fact) for fact in facts if fact)
    return f"[{label}]"


def _kinds(form: Any) -> str:
    """What a property takes, such as "string|null"."""
    if not isinstance(form, dict):
        return "JSON"
    kinds = form.get("enum") or form.get("type")
    if not kinds:
        kinds = [_kinds(choice) for choice in form.get("anyOf") or [None]]
    if isinstance(kinds, list):
        return "|".join(map(str, kinds))
    return str(kinds)


def _parameter(name: str, value: str, required: bool) -> str:
    if required:
        return f" {name}={value}"
    return f" [{name}={value}]"


def _show_entry(item: Described) -> None:
    """The way to name it in a command, then the first line of its description."""
    name = item.get("uri") or item.get("uriTemplate") or item.name
    usage = f"  {name}"
    schema = object_at(item, "inputSchema")
    required = schema.get("required") or []
    for key, form in object_at(schema, "properties").items():
        usage += _parameter(key, _kinds(form), key in required)
    for argument in item.get("arguments") or []:
        usage += _parameter(argument.name, "...", argument.required)
    show(usage)
    about = str(item.description or "").strip()
    if about:
        show("      " + about.splitlines()[0])


def _lists_of(client: Client) -> dict[str, list[Described]]:
    lists: dict[str, list[Described]] = {}
    for kind, capability in _LISTS.items():
        lists[kind] = []
        try:
            if capability in client.capabilities:
                lists[kind] = getattr(client, f"list_{kind}")()
        except MCPError as error:
            if error.code != METHOD_NOT_FOUND:  # Many servers have resources but no templates.
                raise
    return lists


def _show_lists(server: str, lists: dict[str, list[Described]]) -> None:
    if not any(lists.values()):
        show(f"{server} tools:\n  none".lstrip())
    for kind, items in lists.items():
        if items:
            show(f"{server} {kind.replace('_', ' ')}:".lstrip())
        for item in items:
            _show_entry(item)


def list_command(args: argparse.Namespace) -> int:
    target = Target(args)
    found = {}
    status = 0
    for name in target.names:
        try:
            with target.client(name) as client:
                found[name] = _lists_of(client)
        except MCPError as error:
            complain(error, name or "minimcp")
            status = 1
    if not args.json:
        for name, lists in found.items():
            _show_lists(name, lists)
    elif found:
        show_json(found.get("", found))
    return status


def _show_progress(done: float, total: float | None, message: str | None) -> None:
    amount = f"{done}/{total}" if total else done
    line = " ".join(f"progress: {amount} {message or ''}".split())
    if sys.stderr.isatty():
        note(f"{line:70.70}", end="\r")
    else:
        note(line)


def call_command(args: argparse.Namespace) -> int:
    _, name, *words = args.words
    target = Target(args)
    caller: Hub | Client
    if len(target.names) > 1:
        caller = target.hub()
    else:
        caller = target.client(*target.names)
    with caller:
        arguments = tool_arguments(caller.list_tools(), name, words)
        try:
            result = caller.call_tool(name, arguments, on_progress=_show_progress)
        finally:
            if sys.stderr.isatty():  # Clear the last line of progress.
                note(" " * 70, end="\r")
    text = "\n".join(map(_text, result.content))
    if not text and result.structured_content is not None:
        text = dumps(result.structured_content)
    if args.json:
        show_json(result)
    elif result.is_error:
        bare = f"{name} failed"
        line = text.replace(":\n", ": ").replace("\n", "; ") or bare
        # A server keeps an exception's text from models, but its author needs it.
        if text == bare and isinstance(caller, Client) and caller.stderr:
            line += f". Its stderr ends:\n{caller.stderr}"
        complain(line)
    elif text:
        show(text)
    return int(result.is_error)


def read_command(args: argparse.Namespace) -> None:
    _, uri = args.words
    with one_client(args) as client:
        result = client.read_resource(uri)
    if args.json:
        show_json(result)
    elif os.path.isfile(1):  # Only a file gets the exact bytes: a pipe may end on a screen.
        for part in result.contents:
            if part.blob:
                sys.stdout.buffer.write(base64.b64decode(part.blob))
            elif part.text:
                sys.stdout.buffer.write(part.text.encode())
    else:
        show("\n".join(map(_text, result.contents)))


def prompt_command(args: argparse.Namespace) -> None:
    _, name, *words = args.words
    with one_client(args) as client:
        result = client.get_prompt(name, _pairs(words))
    if args.json:
        show_json(result)
    else:
        turns = [f"{turn.role}: {_text(turn.content)}" for turn in result.messages]
        show("\n\n".join(turns))
