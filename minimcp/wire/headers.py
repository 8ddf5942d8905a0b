"""Parts of a request mirrored into HTTP headers (streamable-http, "Request Metadata")."""

from __future__ import annotations

import binascii
from typing import Any

from .http1 import is_token

# The parameter that each method sends as Mcp-Name.
NAMED_BY = {"tools/call": "name", "prompts/get": "name", "resources/read": "uri"}

_DATA_KEYWORDS = ("const", "default", "enum", "examples")
_NAMED_SUBSCHEMAS = ("properties", "patternProperties", "dependentSchemas", "$defs", "definitions")


def encode_header_value(value: Any) -> str:
    """A string, integer or boolean as a header's value, in Base64 unless it is plain ASCII."""
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    text = str(value)
    looks_encoded = text.startswith("=?base64?") and text.endswith("?=")
    if text.isascii() and text.isprintable() and text == text.strip() and not looks_encoded:
        return text
    encoded = binascii.b2a_base64(text.encode("utf-8", "replace"), newline=False)
    return f"=?base64?{encoded.decode()}?="


def header_matches(header: str | None, value: Any) -> bool:
    """Whether a header mirrors this value of the body. Null is mirrored by no header."""
    if header is None or value is None:
        return header is value
    if not header.isascii() or isinstance(value, (list, dict)):
        return False
    try:
        if header.startswith("=?base64?") and header.endswith("?="):
            raw = binascii.a2b_base64(header[9:-2])
            if binascii.b2a_base64(raw, newline=False).decode() != header[9:-2]:
                return False
            header = raw.decode()
        if isinstance(value, str):
            return header == value
        return header == encode_header_value(value) or (
            type(value) is not bool and not header.strip("-.0123456789") and float(header) == value
        )
    except ValueError:
        return False


def mirrored_parameters(schema: Any) -> dict[str, tuple[str, ...]]:
    """Each Mcp-Param-* header of a tool's input schema, with the path of its argument.

    Raises ValueError if an `x-mcp-header` breaks the rules of "Schema Extension".
    """
    found: dict[str, tuple[str, ...]] = {}
    # The path is None once a step was anything but `properties`.
    pending: list[tuple[Any, tuple[str, ...] | None]] = [(schema, ())]
    while pending:
        node, path = pending.pop()
        if isinstance(node, list):
            pending += [(item, None) for item in node]
        for keyword, value in node.items() if isinstance(node, dict) else ():
            if keyword == "x-mcp-header":
                header = f"Mcp-Param-{value}"
                if not (isinstance(value, str) and is_token(value)):
                    raise ValueError(f"x-mcp-header {value!r} is not a legal header name")
                if not path or node.get("type") not in ("string", "integer", "boolean"):
                    raise ValueError(
                        f"x-mcp-header {value!r} must be on a string, integer or boolean"
                        " that is reached through `properties` alone"
                    )
                if header.lower() in map(str.lower, found):
                    raise ValueError(f"x-mcp-header {value!r} is used twice")
                found[header] = path
            elif keyword in _NAMED_SUBSCHEMAS and isinstance(value, dict):
                base = path if keyword == "properties" else None
                for name, child in value.items():
                    pending.append((child, None if base is None else (*base, name)))
            elif keyword not in _DATA_KEYWORDS and not isinstance(value, str):
                pending.append((value, None))
    return found


def value_at(arguments: Any, path: tuple[str, ...]) -> Any:
    for name in path:
        arguments = arguments.get(name) if isinstance(arguments, dict) else None
    return arguments
