"""What can be read of a message's bytes as they stand, without trusting or changing them."""

from __future__ import annotations

import json
import re

EDGE = 256  # bytes at either end of a message in which its id is looked for
_ID_FIRST = rb"""(?x) \s* \{ \s*
    (?: "(?:jsonrpc|method)" \s*:\s* "[^"\\]*" \s*,\s* )*
    ( "id" \s*:\s* (?: -?\d+ | "[^"\\]*" ) ) \s*,"""
_ID_LAST = rb"""(?x) ,\s*
    ( "id" \s*:\s* (?: -?\d+ | "[^"\\]*" ) ) \s*
    (?: ,\s* "(?:jsonrpc|method)" \s*:\s* "[^"\\]*" \s* )* \} \s* $"""


def readable_id(data: bytes) -> object:
    """The id of a message that is refused, so that its sender need not wait in vain."""
    try:
        return json.loads(data)["id"]
    except (RecursionError, MemoryError):
        return id_at_the_edges(data)
    except (ValueError, TypeError, KeyError):  # In broken syntax, an id may be another member's.
        return None


def id_at_the_edges(data: bytes) -> object:
    """The id of a message that is too large to parse. SDKs write it before or after the bulk."""
    found = re.match(_ID_FIRST, data[:EDGE]) or re.search(_ID_LAST, data[-EDGE:])
    return readable_id(b"{%b}" % found[1]) if found else None


def array_items(data: bytes) -> list[bytes]:
    """The items of a sound JSON array, each as it was written."""
    text = data.decode()
    items = []
    end = text.index("[") + 1
    while found := re.compile(r"[^\s,\]]").search(text, end):
        _, end = json.JSONDecoder().raw_decode(text, found.start())
        items.append(text[found.start() : end].encode())
    return items
