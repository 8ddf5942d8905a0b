"""What concerns a schema as a whole: dialects, base URIs, anchors and references."""

from __future__ import annotations

import math
from typing import Any, Callable

from ..problems import JSON_NAMES, Problem, shown_value
from .limits import NUMBER_TYPES
from .patterns import PatternSet
from .run import Evaluated, SchemaCheck, ValidationRun, reference_check

_MAX_SUBSCHEMAS = 50_000
_MAX_URI_LENGTH = 2000

_DIALECT_IS_DRAFT7 = {
    "json-schema.org/draft/2020-12/schema": False,
    "json-schema.org/draft-07/schema": True,
}
_NOT_IN_DRAFT7 = """
    $anchor $dynamicAnchor $dynamicRef prefixItems minContains maxContains
    dependentRequired dependentSchemas unevaluatedItems unevaluatedProperties
""".split()

# A place is the parts of a JSON pointer into the document. A dynamic scope is the base URIs of the
# resources that were entered on the way to a place. A subschema is known by the pair of them.
_Strings = tuple[str, ...]


def value_kind(value: Any) -> type:
    """The type that a value counts as in JSON, or `object` if it is not JSON."""
    for kind in (bool, *JSON_NAMES):
        if isinstance(value, kind):
            return kind
    if isinstance(value, tuple):
        return list
    return object


class SchemaDocument:
    """Compiles a subschema once for each dynamic scope, so that no reference is resolved later."""

    def __init__(self, root: Any, check_of: Callable[[Subschema], SchemaCheck]) -> None:
        self.root = root
        self.check_of = check_of
        self.run = ValidationRun(root)
        self.patterns = PatternSet()
        self.at: _Strings = ()  # the place that is being compiled, for error messages
        self.nodes: dict[tuple[_Strings, _Strings], Subschema] = {}
        self.references: list[tuple[Subschema, str, list[SchemaCheck]]] = []
        self.resources: dict[_Strings, tuple[str, bool]] = {}  # base URI, and whether draft-07
        self.anchors: dict[tuple[str, str], _Strings] = {("", ""): ()}  # by base URI and name
        self.dynamic: dict[str, set[str]] = {}  # the dynamic anchors of each base URI

    def compile_whole(self) -> SchemaCheck:
        root = self.compile(self.root, (), ())
        for node, keyword, slot in self.references:  # The list grows meanwhile.
            target = self._resolve(node, keyword)
            slot.append(target.check)
            node.same_value.append(target)
        if self.references:
            self._refuse_loops()
        return root.check

    def _refuse_loops(self) -> None:
        import graphlib

        graph = {node: node.same_value for node in self.nodes.values()}
        try:
            graphlib.TopologicalSorter(graph).prepare()
        except graphlib.CycleError as error:
            self.at = error.args[1][0].place
            raise ValueError("its references loop without going into the value") from None

    def compile(self, schema: Any, place: _Strings, scope: _Strings) -> Subschema:
        self.at = place
        self.run.tick()
        if isinstance(schema, dict):
            node = Subschema(self, schema, place, scope)
        elif isinstance(schema, bool):
            node = Subschema(self, {}, place, scope)
        else:
            raise ValueError(f"expected a schema, got {shown_value(schema)}")
        known = self.nodes.setdefault((place, node.scope), node)
        if known is not node:
            return known
        if len(self.nodes) > _MAX_SUBSCHEMAS:
            raise ValueError(f"it has more than {_MAX_SUBSCHEMAS} subschemas")
        for keyword in ("$defs", "definitions"):
            for name in node.get(keyword, dict, ()):
                node.inner(keyword, name)
        if schema is False:
            node.check = _allow_nothing
        else:
            node.check = self.check_of(node)
        return node

    def _resolve(self, node: Subschema, keyword: str) -> Subschema:
        uri = node.get(keyword, str)
        base, fragment = _absolute_uri(uri, node.base)
        # Only the outermost holder of each dynamic anchor matters (Core, section 8.2.3.2).
        holders: dict[str, str] = {}
        for entered in node.scope:
            for name in self.dynamic.get(entered, ()):
                holders.setdefault(name, entered)
        if keyword == "$dynamicRef" and fragment in self.dynamic.get(base, ()):
            base = holders.get(fragment, base)
        name, *parts = fragment.split("/")
        schema = self.root
        try:
            place = self.anchors[base, name]
            for part in parts:
                place += (part.replace("~1", "/").replace("~0", "~"),)
            for part in place:
                if value_kind(schema) is list:
                    schema = schema[int(part)]
                else:
                    schema = schema[part]
        except (LookupError, TypeError, ValueError):
            raise ValueError(f"{shown_value(uri)} is not in it, and is never fetched") from None
        scope = tuple(entered for entered in node.scope if entered in holders.values())
        return self.compile(schema, place, scope)

    def resource_around(self, place: _Strings) -> tuple[str, bool]:
        while place:
            place = place[:-1]
            if place in self.resources:
                return self.resources[place]
        return "", False


