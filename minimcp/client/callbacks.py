"""What a server tells or asks the client, turned into calls of the user's callbacks."""

from __future__ import annotations

import collections
import os
import threading

from ..base.codes import BAD_USAGE, CALLBACK_FAILED, CONNECTION_FAILED
from ..core.jsonrpc import INVALID_PARAMS, METHOD_NOT_FOUND, MCPError
from .link import object_at, text_at
from .results import ChangeNotice, ElicitParams, LogNotice, SampleParams, as_record
from .waiting import run_blocking

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable


def log_client_warning(text: str, traceback: bool = False) -> None:
    import logging

    logging.getLogger("minimcp").warning(text, exc_info=traceback)


def _root_entry(root: Any) -> Any:
    if isinstance(root, dict):
        return root
    import pathlib

    return {"uri": root if "://" in str(root) else pathlib.Path(os.path.abspath(root)).as_uri()}


class Errands:
    """A queue of jobs, with threads only while there is work."""

    def __init__(self, spawn: Callable[[Any], object], most: int) -> None:
        self.spawn, self.free = spawn, most
        self.jobs: collections.deque[Any] = collections.deque()
        self.lock = threading.Lock()

    def add(self, job: Callable[[], Any]) -> None:
        with self.lock:
            self.jobs.append(job)
            try:
                if self.free:
                    self.spawn(self._work)
                    self.free -= 1
            except MCPError:
                pass  # No thread is to be had. The job waits for the next one.

    def _work(self) -> None:
        while True:
            with self.lock:
                if not self.jobs:
                    self.free += 1
                    return
                job = self.jobs.popleft()
            try:
                run_blocking(job())
            except BaseException as error:  # such as sys.exit() in a callback
                if getattr(error, "code", None) not in (BAD_USAGE, CONNECTION_FAILED):
                    log_client_warning("Could not answer the server", traceback=True)


class Callbacks:
    """`loop` is the AsyncClient's. Each method's `here` says whether we are running on it."""

    loop: Any = None

    def __init__(self, on_log: Any, on_elicit: Any, on_sample: Any, roots: Any, on_change: Any):
        self.on_log, self.on_change = on_log, on_change
        self.on_elicit, self.on_sample, self.roots = on_elicit, on_sample, roots
        offers: Any = (
            ("elicitation", on_elicit, {"form": {}, "url": {}}),
            ("sampling", on_sample, {}),
            ("roots", roots, {}),
        )
        self.capabilities = {name: value for name, given, value in offers if given is not None}
        self.running: set[Any] = set()  # callbacks that a thread has handed to the loop

    async def _invoke(self, here: bool, callback: Any, *arguments: Any) -> Any:
        if self.loop and not here:
            import asyncio

            steps = self._invoke(True, callback, *arguments)
            try:
                future = asyncio.run_coroutine_threadsafe(steps, self.loop)
            except RuntimeError:
                steps.close()
                raise
            self.running.add(future)
            future.add_done_callback(self.running.discard)
            return future.result()
        result = callback(*arguments)
        if not hasattr(result, "__await__"):
            return result
        if not here:
            getattr(result, "close", object)()
            raise TypeError("an async callback needs an AsyncClient")
        return await result

    def listener_for(self, notice: dict[str, Any]) -> Any:
        method = notice["method"]
        if method == "notifications/progress":
            return notice["on_progress"]  # put there when it was routed
        if method == "notifications/message":
            return self.on_log
        return self.on_change if method.endswith(("/list_changed", "resources/updated")) else None

    async def notify(self, here: bool, notice: dict[str, Any]) -> None:
        """A callback's failure is logged. It must not cost the caller a result."""
        method, params = notice["method"], notice["params"]
        if method == "notifications/progress":
            values = [params.get(name) for name in ("progress", "total", "message")]
        elif method == "notifications/message":
            values = [LogNotice(params)]
        else:
            values = [ChangeNotice(method=method, uri=params.get("uri"))]
        try:
            if callback := self.listener_for(notice):
                await self._invoke(here, callback, *values)
        except Exception as error:
            if type(error).__name__ != "CancelledError":  # by close(), seen from a thread
                log_client_warning(f"The callback for {method} failed", traceback=True)

    async def answer(self, here: bool, request: Any) -> Any:
        """The result for a legacy server's request, or for one entry of `inputRequests`."""
        if type(request) is not dict:
            raise MCPError(INVALID_PARAMS, "The server's input request is not an object")
        method, params = text_at(request, "method"), object_at(request, "params")
        try:
            if method == "ping":
                return {}
            if method == "roots/list" and self.roots is not None:
                roots = await self._invoke(here, self.roots) if callable(self.roots) else self.roots
                return {"roots": [_root_entry(root) for root in roots]}
            if method == "sampling/createMessage" and self.on_sample:
                reply = await self._invoke(here, self.on_sample, as_record(SampleParams, params))
                if isinstance(reply, str):
                    reply = {"content": {"type": "text", "text": reply}}
                return {"role": "assistant", "model": "unknown", **reply}
            if method == "elicitation/create" and self.on_elicit:
                reply = await self._invoke(here, self.on_elicit, ElicitParams(params))
                return _with_form_defaults(reply, object_at(params, "requestedSchema"))
        except Exception as error:
            message = f"The callback for {method} failed: {type(error).__name__}: {error}"
            raise MCPError(CALLBACK_FAILED, message) from error
        raise MCPError(METHOD_NOT_FOUND, f"The client has no callback for {method}")


def _with_form_defaults(reply: Any, schema: dict[str, Any]) -> Any:
    if not isinstance(reply, dict) or reply.get("action") not in ("accept", "decline", "cancel"):
        raise ValueError('it must return {"action": "accept", "decline" or "cancel", ...}')
    if reply["action"] != "accept" or not schema:
        return reply
    fields = object_at(schema, "properties")
    defaults = {name: object_at(fields, name).get("default") for name in fields}
    given = [*defaults.items(), *(reply.get("content") or {}).items()]
    return {**reply, "content": {name: value for name, value in given if value is not None}}
