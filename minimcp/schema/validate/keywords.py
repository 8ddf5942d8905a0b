"""What each keyword of JSON Schema asks of a value."""

from __future__ import annotations

import math
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Callable

from ..problems import (
    JSON_NAMES,
    MAX_PROBLEMS,
    Problem,
    missing_members,
    nearest_miss,
    problems_under,
    shown_value,
)
from .document import Subschema, value_kind
from .limits import LIMIT_KEYWORDS, NUMBER_TYPES
from .run import Evaluated, SchemaCheck, ValidationRun

_MAX_LISTED_VALUES = 8
_VALUE_KINDS = (*JSON_NAMES, object)  # `object` stands for all that is not JSON.
_TYPE_WORDS = {
    "null": "null",
    "boolean": "a boolean",
    "integer": "an integer",
    "number": "a number",
    "string": "a string",
    "array": "an array",
    "object": "an object",
}


def subschema_check(node: Subschema) -> SchemaCheck:
    """Join the checks of its keywords. A value meets only those that concern its kind."""
    table: dict[type, list[SchemaCheck]] = {kind: [] for kind in _VALUE_KINDS}
    for kinds, step in _value_steps(node):
        for kind in kinds:
            table[kind].append(step)
    table[dict] += _object_steps(node)
    table[list] += _array_steps(node)
    logic = list(_logic_steps(node))
    for steps in table.values():
        steps += logic

    def check(value: Any, run: ValidationRun, seen: Evaluated) -> Sequence[Problem]:
        try:
            steps = table[type(value)]
        except KeyError:
            steps = table[value_kind(value)]
        if not steps:
            return ()
        if time.monotonic() > run.next_tick:
            run.tick()
        problems: Sequence[Problem] = ()
        for step in steps:
            if found := step(value, run, seen):
                problems = [*problems, *found[:MAX_PROBLEMS]]
                if len(problems) >= MAX_PROBLEMS:
                    break
        return problems

    def collecting(value: Any, run: ValidationRun, seen: Evaluated) -> Sequence[Problem]:
        return _try_branch(check, value, run, set() if seen is None else seen)

    # These come last, when every other keyword has said what it evaluated.
    properties = node.inner("unevaluatedProperties")
    if properties:
        table[dict].append(_members_check(dict.items, {}, properties, _is_unevaluated))
    items = node.inner("unevaluatedItems")
    if items:
        table[list].append(_members_check(enumerate, {}, items, _is_unevaluated))
    if properties or items:
        return collecting
    return check


def _value_steps(node: Subschema) -> Iterator[tuple[Sequence[type], SchemaCheck]]:
    """Each with the kinds of value that it applies to."""
    schema = node.schema
    if "type" in schema:
        yield from _type_steps(node)
    if "enum" in schema:
        yield _VALUE_KINDS, _enum_check(node.get("enum", list))
    if "const" in schema:
        yield _VALUE_KINDS, _enum_check([schema["const"]])
    for keyword in schema:
        if keyword in LIMIT_KEYWORDS:
            yield _limit_step(node, keyword)
    if source := node.get("pattern", str):
        search = node.pattern("pattern", source)
        expected = f"a match for {shown_value(source)}"

        def matches(text: str, run: ValidationRun, seen: Evaluated) -> Sequence[Problem]:
            if search(text, run.tick):
                return ()
            return [Problem(expected, text)]

        yield [str], matches


def _type_steps(node: Subschema) -> Iterator[tuple[Sequence[type], SchemaCheck]]:
    if isinstance(node.schema["type"], str):
        names = [node.get("type", str)]
    else:
        names = node.get("type", list)
    if not names or not set(map(str, names)).issubset(_TYPE_WORDS):
        raise ValueError(f"expected one or more of {', '.join(_TYPE_WORDS)}")
    expected = " or ".join(_TYPE_WORDS[name] for name in dict.fromkeys(names))
    refused = [kind for kind, name in JSON_NAMES.items() if name not in names]
    if "number" in names or "integer" in names:
        refused = [kind for kind in refused if kind not in NUMBER_TYPES]
        test = math.isfinite if "number" in names else float.is_integer
        yield [float], _rule_check(expected, test)

    def refuse(value: Any, run: ValidationRun, seen: Evaluated) -> Sequence[Problem]:
        return [Problem(expected, value)]

    yield [*refused, object], refuse


