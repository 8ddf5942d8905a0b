"""JSON Schema 2020-12 and draft-07, compiled once to closures.

This has what concerns a whole document: dialects, references, and limits on time and depth.
The single keywords are in keywords.py.
"""

from __future__ import annotations

import math
import time

from ..problems import Invalid, shown_value, worded_problems
from .keywords import subschema_check, value_kind
from .patterns import PatternSet

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

    from .keywords import SchemaCheck

    _Place = tuple[str, ...]  # the parts of a JSON pointer into the schema

_MAX_SUBSCHEMAS = 50_000
_VALIDATION_SECONDS = 2.0  # of CPU time, and one more for each megabyte

_DIALECT_IS_DRAFT7 = {
    "json-schema.org/draft/2020-12/schema": False,
    "json-schema.org/draft-07/schema": True,
}
_NOT_IN_DRAFT7 = """$anchor $dynamicAnchor $dynamicRef prefixItems minContains maxContains
    dependentRequired dependentSchemas unevaluatedItems unevaluatedProperties""".split()


def validate(instance: Any, schema: Any) -> list[str]:
    """List the first few ways in which `instance` breaks `schema`; none if it is valid."""
    return compile_schema(schema)(instance)


def compile_schema(schema: Any) -> Callable[[Any], list[str]]:
    """Make a reusable, thread-safe `validate`. ValueError if `schema` cannot be enforced."""
    find = problem_finder(schema)
    return lambda instance: worded_problems(found) if (found := find(instance)) else []


def keyword_check(schema: dict[str, Any]) -> Callable[[Any], Any]:
    """A function that gives a JSON value back, or raises `Invalid` if it breaks the schema."""
    find = problem_finder(schema)

    def check(value: Any) -> Any:
        if problems := find(value):
            raise Invalid(*problems)
        return value

    return check


def problem_finder(schema: Any) -> Callable[[Any], Any]:
    """`compile_schema`, but giving the problems before they are worded, or a false value."""
    compiler = _SchemaCompiler(schema)
    try:
        root = compiler.compile_document()
    except (ValueError, RecursionError) as error:
        pointer = "".join("/" + shown_value(part)[1:].removesuffix('"') for part in compiler.at)
        cause = error if isinstance(error, ValueError) else "it is nested too deeply"
        raise ValueError(f"cannot enforce the schema at #{pointer[:200]}: {cause}") from None

    def find(instance: Any) -> Any:
        try:
            return _run_check(root, instance, ValidationRun(instance), None, 16)
        except (ValueError, RecursionError) as error:
            cause = error if isinstance(error, ValueError) else "it is nested too deeply"
            return [((), f"cannot check the value: {cause}", ...)]

    return find


class ValidationRun:
    """The time limit of one validation or compilation, and what its references have found."""

    __slots__ = ("subject", "next_tick", "began", "allowance", "known", "unfinished")

    def __init__(self, subject: Any) -> None:
        self.subject = subject
        self.began = self.allowance = 0.0
        self.next_tick = time.monotonic() + 0.02
        self.known: dict[Any, Any] = {}
        self.unfinished: list[Any] = []

    def tick(self) -> None:
        """Raise ValueError once the time is spent. CPU time counts, so load changes no verdict."""
        if time.monotonic() > self.next_tick:
            now = getattr(time, "thread_time", time.process_time)()
            self.began = self.began or now
            if now - self.began > _VALIDATION_SECONDS + self.allowance:
                if self.allowance:
                    raise ValueError("the schema is too costly")
                self.allowance = len(repr(self.subject)) / 1e6
            self.next_tick = time.monotonic() + 0.02


