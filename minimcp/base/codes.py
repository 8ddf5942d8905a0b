"""Our own error codes, outside the range that JSON-RPC reserves (basic/index, "Error Codes")."""

from __future__ import annotations

# Failures on the client's side. A peer's error never keeps such a code.
LOCAL_CODES = range(-31099, -31000)
CONNECTION_FAILED = -31001
REQUEST_TIMEOUT = -31002
HTTP_ERROR = -31003
BAD_REPLY = -31004
CALLBACK_FAILED = -31005
BAD_USAGE = -31006
LOGIN_FAILED = -31007

REQUEST_CANCELLED = -31499  # Middleware sees it. It is never sent.
SERVER_BUSY = -31503
SERVER_TIMEOUT = -31504
