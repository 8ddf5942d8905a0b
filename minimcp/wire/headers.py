"""Parts of a request mirrored into HTTP headers (streamable-http, "Request Metadata")."""

from __future__ import annotations

import binascii
from collections.abc import Iterator
from typing import Any

from .http1 import is_token

# The parameter that each method sends as Mcp-Name.
NAMED_BY = {"tools/call": "name", "prompts/get": "name", "resources/read": "uri"}

_MIRRORED_TYPES = ("string", "integer", "boolean")
_DATA_KEYWORDS = ("const", "default", "enum", "examples")
_NAMED_SUBSCHEMAS = ("properties", "patternProperties", "dependentSchemas", "$defs", "definitions")


def _looks_encoded(text: str) -> bool:
    return text.startswith("=?base64?") and text.endswith("?=")


def _encoded_header(text: str) -> str:
    data = text.encode(errors="replace")
    encoded = binascii.b2a_base64(data, newline=False)
    return f"=?base64?{encoded.decode()}?="


def encode_header_value(value: Any) -> str:
    """A string, integer or boolean as a header's value, in Base64 unless it is plain ASCII."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    text = str(value)
    is_plain = text.isascii() and text.isprintable() and text == text.strip()
    if is_plain and not _looks_encoded(text):
        return text
    return _encoded_header(text)


def header_matches(header: str | None, value: Any) -> bool:
    """Whether a header mirrors this value of the body. Null is mirrored by no header."""
    if header is None or value is None:
        return header is value
    if not header.isascii():
        return False
    text = header
    try:
        if _looks_encoded(header):
            data = binascii.a2b_base64(header[9:-2])
            text = data.decode()
            if _encoded_header(text) != header:  # The decoder skips what is not Base64.
                return False
        if isinstance(value, str):
            return text == value
        if not isinstance(value, (int, float)):
            return False
        if text == encode_header_value(value):
            return True
        if isinstance(value, bool):
            return False
        if text.strip("-.0123456789"):  # `float` takes more than plain decimals.
            return False
        return float(text) == value
    except ValueError:
        return False


def mirrored_parameters(schema: Any) -> dict[str, tuple[str, ...]]:
    """Each Mcp-Param-* header of a tool's input schema, with the path of its argument.

    Raises ValueError if an `x-mcp-header` breaks the rules of "Schema Extension".
    """
    found: dict[str, tuple[str, ...]] = {}
    for node, path in _subschemas(schema):
        if "x-mcp-header" not in node:
            continue
        name = node["x-mcp-header"]
        header = f"Mcp-Param-{name}"
        if not (isinstance(name, str) and is_token(name)):
            problem = "is not a legal header name"
        elif not path or node.get("type") not in _MIRRORED_TYPES:
            problem = (
                "must be on a string, integer or boolean that is reached through `properties` alone"
            )
        elif header.lower() in map(str.lower, found):
            problem = "is used twice"
        else:
            found[header] = path
            continue
        raise ValueError(f"x-mcp-header {name!r} {problem}")
    return found


def _subschemas(schema: Any) -> Iterator[tuple[dict[str, Any], tuple[str, ...] | None]]:
    """Each with its path, which is None once a step was anything but `properties`."""
    pending: list[tuple[Any, tuple[str, ...] | None]] = [(schema, ())]
    while pending:
        node, path = pending.pop()
        if isinstance(node, list):
            for item in node:
                pending.append((item, None))
        elif isinstance(node, dict):
            yield node, path
            for keyword, value in node.items():
                if keyword in _NAMED_SUBSCHEMAS and isinstance(value, dict):
                    for name, child in value.items():
                        step = None
                        if keyword == "properties" and path is not None:
                            step = (*path, name)
                        pending.append((child, step))
                elif keyword not in _DATA_KEYWORDS:
                    pending.append((value, None))


def value_at(arguments: Any, path: tuple[str, ...]) -> Any:
    for name in path:
        if not isinstance(arguments, dict):
            return None
        arguments = arguments.get(name)
    return arguments