def _run_check(check: SchemaCheck, value: Any, run: ValidationRun, seen: Any, spare: int) -> Any:
    """Run a check that may need more than Python's stack, by doing its deeper half first."""
    while True:
        try:
            return check(value, run, seen)
        except RecursionError:
            unfinished, run.unfinished = run.unfinished, []
            if len(unfinished) < 3 or not spare:
                raise
        reference, inner, inner_seen = unfinished[len(unfinished) // 2]
        _run_check(reference, inner, run, inner_seen, spare - 1)  # leaves its answer in run.known


class _SchemaCompiler:
    """Compiles a subschema once for each dynamic scope, so that no reference is resolved later."""

    def __init__(self, document: Any) -> None:
        self.document = document
        self.run = ValidationRun(document)
        self.patterns = PatternSet()
        self.at: _Place = ()  # what is being compiled, for error messages
        self.checks: dict[Any, SchemaCheck] = {}  # by (place, scope)
        self.same_value: dict[Any, list[Any]] = {}  # which of them apply which to the same value
        self.references: list[Any] = []
        self.resources: dict[_Place, tuple[str, bool]] = {(): ("", False)}  # base URI, is draft-07
        self.anchors: dict[tuple[str, str], _Place] = {("", ""): ()}  # by (base URI, name)
        self.dynamic: dict[str, set[str]] = {}  # the dynamic anchors of each base URI

    def compile_document(self) -> SchemaCheck:
        root = self.compile(self.document, (), ())
        for key, keyword, uri, slot in self.references:  # the list grows meanwhile
            self.run.tick()
            self.at = (*key[0], keyword)
            schema, *target = self.resolve(uri, key[0], key[1], keyword == "$dynamicRef")
            slot.append(self.compile(schema, *target))
            self.same_value[key].append(self.key(*target))
        if self.references:
            import graphlib

            try:
                graphlib.TopologicalSorter(self.same_value).prepare()
            except graphlib.CycleError as error:
                self.at = error.args[1][0][0]
                raise ValueError("its references loop without going into the value") from None
        return root

    def resource(self, place: _Place) -> tuple[str, bool]:
        while place not in self.resources:
            place = place[:-1]
        return self.resources[place]

    def key(self, place: _Place, scope: _Place) -> tuple[_Place, _Place]:
        """A place, with the base URIs of the resources that were entered on the way to it."""
        base = self.resource(place)[0]
        return place, scope if base in scope else (*scope, base)

    def absolute(self, uri: str, base: str) -> tuple[str, str]:
        import urllib.parse

        address, _, fragment = uri.partition("#")
        address = urllib.parse.urljoin(base, address)
        if len(address) > 2000:
            raise ValueError("the URI is longer than 2000 characters")
        return address, urllib.parse.unquote(fragment)

    def resolve(self, uri: str, place: _Place, scope: _Place, dynamic: bool) -> tuple[Any, ...]:
        base, fragment = self.absolute(uri, self.resource(place)[0])
        # Only the outermost holder of each dynamic anchor matters (Core, section 8.2.3.2).
        holders = {name: each for each in scope[::-1] for name in self.dynamic.get(each, ())}
        if dynamic and fragment in self.dynamic.get(base, ()):
            base = holders.get(fragment, base)
        name, *parts = fragment.split("/")
        schema = self.document
        try:
            place = self.anchors[base, name]
            place += tuple(part.replace("~1", "/").replace("~0", "~") for part in parts)
            for part in place:
                schema = schema[int(part) if isinstance(schema, (list, tuple)) else part]
        except (LookupError, TypeError, ValueError):
            raise ValueError(f"{shown_value(uri)} is not in it, and is never fetched") from None
        return schema, place, tuple(each for each in scope if each in holders.values())

    def compile(self, schema: Any, place: _Place, scope: _Place) -> SchemaCheck:
        self.at = place
        self.run.tick()
        if schema is False:
            return lambda value, run, seen: [((), "not allowed", ...)]
        if schema is not True and not isinstance(schema, dict):
            raise ValueError(f"expected a schema, got {shown_value(schema)}")
        if len(self.same_value) >= _MAX_SUBSCHEMAS:
            raise ValueError(f"it has more than {_MAX_SUBSCHEMAS} subschemas")
        node = Subschema(self, {} if schema is True else schema, place, scope)
        if node.key not in self.checks:
            self.same_value[node.key] = []
            for keyword in ("$defs", "definitions"):
                for name in node.get(keyword, dict, ()):
                    node.inner(keyword, name)
            self.checks[node.key] = subschema_check(node)
        return self.checks[node.key]


class Subschema:
    """One object of a document, as it is compiled. `schema` has the keywords that count."""

    def __init__(self, compiler: _SchemaCompiler, schema: Any, place: _Place, scope: _Place):
        self.compiler, self.schema, self.place = compiler, schema, place
        base, self.draft7 = compiler.resource(place)
        if (dialect := self.get("$schema", str)) is not None:
            name = dialect.partition("://")[2].removesuffix("#")
            if name not in _DIALECT_IS_DRAFT7:
                raise ValueError(f"the dialect {shown_value(dialect)} is not supported")
            self.draft7 = _DIALECT_IS_DRAFT7[name]
            compiler.resources[place] = base, self.draft7
        if self.draft7 and "$ref" in schema:  # it hides its siblings
            self.schema = {k: schema[k] for k in ("$ref", "definitions", "$defs") if k in schema}
        elif self.draft7:
            self.schema = {key: schema[key] for key in schema if key not in _NOT_IN_DRAFT7}
        if uri := self.get("$id", str):
            base, name = compiler.absolute(uri, compiler.resource(place[:-1])[0] if place else "")
            compiler.resources[place] = base, self.draft7
            compiler.anchors.setdefault((base, ""), place)
            compiler.anchors.setdefault((base, name), place)
        for keyword in ("$anchor", "$dynamicAnchor"):
            if name := self.get(keyword, str):
                compiler.anchors.setdefault((base, name), place)
                if keyword == "$dynamicAnchor":
                    compiler.dynamic.setdefault(base, set()).add(name)
        self.key = compiler.key(place, scope)

    def get(self, keyword: str, kind: type, default: Any = None) -> Any:
        """A keyword's value, which must be of `kind`. An int is a count, a float any number."""
        if keyword not in self.schema:
            return default
        value, self.compiler.at = self.schema[keyword], (*self.place, keyword)
        found = value_kind(value)
        if kind in (int, float) and found in (int, float):
            fits = value >= 0 and value % 1 == 0 if kind is int else abs(value) < math.inf
        else:
            fits = found is kind
        if not fits or keyword == "multipleOf" and value <= 0:
            raise ValueError(f"{shown_value(value)} is not a valid value for {keyword}")
        return value

    def inner(self, keyword: str, *member: Any, same_value: bool = False) -> Any:
        """The check for the schema at a keyword, or at one member of it; None if it is absent."""
        if keyword not in self.schema:
            return None
        schema = self.schema[keyword][member[0]] if member else self.schema[keyword]
        place, scope = (*self.place, keyword, *map(str, member)), self.key[1]
        check = self.compiler.compile(schema, place, scope)
        if same_value:
            self.compiler.same_value[self.key].append(self.compiler.key(place, scope))
        return check

    def pattern(self, keyword: str, source: str) -> Any:
        self.compiler.at = (*self.place, keyword)
        return self.compiler.patterns.compile(source)

    def reference(self, keyword: str) -> SchemaCheck:
        slot: list[SchemaCheck] = []  # filled once the whole document has been seen
        self.compiler.references.append((self.key, keyword, self.get(keyword, str), slot))

        def check(value: Any, run: ValidationRun, seen: Any) -> Any:
            # Remembering answers keeps references that fan out from taking exponential time.
            question = slot[0], id(value), seen is None
            answer = run.known.get(question)
            if answer is None:
                own: Any = None if seen is None else set()
                try:
                    answer = slot[0](value, run, own), own
                except RecursionError:
                    run.unfinished.append((check, value, own))
                    raise
                if len(run.known) > 100_000:
                    run.known.clear()
                run.known[question] = answer
            if answer[1]:
                seen.update(answer[1])
            return answer[0]

        return check
