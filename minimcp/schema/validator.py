"""JSON Schema 2020-12 and draft-07, compiled once to closures.

A subschema, like each of its keywords, becomes `check(value, run, seen)`, which gives a list of
problems or a false value. A problem is (path, what was expected, what came). `seen` collects the
members that were evaluated; it is None unless an `unevaluated*` keyword is waiting for them.
"""

from __future__ import annotations

import math
import time

from ..wire.codec import dumps
from .validator_patterns import PatternSet

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any, Callable

    _Check = Callable[[Any, "_ValidationRun", Any], Any]
    _Steps = Iterator[tuple[tuple[type, ...], _Check]]  # each check, with the kinds it applies to
    _Place = tuple[str, ...]  # the parts of a JSON pointer into the schema

_MAX_SCHEMA_PROBLEMS = 5
_MAX_SUBSCHEMAS = 50_000
_VALIDATION_SECONDS = 2.0  # of CPU time, and one more for each megabyte

_DIALECT_IS_DRAFT7 = {
    "json-schema.org/draft/2020-12/schema": False,
    "json-schema.org/draft-07/schema": True,
}
_NOT_IN_DRAFT7 = """$anchor $dynamicAnchor $dynamicRef prefixItems minContains maxContains
    dependentRequired dependentSchemas unevaluatedItems unevaluatedProperties""".split()
_VALUE_KINDS = (bool, int, float, str, list, dict, type(None), object)  # object: not JSON
_SCHEMA_TYPES = {
    "null": ("null", type(None)),
    "boolean": ("a boolean", bool),
    "integer": ("an integer", int),
    "number": ("a number", int),  # floats have a check of their own
    "string": ("a string", str),
    "array": ("an array", list),
    "object": ("an object", dict),
}
_SCHEMA_BOUNDS: dict[str, tuple[tuple[type, ...], str, Callable[[Any, Any], bool]]] = {
    "minimum": ((int, float), "at least {}", lambda value, bound: value >= bound),
    "maximum": ((int, float), "at most {}", lambda value, bound: value <= bound),
    "exclusiveMinimum": ((int, float), "more than {}", lambda value, bound: value > bound),
    "exclusiveMaximum": ((int, float), "less than {}", lambda value, bound: value < bound),
    "multipleOf": ((int, float), "a multiple of {}", lambda value, bound: _divides(bound, value)),
    "minLength": ((str,), "{} or more characters", lambda value, bound: len(value) >= bound),
    "maxLength": ((str,), "{} or fewer characters", lambda value, bound: len(value) <= bound),
    "minItems": ((list,), "{} or more items", lambda value, bound: len(value) >= bound),
    "maxItems": ((list,), "{} or fewer items", lambda value, bound: len(value) <= bound),
    "minProperties": ((dict,), "{} or more properties", lambda value, bound: len(value) >= bound),
    "maxProperties": ((dict,), "{} or fewer properties", lambda value, bound: len(value) <= bound),
}
_NO_VALUE = object()


def validate(instance: Any, schema: Any) -> list[str]:
    """List the first few ways in which `instance` breaks `schema`; none if it is valid."""
    return compile_schema(schema)(instance)


def compile_schema(schema: Any) -> Callable[[Any], list[str]]:
    """Make a reusable, thread-safe `validate`. ValueError if `schema` cannot be enforced."""
    compiler = _SchemaCompiler(schema)
    try:
        root = compiler.compile_document()
    except (ValueError, RecursionError) as error:
        pointer = "".join("/" + _shown_value(part)[1:].removesuffix('"') for part in compiler.at)
        cause = error if isinstance(error, ValueError) else "it is nested too deeply"
        raise ValueError(f"cannot enforce the schema at #{pointer[:200]}: {cause}") from None

    def problems(instance: Any) -> list[str]:
        try:
            found = _run_check(root, instance, _ValidationRun(instance), None, 16)
        except (ValueError, RecursionError) as error:
            cause = error if isinstance(error, ValueError) else "it is nested too deeply"
            return [f"cannot check the value: {cause}"]
        if not found:
            return []
        return list(dict.fromkeys(_problem_text(*each) for each in found[:_MAX_SCHEMA_PROBLEMS]))

    return problems


class _ValidationRun:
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


def _run_check(check: _Check, value: Any, run: _ValidationRun, seen: Any, spare: int) -> Any:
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


