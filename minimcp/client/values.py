"""The user's values on their way out. Each is sent exactly, or is refused with the cause."""

from __future__ import annotations

import enum
import math
import re
from typing import Any

from ..base.codes import BAD_USAGE
from ..core.jsonrpc import MCPError
from ..wire.codec import JsonObject, compact_encoder, dumps
from ..wire.natural import natural

# How a key ends that may have been a number, a boolean or None, and so may repeat a string.
# The search starts from each colon, since that is the quickest.
_SCALAR_KEY = re.compile(rb':(?<=...[-."0-9][0-9]":|"true":|false":|"null":)')


def _unsendable(error: Exception) -> MCPError:
    return MCPError(BAD_USAGE, f"Cannot send the message: {error}")


def sendable(value: Any) -> Any:
    """A copy that is made of JSON's own types."""
    try:
        return _exact_json(value)
    except (TypeError, ValueError, RecursionError) as error:
        raise _unsendable(error) from None


def message_bytes(**members: Any) -> bytes:
    """A JSON-RPC message. The encoder is far quicker than a copy, so it has the first try."""
    message = {"jsonrpc": "2.0", **members}
    try:
        data = _strict_encoder.encode(message).encode()
    except (TypeError, ValueError, RecursionError):
        try:  # The copy names the cause, or else it mends keys such as dates.
            return _strict_encoder.encode(sendable(message)).encode()
        except (ValueError, RecursionError) as error:  # such as an integer of too many digits
            raise _unsendable(error) from None
    if _SCALAR_KEY.search(data):
        sendable(message)
    return data


def check_unicode(text: str) -> None:
    """Raise ValueError for a lone surrogate, which `os.listdir` can give and UTF-8 cannot hold."""
    try:
        text.encode()
    except UnicodeEncodeError as error:
        character = text[error.start]
        raise ValueError(f"a string has the lone surrogate {character!a}") from None


def _exact_json(value: Any) -> Any:
    kind = type(value)
    if kind is str and value.isascii() or kind is int:
        return value
    if isinstance(value, dict):
        return _exact_object(value)
    if isinstance(value, float):
        # The codec would write null, and the tool would run on its default.
        if not math.isfinite(value):
            raise ValueError(f"JSON cannot hold the float {value}")
        return value
    if isinstance(value, (list, tuple)):
        return list(map(_exact_json, value))
    if isinstance(value, enum.Enum):
        return _exact_json(value.value)
    if isinstance(value, str):
        check_unicode(value)
    elif value is not None and not isinstance(value, int):
        value = natural(value)
        if value is None:
            raise ValueError(f"JSON cannot hold a missing value of type {kind.__name__}")
        return _exact_json(value)
    return value


def _exact_key(key: object) -> str:
    exact = _exact_json(key)
    if isinstance(exact, (list, dict)):
        raise ValueError("a key that is a tuple or a set has no JSON form")
    return exact if isinstance(exact, str) else dumps(exact)


def _exact_object(mapping: dict[Any, Any]) -> JsonObject:
    members: JsonObject = {}
    for key, value in mapping.items():
        if type(key) is not str or not key.isascii():
            key = _exact_key(key)
        if key in members:
            raise ValueError(f"two keys of one object are both {key!r} in JSON")
        members[key] = _exact_json(value)
    return members


_strict_encoder = compact_encoder(_exact_json)
