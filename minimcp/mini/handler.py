"""One of the user's functions, made ready to answer requests. It knows nothing of threads."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Callable

from ..core.jsonrpc import INVALID_PARAMS, MCPError
from ..core.lifecycle import Revision
from ..core.request import Request
from ..schema.problems import Invalid
from ..schema.signature import Signature
from ..wire.codec import JsonObject, dumps, quoted
from ..wire.records import Content


class Handler:
    """To answer a request: `call`, await the value if need be, then `result` or `failure`."""

    def __init__(self, signature: Signature) -> None:
        self.signature = signature
        self.input_schema = signature.input_schema
        self.bind: Callable[[JsonObject], JsonObject] = signature.bind

    def call(self, request: Request, arguments: JsonObject, **injected: object) -> Any:
        try:
            keywords = self.bind(arguments)
        except Invalid as problems:
            raise self.refusal(f"Invalid arguments:\n{problems}") from None
        return self.signature.function(**keywords, **injected)

    def refusal(self, text: str) -> Exception:
        """The error for arguments that break the schema."""
        return MCPError(INVALID_PARAMS, text)

    def result(self, request: Request, value: Any) -> JsonObject:
        """The result for what the function returned."""
        raise NotImplementedError

    def failure(self, request: Request, error: BaseException) -> BaseException:
        """The error for what the function raised."""
        return error

    def without_blanks(self, arguments: JsonObject) -> JsonObject:
        """Where all values are text, a form or a query sends "" for a field that is left open."""
        kept = dict(arguments)
        for name, schema in self.input_schema["properties"].items():
            optional = name not in self.input_schema.get("required", ())
            if optional and kept.get(name) == "" and schema.get("type", "string") != "string":
                del kept[name]
        return kept


def content_block(item: Any, revision: Revision) -> JsonObject:
    """One block as the revision knows it. A type that came later is described in text."""
    if isinstance(item, Content):
        if revision.features.get(item["type"], True):
            block = revision.trim(item)
            if "data" in block:
                block["data"] = quoted(block["data"])
            return block
        item = f"[{item['type']}: {item.get('uri') or item['mimeType']}]"
    return {"type": "text", "text": item if isinstance(item, str) else dumps(item)}


def as_list(value: Any) -> Sequence[Any]:
    """For what may be one thing or several."""
    return value if isinstance(value, (list, tuple)) else [value]