def _value_kind(value: Any) -> type:
    return (
        list if isinstance(value, tuple) else next(k for k in _VALUE_KINDS if isinstance(value, k))
    )


def _equality_key(value: Any) -> Any:
    """A key that is equal where JSON is: 1 and 1.0, but not 1 and true."""
    if isinstance(value, (str, bool)) or value is None:
        return value
    if isinstance(value, (int, float)):  # as text, because numbers can be chosen to collide
        return 0, hex(int(value)) if value % 1 == 0 else repr(value)
    if isinstance(value, dict):
        return frozenset(zip(value, map(_equality_key, value.values())))
    return (1, *map(_equality_key, value)) if isinstance(value, (list, tuple)) else (2, id(value))


def _divides(step: Any, value: Any) -> bool:
    if isinstance(step, int) and isinstance(value, int):
        return bool(value % step == 0)
    import fractions  # of the decimals as they were written, so that 0.1 divides 0.3

    if not abs(value) < math.inf:
        return False
    exact = fractions.Fraction(str(value) if isinstance(value, float) else value)
    return exact % fractions.Fraction(str(step)) == 0


def _shown_value(value: Any) -> str:
    """A short, printable form of a value."""
    kind = _value_kind(value)
    if kind is list or kind is dict:
        return f"{'an array' if kind is list else 'an object'} of size {len(value)}"
    if kind is object or kind is int and value.bit_length() > 2000:
        return f"a Python {type(value).__name__}"
    text = repr(value) if kind is float else dumps(value[:60] if kind is str else value)
    text = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
    return text if len(text) <= 60 else text[:57] + "..."


def _problem_text(path: tuple[Any, ...], expected: str, value: Any) -> str:
    where = "".join(
        f".{key}" if isinstance(key, str) and key.isidentifier() else f"[{_shown_value(key)}]"
        for key in path
    ).removeprefix(".")
    where = where if len(where) <= 120 else f"{where[:40]}...{where[-77:]}"
    text = expected if value is _NO_VALUE else f"expected {expected}, got {_shown_value(value)}"
    return f"{where}: {text}" if where else text


def _rule_check(expected: str, test: Callable[[Any, Any], Any], bound: Any = None) -> _Check:
    return lambda value, run, seen: None if test(value, bound) else [((), expected, value)]


def _required_check(names: Any) -> _Check:
    if not isinstance(names, (list, tuple)) or not all(isinstance(name, str) for name in names):
        raise ValueError("expected an array of property names")

    def missing(value: Any) -> Any:  # apart, since a comprehension would slow the valid path
        return [
            ((name,), "required, but missing", _NO_VALUE) for name in names if name not in value
        ]

    def check(value: Any, run: _ValidationRun, seen: Any) -> Any:
        for name in names:
            if name not in value:
                return missing(value)
        return None

    return check


def _problems_under(key: Any, found: Any) -> list[Any]:
    return [((key, *path), text, value) for path, text, value in found[:_MAX_SCHEMA_PROBLEMS]]


def _members_check(
    members: Callable[[Any], Any], named: dict[Any, _Check], other: _Check | None, pick: Any = None
) -> _Check:
    """Check an object's or array's members, or those that `pick(key, run, seen)` chooses."""

    def check(value: Any, run: _ValidationRun, seen: Any) -> Any:
        problems: Any = ()
        for key, member in members(value):
            inner = named.get(key, other)
            if inner is None or pick and not pick(key, run, seen):
                continue
            if seen is not None:
                seen.add(key)
            if found := inner(member, run, None):
                problems = [*problems, *_problems_under(key, found)]
                if len(problems) >= _MAX_SCHEMA_PROBLEMS:
                    break
        return problems

    return check


def _try_branch(check: _Check, value: Any, run: _ValidationRun, seen: Any) -> Any:
    """Run a check that is allowed to fail. What it evaluated counts only if it passes."""
    own: Any = None if seen is None else set()
    found = check(value, run, own)
    if own and not found:
        seen.update(own)
    return found


