"""list, call, read and prompt."""

from __future__ import annotations

import base64
import contextlib
import os
import sys

from ..client.link import object_at
from ..core.jsonrpc import METHOD_NOT_FOUND, MCPError
from ..schema.validator import validate
from ..wire.codec import dumps, loads
from .target import client_for, one_client, open_hub, servers_of
from .terminal import complain, note, show, show_json

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_LISTS = ("tools", "resources", "resource_templates", "prompts")


def _pairs(words: list[str]) -> dict[str, str]:
    pairs = {name: value for name, equals, value in (w.partition("=") for w in words) if equals}
    if len(pairs) < len(words):
        raise ValueError("Write each argument as name=value, and give each name once")
    return pairs


def _value(name: str, text: str, schema: dict[str, Any]) -> Any:
    """The text as JSON, unless it is not JSON or the schema wants it as it is."""
    if object_at(object_at(schema, "properties"), name).get("type") == "string":
        return text
    value: Any = text
    alone = {**schema, "required": []}
    with contextlib.suppress(ValueError):  # not JSON, or a schema that we cannot enforce
        value = loads(text.encode())
        if validate({name: value}, alone) and not validate({name: text}, alone):
            return text
    # JSON has no infinity, so 1e999 would go as null.
    return text if value in (1e999, -1e999) else value


def tool_arguments(client: Any, name: str, words: list[str]) -> dict[str, Any]:
    pairs = _pairs(words)
    tool: Any = next((tool for tool in client.list_tools() if tool.name == name), {})
    return {key: _value(key, text, object_at(tool, "inputSchema")) for key, text in pairs.items()}


def _text(block: Any) -> str:
    """A block's text. What is not text is named, and left to --json."""
    body = object_at(block, "resource") or block
    facts = [block.get("type", "binary"), body.get("mimeType"), body.get("uri")]
    return str(body.get("text", f"[{' '.join(str(fact) for fact in facts if fact)}]"))


def _kinds(form: Any) -> str:
    form = form if isinstance(form, dict) else {}
    kinds = form.get("enum") or form.get("type") or [*map(_kinds, form.get("anyOf") or ())]
    return ("|".join(map(str, kinds)) if isinstance(kinds, list) else str(kinds)) or "JSON"


def _entry(item: Any) -> str:
    """The way to name it in a command, then the first line of its description."""
    schema = object_at(item, "inputSchema")
    words = [item.get("uri") or item.get("uriTemplate") or item.name]
    for name in (properties := object_at(schema, "properties")):
        word = f"{name}={_kinds(properties[name])}"
        words.append(word if name in (schema.get("required") or ()) else f"[{word}]")
    for argument in item.get("arguments") or ():
        words.append(("{}=..." if argument.required else "[{}=...]").format(argument.name))
    about = str(item.description or "").strip().splitlines()[:1]
    return "\n      ".join(["  " + " ".join(map(str, words)), *about])


def _listed(client: Any, kind: str) -> Any:
    try:
        offered = kind.replace("_template", "") in client.capabilities
        return getattr(client, f"list_{kind}")() if offered else []
    except MCPError as error:
        if error.code != METHOD_NOT_FOUND:  # Many servers have resources but no templates.
            raise
        return []


def list_command(args: Any) -> int:
    servers, found = servers_of(args), {}
    for name, entry in servers.items():
        try:
            with client_for(args, name, entry) as client:
                found[name] = {kind: _listed(client, kind) for kind in _LISTS}
        except MCPError as error:
            complain(error, name or "minimcp")
    if args.json and found:
        show_json(found.get("", found))
    for name, lists in () if args.json else found.items():
        for kind in [*filter(lists.get, _LISTS)] or ["tools"]:
            show(f"{name} {kind.replace('_', ' ')}:".strip())
            show("\n".join(map(_entry, lists[kind])) or "  none")
    return int(len(found) < len(servers))


def _progress(done: Any, total: Any, message: Any) -> None:
    line = " ".join(f"progress: {done}{f'/{total}' if total else ''} {message or ''}".split())
    note(f"{line:70.70}", end="\r") if sys.stderr.isatty() else note(line)


def call_command(args: Any) -> int:
    name, several = args.words[1], len(servers_of(args)) > 1
    with open_hub(args) if several else one_client(args) as client:
        arguments = tool_arguments(client, name, args.words[2:])
        try:
            result = client.call_tool(name, arguments, on_progress=_progress)
        finally:  # Clear the last line of progress.
            note(" " * 70, end="\r") if sys.stderr.isatty() else None
    data = result.structured_content
    text = "\n".join(map(_text, result.content)) or ("" if data is None else dumps(data))
    if args.json:
        show_json(result)
    elif result.is_error:
        # A server keeps an exception's text from models, but its author needs it.
        stray = getattr(client, "stderr", "") if text == f"{name} failed" else ""
        line = text.replace(":\n", ": ").replace("\n", "; ") or f"{name} failed"
        complain(f"{line}. Its stderr ends:\n{stray}" if stray else line)
    elif text:
        show(text)
    return int(result.is_error)


def read_command(args: Any) -> None:
    with one_client(args) as client:
        result = client.read_resource(args.words[1])
    if args.json:
        show_json(result)
    elif os.path.isfile(1):  # Only a file gets the exact bytes: a pipe may end on a screen.
        for part in result.contents:
            sys.stdout.buffer.write(base64.b64decode(part.blob or "") or (part.text or "").encode())
    else:
        show("\n".join(map(_text, result.contents)))


def prompt_command(args: Any) -> None:
    with one_client(args) as client:
        result = client.get_prompt(args.words[1], _pairs(args.words[2:]))
    turns = (f"{turn.role}: {_text(turn.content)}" for turn in result.messages)
    show_json(result) if args.json else show("\n\n".join(turns))