def _limit_step(node: Subschema, keyword: str) -> tuple[Sequence[type], SchemaCheck]:
    kinds, within, wording = LIMIT_KEYWORDS[keyword]
    is_number = kinds is NUMBER_TYPES
    limit = node.get(keyword, float if is_number else int)
    expected = wording.format(shown_value(limit))

    def check(value: Any, run: ValidationRun, seen: Evaluated) -> Sequence[Problem]:
        size = value if is_number else len(value)
        if within(size, limit):
            return ()
        return [Problem(expected, value)]

    return kinds, check


def _object_steps(node: Subschema) -> Iterator[SchemaCheck]:
    if "required" in node.schema:
        yield _required_check(node.get("required", list))
    named = {name: node.inner("properties", name) for name in node.get("properties", dict, ())}
    picks = []
    for source in node.get("patternProperties", dict, ()):
        search = node.pattern("patternProperties", str(source))

        def matches(key: Any, run: ValidationRun, seen: Evaluated, search: Any = search) -> Any:
            return search(str(key), run.tick)

        picks.append(matches)
        yield _members_check(dict.items, {}, node.inner("patternProperties", source), matches)

    def unmatched(key: Any, run: ValidationRun, seen: Evaluated) -> bool:
        return key in named or not any(pick(key, run, seen) for pick in picks)

    other = node.inner("additionalProperties")
    if other or named:
        yield _members_check(dict.items, named, other, unmatched if picks else None)
    if name_check := node.inner("propertyNames"):
        each_name = _members_check(lambda value: zip(value, value), {}, name_check)
        yield lambda value, run, seen: each_name(value, run, None)
    keywords = ["dependentRequired", "dependentSchemas"]
    if node.draft7:
        keywords = ["dependencies"]
    for keyword in keywords:
        for name in node.get(keyword, dict, ()):
            yield _dependent_check(node, keyword, name)


def _dependent_check(node: Subschema, keyword: str, name: str) -> SchemaCheck:
    needs = node.get(keyword, dict)[name]
    if keyword == "dependentRequired" or (node.draft7 and value_kind(needs) is list):
        then = _required_check(needs)
    else:
        then = node.inner(keyword, name, same_value=True)

    def check(value: Any, run: ValidationRun, seen: Evaluated) -> Sequence[Problem]:
        if name not in value:
            return ()
        return then(value, run, seen)

    return check


def _array_steps(node: Subschema) -> Iterator[SchemaCheck]:
    first, rest = "prefixItems", "items"
    if node.draft7 and value_kind(node.schema.get("items")) is list:
        first, rest = "items", "additionalItems"
    prefix = dict(enumerate(_each_check(node, first)))
    other = node.inner(rest)
    if other or prefix:
        yield _members_check(enumerate, prefix, other)
    if node.get("uniqueItems", bool):
        yield _rule_check("unique items", _all_different)
    least = node.get("minContains", int, 1)
    most = node.get("maxContains", int, math.inf)
    wanted = node.inner("contains")

    def contains(value: Any, run: ValidationRun, seen: Evaluated) -> Sequence[Problem]:
        matches = [index for index, item in enumerate(value) if not wanted(item, run, None)]
        if seen is not None:
            seen.update(matches)
        if least <= len(matches) <= most:
            return ()
        upper = "or more"
        if most < math.inf:
            upper = f"to {shown_value(most)}"
        expected = f"{shown_value(least)} {upper} items that match 'contains'"
        return [Problem(expected, len(matches))]

    if wanted:
        yield contains


def _logic_steps(node: Subschema) -> Iterator[SchemaCheck]:
    for keyword in ("$ref", "$dynamicRef"):
        if keyword in node.schema:
            yield node.reference(keyword)
    for keyword in ("allOf", "anyOf", "oneOf"):
        if keyword not in node.schema:
            continue
        branches = _each_check(node, keyword, same_value=True)
        if not branches:
            raise ValueError("expected at least one schema")
        if keyword == "allOf":
            yield from branches
        else:
            yield _choice_check(branches, keyword == "oneOf")
    banned = node.inner("not", same_value=True)

    def excluded(value: Any, run: ValidationRun, seen: Evaluated) -> Sequence[Problem]:
        if banned(value, run, None):
            return ()
        return [Problem("a value that 'not' does not exclude", value)]

    if banned:
        yield excluded
    condition = node.inner("if", same_value=True)
    then = node.inner("then", same_value=bool(condition))
    otherwise = node.inner("else", same_value=bool(condition))

    def conditional(value: Any, run: ValidationRun, seen: Evaluated) -> Sequence[Problem]:
        failed = _try_branch(condition, value, run, seen)
        branch: SchemaCheck | None = otherwise if failed else then
        if branch is None:
            return ()
        return branch(value, run, seen)

    if condition:
        yield conditional


