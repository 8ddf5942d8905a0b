"""Signed `requestState`, which any replica can check (basic/patterns/mrtr)."""

from __future__ import annotations

import base64
import hmac
import json
import time
from typing import Any

from ...core.jsonrpc import INVALID_PARAMS, MCPError
from ...wire.codec import encode, loads
from ..call import Call, Dialogues


def purpose_of(call: Call) -> bytes:
    """Who asks for what. State that was issued for one purpose is good for no other."""
    params = loads(call.data)["params"]  # afresh: the handler may have changed its arguments
    purpose = [
        call.core.info["name"],
        call.channel.caller,
        call.method,
        [params.get("name"), params.get("uri"), params.get("arguments") or {}],
    ]
    return json.dumps(purpose, sort_keys=True).encode()


def _state_signature(dialogues: Dialogues, call: Call, payload: bytes) -> bytes:
    signed = payload + b"." + purpose_of(call)
    digest = hmac.digest(dialogues.state_key, signed, "sha256")
    return base64.urlsafe_b64encode(digest)


def seal_state(dialogues: Dialogues, call: Call, state: Any) -> str:
    expiry = time.time() + dialogues.timeout
    payload = base64.urlsafe_b64encode(encode([expiry, state]))
    sealed = payload + b"." + _state_signature(dialogues, call, payload)
    return sealed.decode()


def open_state(dialogues: Dialogues, call: Call, sealed: str) -> Any:
    payload, _, signature = sealed.encode("utf-8", "replace").partition(b".")
    if not hmac.compare_digest(signature, _state_signature(dialogues, call, payload)):
        raise MCPError(INVALID_PARAMS, "requestState was not issued for this caller and request")
    expiry, state = loads(base64.urlsafe_b64decode(payload))
    if expiry < time.time():
        raise MCPError(INVALID_PARAMS, "requestState has expired; call again without it")
    return state