def _choice_check(branches: list[_Check], only_one: bool) -> _Check:
    def check(value: Any, run: _ValidationRun, seen: Any) -> Any:
        failures = []
        for branch in branches:
            if found := _try_branch(branch, value, run, seen):
                failures.append(found[:_MAX_SCHEMA_PROBLEMS])
            elif seen is None and not only_one:
                return None
        if passed := len(branches) - len(failures):
            return only_one and passed > 1 and [((), f"one match in oneOf, not {passed}", value)]
        # A branch that fails inside the value is probably the one that was meant.
        if near := [found for found in failures if found[0][0] or found[0][2] is _NO_VALUE]:
            return min(near, key=len)
        expected = " or ".join(dict.fromkeys(found[0][1] for found in failures))
        return [((), expected if len(expected) <= 200 else expected[:197] + "...", value)]

    return check


def _subschema_check(steps: _Steps, collects: bool) -> _Check:
    """Join keywords' checks. A value meets only those that concern its kind."""
    table: dict[type, tuple[_Check, ...]] = {}
    listed = list(steps)
    for kind in _VALUE_KINDS:
        table[kind] = tuple([step for kinds, step in listed if kind in kinds])

    def check(value: Any, run: _ValidationRun, seen: Any) -> Any:
        try:
            chosen = table[type(value)]
        except KeyError:
            chosen = table[_value_kind(value)]
        if not chosen:
            return None
        if time.monotonic() > run.next_tick:
            run.tick()
        problems = None
        for step in chosen:
            if found := step(value, run, seen):
                problems = (problems or []) + found[:_MAX_SCHEMA_PROBLEMS]
                if len(problems) >= _MAX_SCHEMA_PROBLEMS:
                    break
        return problems

    if collects:
        return lambda value, run, seen: _try_branch(
            check, value, run, set() if seen is None else seen
        )
    return check


