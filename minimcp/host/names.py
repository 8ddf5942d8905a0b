"""Gives each tool of a hub a name that is unique and that the APIs of models accept."""

from __future__ import annotations

import binascii
import collections
import re
from collections.abc import Iterable, Iterator

from ..client.results import ToolInfo
from .clients import any_name_matches


class ToolNames:
    """A name, once given, never moves to another tool."""

    def __init__(
        self,
        servers: Iterable[str],
        reserved: Iterable[str],
        allow: Iterable[str],
        deny: Iterable[str],
    ) -> None:
        self._prefixes = tuple(f"{server}__" for server in servers)
        self._taken = set(reserved)
        self._given: dict[tuple[str, str], str] = {}  # by server and the tool's own name
        self._allow = _name_patterns(allow)
        self._deny = _name_patterns(deny)

    def merge(self, lists: dict[str, list[ToolInfo]]) -> dict[str, ToolInfo]:
        """The allowed tools of all the servers, by their names in the hub."""
        listed = {(server, tool.name): tool for server in lists for tool in lists[server]}
        servers_with = collections.Counter(own for _, own in listed)
        merged = {}
        for (server, own), tool in listed.items():
            prefixed = f"{server}__{own}"
            # A tool that calls itself "other__x" must not pass as the other server's.
            short = prefixed if own.startswith(self._prefixes) else own
            name = self._given.get((server, own), "")
            if not name:
                best = short if servers_with[own] == 1 else prefixed
                for name in _legal_names([best, prefixed], server, own):
                    if name not in self._taken:
                        break
                self._given[server, own] = name
                self._taken.add(name)
            if any_name_matches([name, prefixed, own], self._deny):
                continue
            if any_name_matches([name, prefixed, short], self._allow):
                merged[name] = ToolInfo(dict(tool, name=name, server=server, originalName=own))
        return merged


def _name_patterns(given: Iterable[str]) -> list[str]:
    if isinstance(given, str):  # As a list of characters, its "*" would match all.
        return [given]
    return list(given)


def _legal_names(preferred: list[str], server: str, tool: str) -> Iterator[str]:
    """Names that keep OpenAI's rule, best first."""
    for name in preferred:
        if re.fullmatch("[A-Za-z0-9_-]{1,64}", name):
            yield name
    # Replacing or cutting characters can make two names one, so a checksum tells them apart.
    checksum = 0
    end = tool if len(tool) < 62 else tool[-55:]
    while True:
        checksum = binascii.crc32(ascii((server, tool, checksum)).encode())
        name = f"{server}_{checksum:08x}_{end}"
        yield re.sub("[^A-Za-z0-9_-]", "_", name[-64:])
        end = end[-55:]
