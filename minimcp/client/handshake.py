"""Finding a server's era and agreeing on a revision (basic/versioning)."""

from __future__ import annotations

from ..base.codes import BAD_REPLY, LOCAL_CODES, REQUEST_TIMEOUT
from ..core.jsonrpc import UNSUPPORTED_VERSION, MCPError
from ..core.lifecycle import META_SERVER, NEWEST, NEWEST_LEGACY, REVISIONS
from ..schema.problems import shown_value
from ..version import __version__
from .link import ClientCall, message_bytes, object_at
from .waiting import http_status

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ..core.lifecycle import Revision
    from .link import Link

CLIENT_INFO = {"name": "minimcp", "version": __version__}


def _is_an_answer(error: MCPError) -> bool:
    """Whether the server turned down the request itself. A failed login or a 5xx says nothing."""
    if status := http_status(error):
        return 400 <= status < 500 and status not in (401, 403, 407, 408, 429)
    return error.code == BAD_REPLY or error.code not in LOCAL_CODES


class Handshake:
    """One try at one link. `run` sets the link's revision and returns what the server says."""

    silent = False  # The probe got no answer.

    def __init__(self, link: Link, forced: Revision | None, timeout: float, loop: Any) -> None:
        self.link, self.forced, self.timeout, self.loop = link, forced, timeout, loop
        self.legacy = forced or NEWEST_LEGACY

    async def run(self, probe: bool) -> dict[str, Any]:
        await self.link.open(self.timeout, self.loop)
        if self.forced and self.forced.modern:
            return await self._discover(self.timeout) or {}
        if probe and (found := await self._probe()):
            return found
        # A silent server is legacy, or still starting. Both answer `initialize`; then we ask again.
        params = {
            "protocolVersion": self.legacy.name,
            "capabilities": self.link.client._callbacks.capabilities,
            "clientInfo": CLIENT_INFO,
        }
        try:
            result = await self.link.exchange(self._call("initialize", None), params)
        except MCPError as error:
            if (
                self.silent
                and _is_an_answer(error)
                and (found := await self._discover(self.timeout))
            ):
                return found
            raise
        if self.silent and (found := await self._probe()):
            return found
        revision = self._choose([result.get("protocolVersion")], modern=False)
        notice = self._call("notifications/initialized", revision)
        notice.data = message_bytes(method=notice.what)
        await self.link.exchange(notice)
        self.link.revision = revision
        return result

    def _call(self, method: str, revision: Revision | None, timeout: float = 0) -> ClientCall:
        call = ClientCall(method, timeout or self.timeout, self.loop)
        call.revision = revision
        return call

    async def _probe(self) -> dict[str, Any] | None:
        """`_discover`, but without waiting long, since some legacy servers never answer it."""
        try:
            return await self._discover(min(self.link.patience, self.timeout / 2))
        except MCPError as error:
            if error.code != REQUEST_TIMEOUT:
                raise
            self.silent = True
            return None

    def _choose(self, names: Any, modern: bool = True) -> Revision:
        """Our newest revision among the server's."""
        for revision in [self.forced] if self.forced else REVISIONS.values():
            if type(names) is list and revision.name in names and (modern or not revision.modern):
                return revision
        ours = self.forced.name if self.forced else ", ".join(REVISIONS)
        message = f"The server speaks protocol versions {shown_value(names)}, and the client {ours}"
        raise MCPError(BAD_REPLY, message, {"supported": names})

    async def _discover(self, timeout: float) -> dict[str, Any] | None:
        """The description of a modern server, or None for a legacy one."""
        revision = self.forced or NEWEST
        for last_try in (False, True):
            try:
                result = await self.link.exchange(
                    self._call("server/discover", revision, timeout), {}
                )
            except MCPError as error:
                offer = error.data.get("supported") if type(error.data) is dict else None
                if error.code != UNSUPPORTED_VERSION or offer is None:
                    if self.forced or not _is_an_answer(error):
                        raise
                    return None
                if last_try:
                    raise
                result = {"supportedVersions": offer, "refused": True}
            if "supportedVersions" not in result and not self.forced:
                return None
            revision = self._choose(result.get("supportedVersions"))
            if not revision.modern:
                self.legacy = revision
                return None
            if "refused" not in result:
                break
        self.link.revision, self.link.modern = revision, True
        return {"serverInfo": object_at(result, "_meta").get(META_SERVER), **result}
