"""The lists of a server that changes while it is served, and may differ from caller to caller."""

from __future__ import annotations

from typing import cast

from ..core.jsonrpc import member
from ..core.primitives import LISTED_KINDS, Catalog, Entry
from ..wire.codec import BULKY, Encoded, JsonObject, encode
from ..wire.records import Record
from .call import Call
from .runner import Runner


class CacheHint(Record):
    """For how long clients may keep a method's results, and whether they may share them."""

    ttl_ms: int
    cache_scope: str

    def __init__(self, ttl_ms: int = 0, scope: str = "private") -> None:
        if type(ttl_ms) is not int or ttl_ms < 0 or scope not in ("public", "private"):
            raise ValueError('ttl_ms is an integer from 0, and scope is "public" or "private"')
        super().__init__(ttl_ms=ttl_ms, cache_scope=scope)


def runner_of(entry: Entry) -> Runner:
    return cast(Runner, entry.runner)


class Pages:
    """A page that is the same for all callers is encoded once for each revision."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._encoded: dict[object, JsonObject] = {}

    def forget(self) -> None:
        self._encoded = {}

    def list_page(self, call: Call) -> JsonObject:
        # Taken first, so that a page built during a change goes into the dict that it discards.
        encoded = self._encoded
        key = call.method, call.revision, member(call.params, "cursor", str, "0")
        if key in encoded:
            return encoded[key]
        kind = LISTED_KINDS[call.method]
        entries = self._catalog.entries[kind].copy()
        view = Catalog()
        view.page_size = self._catalog.page_size
        for name, entry in entries.items():
            if runner_of(entry).shown_to(call):
                view.entries[kind][name] = entry
        page = view.list_page(call)
        if any(runner_of(entry).visible for entry in entries.values()):
            call.keep_private()
        elif len(encoded) < 256:  # A client can make up cursors.
            data = encode(page[kind])
            if len(data) >= BULKY // 8:
                page[kind] = Encoded(data)
            encoded[key] = page
        return page
