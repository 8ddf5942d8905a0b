"""URI templates (RFC 6570), matched in time linear in the length of the URI."""

from __future__ import annotations

import re


class UriTemplate:
    """`{name}` stays within one path segment, one `{+name}` may span segments, and a final
    `{?a,b}` is a query whose parameters are all optional."""

    def __init__(self, template: str) -> None:
        path, query = re.findall(r"(?s)^(.*?)(?:\{\?([^{}]+)\})?\Z", template)[0]
        pieces = re.split(r"\{\+?(\w+)\}", path)
        self.literals = pieces[::2]
        self.names = pieces[1::2]
        self.wide = re.findall(r"\{\+(\w+)", path)
        self.optional = query.split(",") if query else []
        every = self.names + self.optional
        if (
            len(set(filter(str.isidentifier, every))) < len(every)
            or len(self.wide) > 1
            or "}{" in path
            or re.search("[{}]", "".join(self.literals))
        ):
            raise ValueError(f"{template}: use {{a}}, one {{+a}} or {{?a,b}}, with text between")

    def match(self, uri: str) -> dict[str, str] | None:
        """The decoded value of each variable, or None."""
        import urllib.parse

        query = ""
        if self.optional:
            uri, _, query = uri.partition("?")
        values = self._match_path(uri)
        if values is None:
            return None
        for pair in query.split("&"):
            name, _, value = pair.partition("=")
            if name in self.optional:
                values[name] = value
        return {name: urllib.parse.unquote(value) for name, value in values.items()}

    def _match_path(self, path: str) -> dict[str, str] | None:
        first = self.literals[0]
        last = self.literals[-1]
        if not self.names:
            return {} if path == first else None
        if not (path.startswith(first) and path.endswith(last)):
            return None
        # Cut values off both ends, up to the wide one or the first, which takes what is left.
        rest = path[len(first) : len(path) - len(last)]
        middle = self.names.index(self.wide[0]) if self.wide else 0
        values = {}
        for index in range(middle):
            value, _, rest = rest.partition(self.literals[index + 1])
            values[self.names[index]] = value
        for index in range(len(self.names) - 1, middle, -1):
            rest, _, value = rest.rpartition(self.literals[index])
            values[self.names[index]] = value
        values[self.names[middle]] = rest
        for name, value in values.items():
            if not value or "/" in value and name not in self.wide:
                return None
        return values
