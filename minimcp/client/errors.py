"""The failures that several parts of the client raise or tell apart."""

from __future__ import annotations

from ..base.codes import BAD_USAGE, CONNECTION_FAILED, HTTP_ERROR
from ..core.jsonrpc import MCPError


def closed_error() -> MCPError:
    return MCPError(BAD_USAGE, "The client is closed")


def ended_error() -> MCPError:
    return MCPError(CONNECTION_FAILED, "The session has ended")


def copied_error(error: MCPError) -> MCPError:
    """Each caller raises its own, since an exception holds a traceback."""
    return MCPError(*error.args)


def http_status(error: BaseException) -> int:
    """The status of an HTTP refusal, and 0 for any other error."""
    if isinstance(error, MCPError) and error.code == HTTP_ERROR:
        return int(error.data["status"])
    return 0
