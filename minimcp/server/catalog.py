"""A catalog that changes while it is served, and may differ from caller to caller."""

from __future__ import annotations

from ..core.jsonrpc import member
from ..core.primitives import ENTRY_KINDS, NO_CACHING, Catalog
from ..wire.codec import dumps
from ..wire.records import Record

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class CacheHint(Record):
    """For how long clients may keep a method's results, and whether they may share them."""

    ttl_ms: int
    cache_scope: str

    def __init__(self, ttl_ms: int = 0, scope: str = "private") -> None:
        if type(ttl_ms) is not int or ttl_ms < 0 or scope not in ("public", "private"):
            raise ValueError('ttl_ms is an integer from 0, and scope is "public" or "private"')
        super().__init__(ttl_ms=ttl_ms, cache_scope=scope)


class LiveCatalog(Catalog):
    def __init__(self, page_size: int, cache_hints: dict[str, CacheHint]) -> None:
        super().__init__()
        self.page_size = page_size
        self.cache_hints = cache_hints
        self._pages: dict[Any, str] = {}

    def add(self, kind: str, definition: dict[str, Any], handler: Any) -> None:
        dumps(definition)  # What cannot be sent fails now, and not in every list.
        super().add(kind, definition, handler)
        self._pages = {}

    def remove(self, kind: str, key: str) -> None:
        if self.entries[kind].pop(key, None) is None:
            raise ValueError(f"{key!r} is not among the {kind}")
        if kind == "resourceTemplates":
            del self.templates[key]
        self._pages = {}

    def hints(self, request: Any, personal: bool = False) -> dict[str, Any]:
        """What depends on the caller is never public (server/utilities/caching)."""
        hints = self.cache_hints.get(request.method, NO_CACHING)
        return request.revision.trim({**hints, "cacheScope": "private"} if personal else hints)  # type: ignore[no-any-return]

    def list_page(self, request: Any, entries: list[Any] | None = None) -> Any:
        """A page that is the same for all callers is encoded once for each revision."""
        # Taken first, so that a page built during a change goes into the dict that it discards.
        pages = self._pages
        key = request.method, request.revision, member(request.params, "cursor", str, "0")
        if key in pages:
            return pages[key]
        entries = list(self.entries[ENTRY_KINDS[request.method]].values())
        personal = any(handler.visible for _, handler in entries)
        shown = [entry for entry in entries if entry[1].shown_to(request)]
        page = {**super().list_page(request, shown), **self.hints(request, personal)}
        text = dumps(page)[1:-1]
        return text if personal else pages.setdefault(key, text)