def _allow_nothing(value: Any, run: ValidationRun, seen: Evaluated) -> list[Problem]:
    return [Problem("not allowed")]


def _absolute_uri(uri: str, base: str) -> tuple[str, str]:
    import urllib.parse

    address, _, fragment = uri.partition("#")
    address = urllib.parse.urljoin(base, address)
    if len(address) > _MAX_URI_LENGTH:
        raise ValueError(f"the URI is longer than {_MAX_URI_LENGTH} characters")
    return address, urllib.parse.unquote(fragment)


class Subschema:
    """One object of a document, as it is compiled. `schema` has the keywords that count."""

    check: SchemaCheck

    def __init__(
        self,
        document: SchemaDocument,
        schema: dict[str, Any],
        place: _Strings,
        scope: _Strings,
    ) -> None:
        self.document = document
        self.schema = schema
        self.place = place
        self.same_value: list[Subschema] = []  # those that it applies to the value that it gets
        base, draft7 = document.resource_around(place)
        if "$schema" in schema:
            dialect = self.get("$schema", str)
            name = dialect.partition("://")[2].removesuffix("#")
            if name not in _DIALECT_IS_DRAFT7:
                raise ValueError(f"the dialect {shown_value(dialect)} is not supported")
            draft7 = _DIALECT_IS_DRAFT7[name]
        if draft7:
            kept = schema.keys() - _NOT_IN_DRAFT7
            if "$ref" in schema:  # It hides its siblings.
                kept = {"$ref", "definitions", "$defs"}
            self.schema = {key: schema[key] for key in schema if key in kept}
        anchors = []
        if uri := self.get("$id", str):
            base, name = _absolute_uri(uri, base)
            anchors += ["", name]
        if name := self.get("$anchor", str):
            anchors.append(name)
        if name := self.get("$dynamicAnchor", str):
            anchors.append(name)
            document.dynamic.setdefault(base, set()).add(name)
        for name in anchors:
            document.anchors.setdefault((base, name), place)
        document.resources[place] = base, draft7
        self.base = base
        self.draft7 = draft7
        self.scope = scope
        if base not in scope:
            self.scope += (base,)

    def get(self, keyword: str, kind: type, default: Any = None) -> Any:
        """A keyword's value, which must be of `kind`. An int is a count, a float any number."""
        if keyword not in self.schema:
            return default
        self.document.at = (*self.place, keyword)
        value = self.schema[keyword]
        found = value_kind(value)
        if found not in NUMBER_TYPES or kind not in NUMBER_TYPES:
            fits = found is kind
        elif kind is int:
            fits = value >= 0 and value % 1 == 0
        elif keyword == "multipleOf":
            fits = 0 < value < math.inf
        else:
            fits = abs(value) < math.inf
        if not fits:
            raise ValueError(f"{shown_value(value)} is not a valid value for {keyword}")
        return value

    def inner(self, keyword: str, *member: Any, same_value: bool = False) -> Any:
        """The check for the schema at a keyword, or at one member of it; None if it is absent."""
        if keyword not in self.schema:
            return None
        schema = self.schema[keyword]
        place = (*self.place, keyword)
        for key in member:
            schema = schema[key]
            place += (str(key),)
        node = self.document.compile(schema, place, self.scope)
        if same_value:
            self.same_value.append(node)
        return node.check

    def pattern(self, keyword: str, source: str) -> Callable[[str, Callable[[], None]], bool]:
        self.document.at = (*self.place, keyword)
        return self.document.patterns.compile(source)

    def reference(self, keyword: str) -> SchemaCheck:
        target: list[SchemaCheck] = []
        self.document.references.append((self, keyword, target))
        return reference_check(target)
