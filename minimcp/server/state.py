"""Signed `requestState`, which any replica can check (basic/patterns/mrtr)."""

from __future__ import annotations

import base64
import hmac
import json
import time

from ..core.jsonrpc import INVALID_PARAMS, MCPError
from ..wire.codec import encode, loads

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .call import Call


def purpose_of(call: Call) -> bytes:
    """Who asks for what. State that was issued for one purpose is good for no other."""
    params = loads(call.data)["params"]  # afresh: the handler may have changed its arguments
    target = [params.get("name"), params.get("uri"), params.get("arguments") or {}]
    purpose = [call.core.server.name, call.channel.caller, call.method, target]
    return json.dumps(purpose, sort_keys=True).encode()


def _state_signature(call: Call, payload: bytes) -> bytes:
    digest = hmac.digest(call.core.server.state_key, payload + b"." + purpose_of(call), "sha256")
    return base64.urlsafe_b64encode(digest)


def seal_state(call: Call, state: Any) -> str:
    expiry = time.time() + call.core.server.input_timeout
    payload = base64.urlsafe_b64encode(encode([expiry, state]))
    return (payload + b"." + _state_signature(call, payload)).decode()


def open_state(call: Call, sealed: str) -> Any:
    payload, _, signature = sealed.encode("utf-8", "replace").partition(b".")
    if not hmac.compare_digest(signature, _state_signature(call, payload)):
        raise MCPError(INVALID_PARAMS, "requestState was not issued for this caller and request")
    expiry, state = loads(base64.urlsafe_b64decode(payload))
    if expiry < time.time():
        raise MCPError(INVALID_PARAMS, "requestState has expired; call again without it")
    return state
