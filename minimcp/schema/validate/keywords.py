"""What each keyword of JSON Schema asks of a value.

A subschema, like each of its keywords, becomes `check(value, run, seen)`, which gives a list of
problems or a false value. `seen` collects the members that were evaluated; it is None unless an
`unevaluated*` keyword is waiting for them.
"""

from __future__ import annotations

import math
import time

from ..problems import (
    LIMIT_KEYWORDS,
    MAX_PROBLEMS,
    missing_members,
    nearest_miss,
    problems_under,
    shown_value,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any, Callable

    from .validator import Subschema, ValidationRun

    SchemaCheck = Callable[[Any, "ValidationRun", Any], Any]
    _Steps = Iterator[tuple[tuple[type, ...], SchemaCheck]]  # each with the kinds it applies to

# `object` stands for all that is not JSON.
_VALUE_KINDS: tuple[type, ...] = (bool, int, float, str, list, dict, type(None), object)
_SCHEMA_TYPES = {
    "null": ("null", type(None)),
    "boolean": ("a boolean", bool),
    "integer": ("an integer", int),
    "number": ("a number", int),  # floats have a check of their own
    "string": ("a string", str),
    "array": ("an array", list),
    "object": ("an object", dict),
}


def value_kind(value: Any) -> type:
    if isinstance(value, tuple):
        return list
    return next(kind for kind in _VALUE_KINDS if isinstance(value, kind))


def subschema_check(node: Subschema) -> SchemaCheck:
    """Join the checks of its keywords. A value meets only those that concern its kind."""
    steps = [*_value_steps(node), *_object_steps(node), *_array_steps(node), *_logic_steps(node)]
    # These come last, when every other keyword has said what it evaluated.
    last = list(_unevaluated_steps(node))
    steps += last
    table = {kind: tuple([step for kinds, step in steps if kind in kinds]) for kind in _VALUE_KINDS}

    def check(value: Any, run: ValidationRun, seen: Any) -> Any:
        try:
            chosen = table[type(value)]
        except KeyError:
            chosen = table[value_kind(value)]
        if not chosen:
            return None
        if time.monotonic() > run.next_tick:
            run.tick()
        problems: Any = ()
        for step in chosen:
            if found := step(value, run, seen):
                problems = [*problems, *found[:MAX_PROBLEMS]]
                if len(problems) >= MAX_PROBLEMS:
                    break
        return problems

    def collecting(value: Any, run: ValidationRun, seen: Any) -> Any:
        return _try_branch(check, value, run, set() if seen is None else seen)

    return collecting if last else check


def _value_steps(node: Subschema) -> _Steps:
    schema = node.schema
    if "type" in schema:
        names = (
            [node.get("type", str)] if isinstance(schema["type"], str) else node.get("type", list)
        )
        if not names or not all(str(name) in _SCHEMA_TYPES for name in names):
            raise ValueError(f"expected one or more of {', '.join(_SCHEMA_TYPES)}")
        words, kinds = zip(*[_SCHEMA_TYPES[name] for name in dict.fromkeys(names)])
        expected = " or ".join(words)
        if int in kinds:
            test: Any = math.isfinite if "number" in names else float.is_integer
            yield (float,), lambda value, run, seen: not test(value) and [((), expected, value)]
            kinds += (float,)
        others = tuple(kind for kind in _VALUE_KINDS if kind not in kinds)
        yield others, lambda value, run, seen: [((), expected, value)]
    if "enum" in schema:
        yield _VALUE_KINDS, _enum_check(node.get("enum", list))
    if "const" in schema:
        yield _VALUE_KINDS, _enum_check([schema["const"]])
    for keyword in filter(LIMIT_KEYWORDS.__contains__, schema):
        applies, wording, within = LIMIT_KEYWORDS[keyword]
        limit = node.get(keyword, float if float in applies else int)
        yield applies, _rule_check(wording.format(shown_value(limit)), within, limit)
    if step := node.get("multipleOf", float):
        yield (int, float), _rule_check(f"a multiple of {shown_value(step)}", _is_multiple, step)
    if source := node.get("pattern", str):
        search, wanted = node.pattern("pattern", source), f"a match for {shown_value(source)}"
        yield (str,), lambda text, run, seen: not search(text, run.tick) and [((), wanted, text)]


def _object_steps(node: Subschema) -> _Steps:
    if "required" in node.schema:
        yield (dict,), _required_check(node.get("required", list))
    named = {name: node.inner("properties", name) for name in node.get("properties", dict, ())}
    picks: list[Any] = []
    for source in node.get("patternProperties", dict, ()):
        search = node.pattern("patternProperties", str(source))
        picks.append(lambda key, run, seen, search=search: search(str(key), run.tick))
        inner = node.inner("patternProperties", source)
        yield (dict,), _members_check(dict.items, {}, inner, picks[-1])

    def unmatched(key: Any, run: ValidationRun, seen: Any) -> bool:
        return key in named or not any(pick(key, run, seen) for pick in picks)

    if (other := node.inner("additionalProperties")) or named:
        yield (dict,), _members_check(dict.items, named, other, picks and unmatched)
    if name_check := node.inner("propertyNames"):
        each_name = _members_check(lambda value: zip(value, value), {}, name_check)
        yield (dict,), lambda value, run, seen: each_name(value, run, None)
    for keyword in ["dependencies"] if node.draft7 else ["dependentRequired", "dependentSchemas"]:
        for name, needs in node.get(keyword, dict, {}).items():
            if keyword == "dependentRequired" or node.draft7 and value_kind(needs) is list:
                then = _required_check(node.get(keyword, dict)[name])
            else:
                then = node.inner(keyword, name, same_value=True)
            yield (dict,), _dependent_check(name, then)


def _array_steps(node: Subschema) -> _Steps:
    is_tuple = node.draft7 and value_kind(node.schema.get("items")) is list
    first, rest = ("items", "additionalItems") if is_tuple else ("prefixItems", "items")
    prefix = {index: node.inner(first, index) for index in range(len(node.get(first, list, ())))}
    if (other := node.inner(rest)) or prefix:
        yield (list,), _members_check(enumerate, prefix, other)
    if node.get("uniqueItems", bool):
        yield (list,), _rule_check("unique items", _all_different)
    least, most = node.get("minContains", int, 1), node.get("maxContains", int, math.inf)

    def contains(value: Any, run: ValidationRun, seen: Any) -> Any:
        matches = [index for index, item in enumerate(value) if not wanted(item, run, None)]
        if seen is not None:
            seen.update(matches)
        if least <= len(matches) <= most:
            return None
        upper = f"to {shown_value(most)}" if most < math.inf else "or more"
        return [((), f"{shown_value(least)} {upper} items that match 'contains'", len(matches))]

    if wanted := node.inner("contains"):
        yield (list,), contains


def _logic_steps(node: Subschema) -> _Steps:
    for keyword in filter(node.schema.__contains__, ("$ref", "$dynamicRef")):
        yield _VALUE_KINDS, node.reference(keyword)
    for keyword in filter(node.schema.__contains__, ("allOf", "anyOf", "oneOf")):
        if not (count := len(node.get(keyword, list))):
            raise ValueError("expected at least one schema")
        branches = [node.inner(keyword, index, same_value=True) for index in range(count)]
        if keyword == "allOf":
            yield from ((_VALUE_KINDS, branch) for branch in branches)
        else:
            yield _VALUE_KINDS, _choice_check(branches, keyword == "oneOf")
    if banned := node.inner("not", same_value=True):
        why = "a value that 'not' does not exclude"
        yield _VALUE_KINDS, lambda item, run, _: not banned(item, run, None) and [((), why, item)]
    condition = node.inner("if", same_value=True)
    then, otherwise = (node.inner(word, same_value=bool(condition)) for word in ("then", "else"))

    def conditional(value: Any, run: ValidationRun, seen: Any) -> Any:
        branch = otherwise if _try_branch(condition, value, run, seen) else then
        return branch and branch(value, run, seen)

    if condition:
        yield _VALUE_KINDS, conditional


def _unevaluated_steps(node: Subschema) -> _Steps:
    if rest := node.inner("unevaluatedProperties"):
        yield (dict,), _members_check(dict.items, {}, rest, lambda key, _, seen: key not in seen)
    if rest := node.inner("unevaluatedItems"):
        yield (list,), _members_check(enumerate, {}, rest, lambda key, _, seen: key not in seen)


def _equality_key(value: Any) -> Any:
    """A key that is equal where JSON is: 1 and 1.0, but not 1 and true."""
    if isinstance(value, (str, bool)) or value is None:
        return value
    if isinstance(value, (int, float)):  # as text, because numbers can be chosen to collide
        return 0, hex(int(value)) if value % 1 == 0 else repr(value)
    if isinstance(value, dict):
        return frozenset(zip(value, map(_equality_key, value.values())))
    return (1, *map(_equality_key, value)) if isinstance(value, (list, tuple)) else (2, id(value))


def _is_multiple(value: Any, step: Any) -> bool:
    if isinstance(step, int) and isinstance(value, int):
        return bool(value % step == 0)
    import fractions  # of the decimals as they were written, so that 0.1 divides 0.3

    if not abs(value) < math.inf:
        return False
    exact = fractions.Fraction(str(value) if isinstance(value, float) else value)
    return exact % fractions.Fraction(str(step)) == 0


def _all_different(items: Any, _: None) -> bool:
    return len(set(map(_equality_key, items))) == len(items)


def _rule_check(expected: str, test: Callable[[Any, Any], Any], bound: Any = None) -> SchemaCheck:
    return lambda value, run, seen: None if test(value, bound) else [((), expected, value)]


def _enum_check(values: Any) -> SchemaCheck:
    listed = " or ".join(map(shown_value, values[:8])) + " or ..." * (len(values) > 8)
    keys = set(map(_equality_key, values))
    return _rule_check(listed or "nothing", lambda value, _: _equality_key(value) in keys)


def _required_check(names: Any) -> SchemaCheck:
    if value_kind(names) is not list or not all(isinstance(name, str) for name in names):
        raise ValueError("expected an array of property names")
    needed = frozenset(names)
    return lambda value, run, seen: not value.keys() >= needed and missing_members(names, value)


def _dependent_check(name: str, then: SchemaCheck) -> SchemaCheck:
    return lambda value, run, seen: name in value and then(value, run, seen)


def _members_check(
    members: Callable[[Any], Any],
    named: dict[Any, SchemaCheck],
    other: SchemaCheck | None,
    pick: Any = None,
) -> SchemaCheck:
    """Check an object's or array's members, or those that `pick(key, run, seen)` chooses."""

    def check(value: Any, run: ValidationRun, seen: Any) -> Any:
        problems: Any = ()
        for key, member in members(value):
            inner = named.get(key, other)
            if inner is None or pick and not pick(key, run, seen):
                continue
            if seen is not None:
                seen.add(key)
            if found := inner(member, run, None):
                problems = [*problems, *problems_under(key, found)]
                if len(problems) >= MAX_PROBLEMS:
                    break
        return problems

    return check


def _try_branch(check: SchemaCheck, value: Any, run: ValidationRun, seen: Any) -> Any:
    """Run a check that is allowed to fail. What it evaluated counts only if it passes."""
    own: Any = None if seen is None else set()
    found = check(value, run, own)
    if own and not found:
        seen.update(own)
    return found


def _choice_check(branches: list[SchemaCheck], only_one: bool) -> SchemaCheck:
    def check(value: Any, run: ValidationRun, seen: Any) -> Any:
        failures = []
        for branch in branches:
            if found := _try_branch(branch, value, run, seen):
                failures.append(found[:MAX_PROBLEMS])
            elif seen is None and not only_one:
                return None
        if passed := len(branches) - len(failures):
            return only_one and passed > 1 and [((), f"one match in oneOf, not {passed}", value)]
        return nearest_miss(failures, value)

    return check
