"""URI templates (RFC 6570), matched in time linear in the length of the URI."""

from __future__ import annotations

import re

_TEMPLATE_SYNTAX = r"""(?x)
    (?P<path> (?: [^{}] | (?<!\}) \{ \+? \w+ \} )* )  # with text between any two variables
    (?: \{\? (?P<query> [\w,]+ ) \} )?
"""


class UriTemplate:
    """`{name}` stays within one path segment, one `{+name}` may span segments, and a final
    `{?a,b}` is a query whose parameters are all optional."""

    def __init__(self, template: str) -> None:
        broken = ValueError(f"{template}: use {{a}}, one {{+a}} or {{?a,b}}, with text between")
        parts = re.fullmatch(_TEMPLATE_SYNTAX, template)
        if parts is None:
            raise broken
        pieces = re.split(r"\{\+?(\w+)\}", parts["path"])
        self.literals = pieces[::2]
        self.names = pieces[1::2]
        self.wide = re.findall(r"\{\+(\w+)", template)
        self.optional = parts["query"].split(",") if parts["query"] else []
        every = self.names + self.optional
        distinct_names = set(filter(str.isidentifier, every))
        if len(distinct_names) < len(every) or len(self.wide) > 1:
            raise broken

    def match(self, uri: str) -> dict[str, str] | None:
        """The decoded value of each variable, or None."""
        if not uri.startswith(self.literals[0]):  # Most of a server's templates end here.
            return None
        path, query = uri, ""
        if self.optional:
            path, _, query = uri.partition("?")
        values = self._match_path(path)
        if values is None:
            return None
        for pair in query.split("&"):
            name, _, value = pair.partition("=")
            if name in self.optional:
                values[name] = value
        if "%" not in uri:
            return values
        import urllib.parse

        return {name: urllib.parse.unquote(value) for name, value in values.items()}

    def _match_path(self, path: str) -> dict[str, str] | None:
        first = self.literals[0]
        last = self.literals[-1]
        if not self.names:
            return {} if path == first else None
        if not path.endswith(last):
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
