"""The choices of `minimcp vendor --only`."""

from __future__ import annotations

from typing import NamedTuple


class Part(NamedTuple):
    """Public names and optional modules, by how their paths begin. What they need comes along."""

    includes: tuple[str, ...]
    excludes: tuple[str, ...] = ()

    def holds(self, path: str) -> bool:
        return path.startswith(self.includes) and not path.startswith(self.excludes)


_MINI = ("version", "core.", "wire.records", "wire.objects", "mini.")
_SERVER = ("version", "core.", "wire.", "schema.", "mini.", "server.")
_CLIENT = ("version", "core.jsonrpc", "base.", "wire.", "schema.validate.", "client.", "host.")
_SAMPLING = ("wire.objects.SamplingMessage",)  # MiniServer asks no questions.

# For something that was left out, an error names the first of these that holds it.
PARTS = {
    "core": Part(("version", "core.")),
    "mini": Part(_MINI, _SAMPLING),
    "validator": Part(("version", "schema.validate.")),
    "types": Part((*_MINI, "schema.convert.further"), _SAMPLING),
    "field": Part((*_MINI, "schema.convert.fields"), _SAMPLING),
    "pydantic": Part((*_MINI, "schema.convert.models", "schema.validate."), _SAMPLING),
    "stdio": Part(_SERVER, ("server.http.",)),
    "server": Part(_SERVER),
    "client": Part(_CLIENT),
}

# It changes no result, so the `if` block that imports it can go with it.
ACCELERATOR = "wire.bulk"
# The modules that come only if a part holds them, and what an error calls each.
OPTIONAL = {
    ACCELERATOR: "",
    "schema.convert.further": "Support for further types and callables (such as dates or partials)",
    "schema.convert.fields": "Support for Field and other markers",
    "schema.convert.models": "Support for pydantic",
    "schema.validate.validator": "The JSON Schema validator",
    "server.http.httpd": "Serving HTTP",
    "server.http.asgi": "Serving ASGI",
    "server.http.wsgi": "Serving WSGI",
}


def part_with(path: str) -> str:
    return next(name for name, part in PARTS.items() if part.holds(path))


def left_out_error(what: str, part: str) -> str:
    return f"{what} was left out of this copy of minimcp: add --only {part}"