class _SchemaCompiler:
    """Compiles a subschema once for each dynamic scope, so that no reference is resolved later."""

    def __init__(self, document: Any) -> None:
        self.document = document
        self.run = _ValidationRun(document)
        self.patterns = PatternSet()
        self.at: _Place = ()  # what is being compiled, for error messages
        self.checks: dict[Any, _Check] = {}  # by (place, scope)
        self.same_value: dict[Any, list[Any]] = {}  # which of them apply which to the same value
        self.references: list[Any] = []
        self.resources: dict[_Place, tuple[str, bool]] = {(): ("", False)}  # base URI, is draft-07
        self.anchors: dict[tuple[str, str], _Place] = {("", ""): ()}  # by (base URI, name)
        self.dynamic: dict[str, set[str]] = {}  # the dynamic anchors of each base URI

    def compile_document(self) -> _Check:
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
            raise ValueError(f"{_shown_value(uri)} is not in it, and is never fetched") from None
        return schema, place, tuple(each for each in scope if each in holders.values())

    def get(self, schema: Any, place: _Place, keyword: str, kind: type, default: Any = None) -> Any:
        """A keyword's value, which must be of `kind`. An int is a count, a float any number."""
        if keyword not in schema:
            return default
        value, self.at = schema[keyword], (*place, keyword)
        found = _value_kind(value)
        if kind in (int, float) and found in (int, float):
            fits = value >= 0 and value % 1 == 0 if kind is int else abs(value) < math.inf
        else:
            fits = found is kind
        if not fits or keyword == "multipleOf" and value <= 0:
            raise ValueError(f"{_shown_value(value)} is not a valid value for {keyword}")
        return value

    def declare(self, schema: Any, place: _Place) -> Any:
        """Note a subschema's dialect and names, and give the keywords that count in it."""
        base, draft7 = self.resource(place)
        if (dialect := self.get(schema, place, "$schema", str)) is not None:
            name = dialect.partition("://")[2].removesuffix("#")
            if name not in _DIALECT_IS_DRAFT7:
                raise ValueError(f"the dialect {_shown_value(dialect)} is not supported")
            self.resources[place] = base, draft7 = base, _DIALECT_IS_DRAFT7[name]
        if draft7 and "$ref" in schema:  # it hides its siblings
            schema = {key: schema[key] for key in ("$ref", "definitions", "$defs") if key in schema}
        elif draft7:
            schema = {key: schema[key] for key in schema if key not in _NOT_IN_DRAFT7}
        if uri := self.get(schema, place, "$id", str):
            base, name = self.absolute(uri, self.resource(place[:-1])[0] if place else "")
            self.resources[place] = base, draft7
            self.anchors.setdefault((base, ""), place)
            self.anchors.setdefault((base, name), place)
        for keyword in ("$anchor", "$dynamicAnchor"):
            if name := self.get(schema, place, keyword, str):
                self.anchors.setdefault((base, name), place)
                if keyword == "$dynamicAnchor":
                    self.dynamic.setdefault(base, set()).add(name)
        return schema

    def compile(self, schema: Any, place: _Place, scope: _Place) -> _Check:
        self.at = place
        self.run.tick()
        if schema is False:
            return lambda value, run, seen: [((), "not allowed", _NO_VALUE)]
        if schema is not True and not isinstance(schema, dict):
            raise ValueError(f"expected a schema, got {_shown_value(schema)}")
        if len(self.same_value) >= _MAX_SUBSCHEMAS:
            raise ValueError(f"it has more than {_MAX_SUBSCHEMAS} subschemas")
        schema = self.declare({} if schema is True else schema, place)
        key = self.key(place, scope)
        if key not in self.checks:
            self.same_value[key] = []
            collects = "unevaluatedItems" in schema or "unevaluatedProperties" in schema
            self.checks[key] = _subschema_check(self.steps(schema, *key), collects)
        return self.checks[key]

    def reference_check(self, key: Any, keyword: str, uri: str) -> _Check:
        slot: list[_Check] = []
        self.references.append((key, keyword, uri, slot))

        def check(value: Any, run: _ValidationRun, seen: Any) -> Any:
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

    def steps(self, schema: Any, place: _Place, scope: _Place) -> _Steps:
        def get(keyword: str, kind: type, default: Any = None) -> Any:
            return self.get(schema, place, keyword, kind, default)

        def sub(*parts: Any, same_value: bool = False) -> Any:
            if parts[0] not in schema:
                return None
            inner = schema[parts[0]] if len(parts) == 1 else schema[parts[0]][parts[1]]
            inner_place = (*place, *map(str, parts))
            check = self.compile(inner, inner_place, scope)
            if same_value:
                self.same_value[place, scope].append(self.key(inner_place, scope))
            return check

        draft7 = self.resource(place)[1]
        for keyword in ("$defs", "definitions"):
            for name in get(keyword, dict, ()):
                sub(keyword, name)
        yield from self.value_steps(schema, get)
        yield from self.object_steps(get, sub, schema, draft7)
        yield from _array_steps(get, sub, draft7 and isinstance(schema.get("items"), (list, tuple)))
        for keyword in ("$ref", "$dynamicRef"):
            if keyword in schema:
                yield _VALUE_KINDS, self.reference_check((place, scope), keyword, get(keyword, str))
        yield from _logic_steps(get, sub)
        # These come last, when every other keyword has said what it evaluated.
        if rest := sub("unevaluatedProperties"):
            yield (
                (dict,),
                _members_check(dict.items, {}, rest, lambda key, _, seen: key not in seen),
            )
        if rest := sub("unevaluatedItems"):
            yield (list,), _members_check(enumerate, {}, rest, lambda key, _, seen: key not in seen)

    def value_steps(self, schema: Any, get: Any) -> _Steps:
        if "type" in schema:
            names = [get("type", str)] if isinstance(schema["type"], str) else get("type", list)
            if not names or not all(str(name) in _SCHEMA_TYPES for name in names):
                raise ValueError(f"expected one or more of {', '.join(_SCHEMA_TYPES)}")
            words, kinds = zip(*[_SCHEMA_TYPES[name] for name in dict.fromkeys(names)])
            expected = " or ".join(words)
            if "number" in names:
                yield (float,), _rule_check(expected, lambda value, _: math.isfinite(value))
            else:
                yield (float,), _rule_check(expected, lambda v, _: int in kinds and v.is_integer())
            others = tuple(kind for kind in _VALUE_KINDS if kind not in (*kinds, float))
            yield others, lambda value, run, seen: [((), expected, value)]
        for values in (get("enum", list), [schema["const"]] if "const" in schema else None):
            if values is not None:
                listed = " or ".join(map(_shown_value, values[:8])) + " or ..." * (len(values) > 8)
                keys = set(map(_equality_key, values))
                yield (
                    _VALUE_KINDS,
                    _rule_check(
                        listed or "nothing", lambda v, keys: _equality_key(v) in keys, keys
                    ),
                )
        for keyword in filter(_SCHEMA_BOUNDS.__contains__, schema):
            applies, wording, test = _SCHEMA_BOUNDS[keyword]
            bound = get(keyword, float if float in applies else int)
            yield applies, _rule_check(wording.format(_shown_value(bound)), test, bound)
        if source := get("pattern", str):
            search, wanted = self.patterns.compile(source), f"a match for {_shown_value(source)}"
            yield (str,), lambda text, run, _: not search(text, run.tick) and [((), wanted, text)]

    def object_steps(self, get: Any, sub: Any, schema: Any, draft7: bool) -> _Steps:
        if names := get("required", list):
            yield (dict,), _required_check(names)
        named = {name: sub("properties", name) for name in get("properties", dict, ())}
        picks: list[Any] = []
        for source in get("patternProperties", dict, ()):
            inner = sub("patternProperties", source)
            get("patternProperties", dict)  # an error in the pattern belongs here
            search = self.patterns.compile(str(source))
            picks.append(lambda key, run, seen, search=search: search(str(key), run.tick))
            yield (dict,), _members_check(dict.items, {}, inner, picks[-1])

        def unmatched(key: Any, run: _ValidationRun, seen: Any) -> bool:
            return key in named or not any(pick(key, run, seen) for pick in picks)

        if (other := sub("additionalProperties")) or named:
            yield (dict,), _members_check(dict.items, named, other, picks and unmatched)
        if name_check := sub("propertyNames"):
            each_name = _members_check(lambda value: zip(value, value), {}, name_check)
            yield (dict,), lambda value, run, seen: each_name(value, run, None)
        for keyword in ("dependencies",) if draft7 else ("dependentRequired", "dependentSchemas"):
            for name, needs in get(keyword, dict, {}).items():
                if keyword == "dependentRequired" or draft7 and isinstance(needs, (list, tuple)):
                    get(keyword, dict)
                    then = _required_check(needs)
                else:
                    then = sub(keyword, name, same_value=True)
                yield (dict,), _dependent_check(name, then)


