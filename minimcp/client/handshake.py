"""Finding a server's era and agreeing on a revision (basic/versioning)."""

from __future__ import annotations

from ..base.codes import BAD_REPLY, LOCAL_CODES, REQUEST_TIMEOUT
from ..core.jsonrpc import UNSUPPORTED_VERSION, MCPError
from ..core.lifecycle import META_SERVER, NEWEST, NEWEST_LEGACY, REVISIONS, Revision
from ..schema.problems import shown_value
from ..wire.codec import JsonObject
from .callbacks import client_capabilities
from .errors import http_status
from .link import ClientCall
from .peer import CLIENT_INFO, ServerPeer
from .results import object_at
from .values import message_bytes


def _is_an_answer(error: MCPError) -> bool:
    """Whether the server turned down the request itself. A failed login or a 5xx says nothing."""
    if status := http_status(error):
        return 400 <= status < 500 and status not in (401, 403, 407, 408, 429)
    return error.code == BAD_REPLY or error.code not in LOCAL_CODES


class Handshake:
    """One try at one peer. It gives what the server says of itself, as `initialize` words it."""

    silent = False  # The probe got no answer.

    def __init__(self, peer: ServerPeer, timeout: float) -> None:
        self.peer = peer
        self.timeout = timeout
        self.forced = peer.settings.forced
        self.legacy = self.forced or NEWEST_LEGACY

    async def run(self, probe: bool) -> JsonObject:
        if self.legacy.modern:
            return await self._discover(self.timeout)
        if probe and (found := await self._probe()):
            return found
        # A silent server is legacy, or still starting. Both answer `initialize`; then we ask again.
        peer = self.peer
        params = {
            "protocolVersion": self.legacy.name,
            "capabilities": client_capabilities(peer.settings),
            "clientInfo": CLIENT_INFO,
        }
        try:
            call = ClientCall("initialize", self.timeout, peer.threads)
            result = await peer.exchange(call, params)
        except MCPError as error:
            if self.silent and _is_an_answer(error):
                if found := await self._discover(self.timeout):
                    return found
            raise
        if self.silent and (found := await self._probe()):
            return found
        notice = ClientCall("notifications/initialized", self.timeout, peer.threads)
        notice.revision = self._choose([result.get("protocolVersion")], modern=False)
        notice.data = message_bytes(method=notice.what)
        await peer.exchange(notice)
        return self._agree(notice.revision, result)

    def _agree(self, revision: Revision, result: JsonObject) -> JsonObject:
        self.peer.revision = revision
        self.peer.modern = revision.modern
        self.peer.capabilities = object_at(result, "capabilities")
        info = object_at(result, "_meta").get(META_SERVER)
        return {"serverInfo": info, **result, "protocolVersion": revision.name}

    async def _probe(self) -> JsonObject:
        """`_discover`, but without waiting long, since some legacy servers never answer it."""
        try:
            return await self._discover(min(self.peer.link.patience, self.timeout / 2))
        except MCPError as error:
            if error.code != REQUEST_TIMEOUT:
                raise
            self.silent = True
            return {}

    def _choose(self, names: object, modern: bool = True) -> Revision:
        """Our newest revision among the server's."""
        ours = [self.forced.name] if self.forced else REVISIONS
        for name in ours:
            revision = REVISIONS[name]
            if type(names) is list and name in names and (modern or not revision.modern):
                return revision
        theirs = shown_value(names)
        message = f"The server speaks protocol versions {theirs}, and the client {', '.join(ours)}"
        raise MCPError(BAD_REPLY, message, {"supported": names})

    async def _discover(self, timeout: float, offered: Revision | None = None) -> JsonObject:
        """The description of a modern server, which is empty for a legacy one."""
        call = ClientCall("server/discover", timeout, self.peer.threads)
        call.revision = offered or self.forced or NEWEST
        result = None
        try:
            result = await self.peer.exchange(call, {})
        except MCPError as error:
            names = error.data.get("supported") if type(error.data) is dict else None
            if error.code != UNSUPPORTED_VERSION or names is None:
                if self.forced or not _is_an_answer(error):
                    raise
                return {}
            if offered:  # It refuses what it has just offered.
                raise
        else:
            names = result.get("supportedVersions")
            if names is None and not self.forced:
                return {}
        revision = self._choose(names)
        if not revision.modern:
            self.legacy = revision
            return {}
        if result is None:
            return await self._discover(timeout, revision)
        return self._agree(revision, result)