def _each_check(node: Subschema, keyword: str, same_value: bool = False) -> list[SchemaCheck]:
    count = len(node.get(keyword, list, ()))
    return [node.inner(keyword, index, same_value=same_value) for index in range(count)]


def _equality_key(value: Any) -> Any:
    """A key that is equal where JSON is: 1 and 1.0, but not 1 and true."""
    if isinstance(value, (str, bool)) or value is None:
        return value
    if isinstance(value, NUMBER_TYPES):  # as text, because numbers can be chosen to collide
        if value % 1 == 0:
            return "number", hex(int(value))
        return "number", repr(value)
    if isinstance(value, dict):
        return frozenset(zip(value, map(_equality_key, value.values())))
    if isinstance(value, (list, tuple)):
        return "array", *map(_equality_key, value)
    return "other", id(value)


def _all_different(items: Sequence[Any]) -> bool:
    return len(set(map(_equality_key, items))) == len(items)


def _is_unevaluated(key: Any, run: ValidationRun, seen: Any) -> bool:
    return key not in seen


def _rule_check(expected: str, test: Callable[[Any], bool]) -> SchemaCheck:
    def check(value: Any, run: ValidationRun, seen: Evaluated) -> Sequence[Problem]:
        if test(value):
            return ()
        return [Problem(expected, value)]

    return check


def _enum_check(values: Sequence[Any]) -> SchemaCheck:
    listed = " or ".join(map(shown_value, values[:_MAX_LISTED_VALUES]))
    if len(values) > _MAX_LISTED_VALUES:
        listed += " or ..."
    keys = set(map(_equality_key, values))
    return _rule_check(listed or "nothing", lambda value: _equality_key(value) in keys)


def _required_check(names: Any) -> SchemaCheck:
    if value_kind(names) is not list or not all(isinstance(name, str) for name in names):
        raise ValueError("expected an array of property names")
    needed = set(names)

    def check(value: Any, run: ValidationRun, seen: Evaluated) -> Sequence[Problem]:
        if value.keys() >= needed:
            return ()
        return missing_members(names, value)

    return check


def _members_check(
    members: Callable[[Any], Iterable[tuple[Any, Any]]],
    named: dict[Any, SchemaCheck],
    other: SchemaCheck | None,
    pick: Callable[[Any, ValidationRun, Evaluated], bool] | None = None,
) -> SchemaCheck:
    """Check an object's or array's members, or those that `pick(key, run, seen)` chooses."""

    def check(value: Any, run: ValidationRun, seen: Evaluated) -> Sequence[Problem]:
        problems: list[Problem] = []
        for key, member in members(value):
            inner = named.get(key, other)
            if inner is None or (pick and not pick(key, run, seen)):
                continue
            if seen is not None:
                seen.add(key)
            if found := inner(member, run, None):
                problems += problems_under(key, found)
                if len(problems) >= MAX_PROBLEMS:
                    break
        return problems

    return check


def _try_branch(
    check: SchemaCheck,
    value: Any,
    run: ValidationRun,
    seen: Evaluated,
) -> Sequence[Problem]:
    """Run a check that is allowed to fail. What it evaluated counts only if it passes."""
    if seen is None:
        return check(value, run, None)
    own: set[Any] = set()
    problems = check(value, run, own)
    if not problems:
        seen.update(own)
    return problems


def _choice_check(branches: list[SchemaCheck], only_one: bool) -> SchemaCheck:
    def check(value: Any, run: ValidationRun, seen: Evaluated) -> Sequence[Problem]:
        failures = []
        for branch in branches:
            if seen is None:
                found = branch(value, run, None)
            else:
                found = _try_branch(branch, value, run, seen)
            if found:
                failures.append(found)
            elif seen is None and not only_one:
                return ()
        passed = len(branches) - len(failures)
        if not passed:
            return nearest_miss(failures, value)
        if only_one and passed > 1:
            return [Problem(f"one match in oneOf, not {passed}", value)]
        return ()

    return check