def _dependent_check(name: str, then: _Check) -> _Check:
    return lambda value, run, seen: name in value and then(value, run, seen)


def _array_steps(get: Any, sub: Any, draft7_tuple: bool) -> _Steps:
    first, rest = ("items", "additionalItems") if draft7_tuple else ("prefixItems", "items")
    prefix = {index: sub(first, index) for index in range(len(get(first, list, ())))}
    if (other := sub(rest)) or prefix:
        yield (list,), _members_check(enumerate, prefix, other)
    if get("uniqueItems", bool):
        yield (
            (list,),
            _rule_check("unique items", lambda v, _: len(set(map(_equality_key, v))) == len(v)),
        )
    least, most = get("minContains", int, 1), get("maxContains", int, math.inf)
    if wanted := sub("contains"):
        amount = _shown_value(least) + (
            f" to {_shown_value(most)}" if most < math.inf else " or more"
        )

        def contains(value: Any, run: _ValidationRun, seen: Any) -> Any:
            matches = [index for index, item in enumerate(value) if not wanted(item, run, None)]
            if seen is not None:
                seen.update(matches)
            if not least <= len(matches) <= most:
                return [((), f"{amount} items that match 'contains'", len(matches))]
            return None

        yield (list,), contains


def _logic_steps(get: Any, sub: Any) -> _Steps:
    for keyword in ("allOf", "anyOf", "oneOf"):
        if (listed := get(keyword, list)) is None:
            continue
        if not listed:
            raise ValueError("expected at least one schema")
        branches = [sub(keyword, index, same_value=True) for index in range(len(listed))]
        if keyword == "allOf":
            yield from ((_VALUE_KINDS, branch) for branch in branches)
        else:
            yield _VALUE_KINDS, _choice_check(branches, keyword == "oneOf")
    if banned := sub("not", same_value=True):
        expected = "a value that 'not' does not exclude"
        yield (
            _VALUE_KINDS,
            lambda value, run, _: not banned(value, run, None) and [((), expected, value)],
        )
    condition = sub("if", same_value=True)
    then, otherwise = (sub(keyword, same_value=bool(condition)) for keyword in ("then", "else"))

    def conditional(value: Any, run: _ValidationRun, seen: Any) -> Any:
        branch = otherwise if _try_branch(condition, value, run, seen) else then
        return branch and branch(value, run, seen)

    if condition:
        yield _VALUE_KINDS, conditional
