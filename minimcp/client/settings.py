"""What the user has told a client. It holds through every reconnection."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Callable, NamedTuple, Protocol

from ..core.lifecycle import Revision
from .results import ChangeNotice, ElicitParams, LogNotice, SampleParams

if TYPE_CHECKING:
    from ssl import SSLContext


class Authorizer(Protocol):
    """What `auth=` takes. Both methods may block."""

    def authorization(self, url: str) -> str | None:
        """The Authorization header for the server at `url`."""

    def challenged(
        self, url: str, status: int, www_authenticate: str | None, sent: str | None, attempt: int
    ) -> bool:
        """Answer a 401 or 403. True if the request is worth sending again."""


class ClientSettings(NamedTuple):
    target: Any  # a command, a URL, or the user's server object
    is_url: bool
    timeout: float
    env: Mapping[str, str] | None
    cwd: str | os.PathLike[str] | None
    headers: Mapping[str, str]
    auth: Authorizer | None
    ssl_context: SSLContext | None
    transport: str | None
    forced: Revision | None  # the only one to speak
    limit: int  # on the size of a message
    on_log: Callable[[LogNotice], object] | None
    on_elicit: Callable[[ElicitParams], Any] | None
    on_sample: Callable[[SampleParams], Any] | None
    roots: Any  # a list, or a function that gives one
    on_change: Callable[[ChangeNotice], object] | None
    trace: Callable[[str, bytes], object] | None
    uris: list[str]  # of the subscribed resources
