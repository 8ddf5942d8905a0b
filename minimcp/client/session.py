"""What Client and AsyncClient share: their options, and the requests that take several steps."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Callable

from ..base.codes import BAD_REPLY, BAD_USAGE, LOCAL_CODES
from ..base.log import log_fault
from ..core.jsonrpc import UNSUPPORTED_VERSION, MCPError
from ..core.lifecycle import REVISIONS
from ..schema.problems import shown_value
from ..wire.codec import MAX_MESSAGE_SIZE, JsonObject, dumps
from .callbacks import answer_server
from .connector import Connector
from .link import ClientCall
from .listening import replace_stream
from .peer import ServerPeer
from .results import (
    ChangeNotice,
    ElicitParams,
    LogNotice,
    SampleParams,
    ServerInfo,
    ToolInfo,
    as_record,
    list_at,
    object_at,
)
from .settings import Authorizer, ClientSettings
from .tools import ToolRules
from .waiting import Waiter

if TYPE_CHECKING:
    from ssl import SSLContext

MAX_INPUT_ROUNDS = 50
MAX_PAGES = 10_000


class ClientSession:
    server_info: ServerInfo | None = None
    instructions: str | None = None
    protocol_version: str | None = None
    _is_async = False

    def __init__(
        self,
        target: Any,
        *,
        timeout: float | None = 60,
        env: Mapping[str, str] | None = None,
        cwd: str | os.PathLike[str] | None = None,
        headers: Mapping[str, str] | None = None,
        token: str | None = None,
        auth: Authorizer | None = None,
        ssl_context: SSLContext | None = None,
        transport: str | None = None,
        protocol_version: str | None = None,
        max_message_size: int = MAX_MESSAGE_SIZE,
        on_log: Callable[[LogNotice], object] | None = None,
        on_elicit: Callable[[ElicitParams], Any] | None = None,
        on_sample: Callable[[SampleParams], Any] | None = None,
        roots: Any = None,
        on_change: Callable[[ChangeNotice], object] | None = None,
        trace: Callable[[str, bytes], object] | None = None,
    ) -> None:
        is_url = isinstance(target, str) and "://" in target.partition(" ")[0]
        is_command = isinstance(target, (list, tuple)) and target
        if not (is_url or is_command or hasattr(target, "connect") or hasattr(target, "handle")):
            raise MCPError(BAD_USAGE, "The target must be a command as a list, a URL or a server")
        if protocol_version not in (None, *REVISIONS):
            raise MCPError(BAD_USAGE, f"protocol_version must be one of {', '.join(REVISIONS)}")
        if transport not in (None, "http", "sse"):
            raise MCPError(BAD_USAGE, 'transport must be "http" or "sse"')
        if env and not all(isinstance(value, (str, os.PathLike)) for value in env.values()):
            raise MCPError(BAD_USAGE, "The values of env must be strings")
        headers = dict(headers or {})
        if token:
            headers["Authorization"] = f"Bearer {token.strip()}"
        self.capabilities: JsonObject = {}
        self._settings = ClientSettings(
            target=target,
            is_url=is_url,
            timeout=math.inf if timeout is None else timeout,
            env=env,
            cwd=cwd,
            headers=headers,
            auth=auth,
            ssl_context=ssl_context,
            transport=transport,
            forced=REVISIONS.get(protocol_version or ""),
            limit=max_message_size,
            on_log=on_log,
            on_elicit=on_elicit,
            on_sample=on_sample,
            roots=roots,
            on_change=on_change,
            trace=trace,
            uris=[],
        )
        self._reset()

    def _reset(self) -> None:
        """Begin with no link and no thread: when new, after `close`, and after a fork."""
        self._connector = Connector(self._settings, self._is_async, self._describe)

    def _describe(self, server: JsonObject) -> None:
        self.server_info = ServerInfo(object_at(server, "serverInfo"))
        self.capabilities = object_at(server, "capabilities")
        self.instructions = server.get("instructions")
        self.protocol_version = server["protocolVersion"]

    @property
    def stderr(self) -> str:
        """The end of what the child process has written there."""
        link = self._connector.last_link
        return link.stderr.decode("utf-8", "replace") if link else ""

    async def _connected(self, timeout: float) -> ServerPeer:
        if self._connector.pid != os.getpid():
            self._reset()
        return self._connector.live_peer() or await self._connector.connect(timeout)

    async def _request(
        self,
        method: str,
        params: JsonObject,
        timeout: float | None = None,
        on_progress: Callable[..., object] | None = None,
        headers: str = "",
    ) -> JsonObject:
        """The final result, after any rounds of input (basic/patterns/mrtr)."""
        if timeout is None:
            timeout = self._settings.timeout
        sending = params
        resent = False
        polling = None  # times the rounds that ask nothing
        for round in range(MAX_INPUT_ROUNDS):
            peer = await self._connected(timeout)
            call = ClientCall(method, timeout, peer.threads)
            call.on_progress = on_progress
            call.headers = headers
            # A callback that calls a tool would wait for the very listing that runs it.
            if method != "tools/list" or not self._connector.listing.lock.locked():
                call.inbox = []
            try:
                result = await peer.exchange(call, sending)
            except MCPError as error:
                if error.code == UNSUPPORTED_VERSION and self._settings.is_url and not resent:
                    # Either it has been redeployed, or a tool ran and passed on another's error.
                    peer.retire()
                    successor = await self._connected(timeout)
                    call.refused = successor.revision != peer.revision
                if resent or not call.refused:
                    raise
                resent = True
                continue
            kind = result.get("resultType", "complete")
            if kind == "complete":
                return result
            if kind != "input_required":
                raise MCPError(BAD_REPLY, f"The resultType {shown_value(kind)} is unknown")
            sending = dict(params)
            if "requestState" in result:
                sending["requestState"] = result["requestState"]
            if questions := object_at(result, "inputRequests"):
                polling = None
                sending["inputResponses"] = {
                    key: await answer_server(question, self._settings, peer.threads)
                    for key, question in questions.items()
                }
            else:
                polling = polling or Waiter(method, timeout, peer.threads)
                await polling.sleep(0.02 * round)
        raise MCPError(BAD_REPLY, f"{method} still wants input after {MAX_INPUT_ROUNDS} rounds")

    async def _pages(self, method: str, key: str, timeout: float | None = None) -> list[Any]:
        """Every page of a list (server/utilities/pagination)."""
        items: list[Any] = []
        params: JsonObject = {}
        seen: set[object] = set()
        room = limit = max(self._settings.limit, MAX_MESSAGE_SIZE)
        while True:
            page = await self._request(method, params, timeout)
            items += list_at(page, key)
            cursor = page.get("nextCursor")
            if cursor is None:
                return items
            if type(cursor) in (list, dict) or cursor in seen or len(seen) == MAX_PAGES:
                message = f"{method} has no last page (cursor {shown_value(cursor)})"
                raise MCPError(BAD_REPLY, message)
            room -= len(dumps(page))
            if room < 0:
                message = f"The pages of {method} are over max_message_size ({limit} bytes) in all"
                raise MCPError(BAD_REPLY, message)
            seen.add(cursor)
            params = {"cursor": cursor}

    async def _list_tools(self, timeout: float, rules: dict[str, ToolRules]) -> list[ToolInfo]:
        """List the tools, and put the rules of each into `rules`, which the peer then keeps."""
        peer = await self._connected(timeout)
        tools = []
        for wire in await self._pages("tools/list", "tools", timeout):
            try:
                tool = as_record(ToolInfo, wire)
                if not isinstance(tool.name, str):
                    raise ValueError("it has no name")
                rules[tool.name] = ToolRules(tool, self._settings.is_url and peer.modern)
                tools.append(tool)
            except (ValueError, MCPError) as error:  # One bad tool must not cost the others.
                log_fault(f"Left out the server's tool {shown_value(wire)}: {error}")
        peer.tools = rules
        return tools

    async def _rules_for(self, name: str, timeout: float, fresh: bool = False) -> ToolRules:
        peer = await self._connected(timeout)
        known = peer.tools
        if known and name in known and not fresh:
            return known[name]
        async with self._connector.listing.turn(Waiter("tools/list", timeout, peer.threads)):
            rules = peer.tools
            if rules is None or rules is known:  # Nobody has listed them while we waited.
                rules = {}
                try:
                    await self._list_tools(timeout, rules)
                except MCPError as error:
                    if error.code in LOCAL_CODES and error.code != BAD_REPLY:
                        raise
                    rules = peer.tools = dict(known or {})
        # A tool that the server does not list may still be there.
        return rules.setdefault(name, ToolRules({}, False))

    async def _watch(self, uri: str, wanted: bool) -> None:
        """Subscribe or unsubscribe."""
        timeout = self._settings.timeout
        peer = await self._connected(timeout)
        if not peer.modern:
            method = "resources/subscribe" if wanted else "resources/unsubscribe"
            await self._request(method, {"uri": uri})
        waiter = Waiter("subscribe", timeout, peer.threads)
        async with self._connector.connecting.turn(waiter, for_all=False):
            uris = [other for other in self._settings.uris if other != uri]
            if wanted:
                uris.append(uri)
            if peer.modern:
                await replace_stream(peer, uris, uri, waiter)
            self._settings.uris[:] = uris
