"""The validator against the official test suite, against jsonschema, and under abuse."""

import collections
import json
import re

import jsonschema
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support import shared

from minimcp import compile_schema, validate

DRAFT7 = "http://json-schema.org/draft-07/schema#"


def test_official_suite():
    counts = collections.Counter()
    for path in sorted(shared("json-schema-suite").glob("*.json")):
        for group in json.loads(path.read_bytes()):
            text = json.dumps(group["schema"])
            names_host = "localhost:1234" in text  # where the suite keeps its other documents
            try:
                check = compile_schema(group["schema"])
            except ValueError as error:
                assert names_host or '"$ref": "https://json-schema.org' in text or "\\p{" in text
                assert re.search("never fetched|not supported", str(error))
                counts["refused"] += len(group["tests"])
                continue
            for case in group["tests"]:
                assert (not check(case["data"])) == case["valid"], (path.name, group, case)
                counts["name the host but need nothing from it" if names_host else "plain"] += 1
    assert counts == {"plain": 1233, "name the host but need nothing from it": 8, "refused": 58}


def test_protocol_schemas_of_both_dialects():
    paths = sorted(shared("mcp-schema").rglob("schema.json"))
    assert len(paths) == 5
    for path in paths:
        schema = json.loads(path.read_bytes())
        folder = "$defs" if "$defs" in schema else "definitions"
        check = compile_schema({**schema, "$ref": f"#/{folder}/Tool"})
        assert check({"name": "a", "inputSchema": {"type": "object"}}) == []
        assert check({"inputSchema": {"type": "object"}}) == ["name: required, but missing"]


NAMES = st.sampled_from("abc")
NUMBERS = st.sampled_from([-1, 0, 2, 3, 2.0, 0.5, 2**70])
VALUES = st.recursive(
    st.none() | st.booleans() | NUMBERS | st.text("abc", max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner, max_size=3),
    max_leaves=6,
)


def schemas(draft7):
    def keywords(inner):
        several = st.lists(inner, min_size=1, max_size=3)
        by_name = st.dictionaries(NAMES, inner, max_size=2)
        names = st.lists(NAMES, unique=True)
        types = st.sampled_from("null boolean integer number string array object".split())
        groups = {
            "type": types | st.lists(types, min_size=1, unique=True),
            "const": VALUES,
            "enum": st.lists(VALUES, max_size=3),
            "minimum maximum exclusiveMinimum exclusiveMaximum": NUMBERS,
            "multipleOf": st.sampled_from([0.5, 2, 3]),
            "minLength maxLength minItems maxItems minProperties maxProperties": st.integers(0, 2),
            "minContains maxContains": st.integers(0, 2),
            "pattern": st.sampled_from(["^a", "b$", "a|cc"]),
            "uniqueItems": st.booleans(),
            "required": names,
            "dependentRequired": st.dictionaries(NAMES, names),
            "allOf anyOf oneOf prefixItems": several,
            "properties patternProperties dependentSchemas": by_name,
            "not if then else contains propertyNames additionalProperties": inner,
            "unevaluatedItems unevaluatedProperties": inner,
            "items": inner.filter(lambda s: isinstance(s, dict)) | several if draft7 else inner,
        }
        if draft7:
            groups["additionalItems"] = inner
            groups["dependencies"] = st.dictionaries(NAMES, inner | names)
        pairs = [st.tuples(st.sampled_from(key.split()), value) for key, value in groups.items()]
        return st.lists(st.one_of(pairs), min_size=1, max_size=4).map(dict)

    return keywords(keywords(keywords(st.booleans() | st.just({"$ref": "#/$defs/list"}))))


@pytest.mark.parametrize("draft7", [False, True])
def test_agrees_with_jsonschema(draft7):
    oracle = jsonschema.Draft7Validator if draft7 else jsonschema.Draft202012Validator

    @settings(
        max_examples=120, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck)
    )
    @given(schemas(draft7), st.lists(VALUES, min_size=4, max_size=4))
    def agrees(schema, values):
        schema = {**schema, "$defs": {"list": {"type": "array", "items": {"$ref": "#"}}}}
        schema.update({"$schema": DRAFT7} if draft7 else {})
        for value in values:
            assert (not validate(value, schema)) == oracle(schema).is_valid(value)

    agrees()


def test_draft7_references():
    schema = {
        "$schema": DRAFT7,
        "definitions": {"n": {"$id": "#number", "type": "integer"}},
        "items": [{"$ref": "#number", "maximum": 0}, {"$ref": "#/items/0"}],
        "additionalItems": False,
    }
    assert validate([5, 6], schema) == []  # $ref hides its siblings
    assert validate([5, "x", 7], schema) == [
        '[1]: expected an integer, got "x"',
        "[2]: not allowed",
    ]


ROWS = {"properties": {"rows": {"items": {"properties": {"n": {"type": "integer"}}}}}}
OPTIONAL_ROWS = {"anyOf": [{"type": "null"}, {"type": "object", **ROWS}]}


@pytest.mark.parametrize(
    "value, schema, problem",
    [
        ({"rows": [{}, {}, {}, {"n": "x"}]}, ROWS, 'rows[3].n: expected an integer, got "x"'),
        ({"rows": [{"n": 1.5}]}, OPTIONAL_ROWS, "rows[0].n: expected an integer, got 1.5"),
        ([1], OPTIONAL_ROWS, "expected null or an object, got [1]"),
        ({"a b": 1}, {"additionalProperties": False}, '["a b"]: not allowed'),
        ("c", {"enum": ["a", None]}, 'expected "a" or null, got "c"'),
        (1, {"oneOf": [{}, {}]}, "expected one match in oneOf, not 2, got 1"),
        (True, {"type": "integer"}, "expected an integer, got true"),
        (float("nan"), {"type": "number"}, "expected a number, got nan"),
        (float("inf"), {"multipleOf": 0.5}, "expected a multiple of 0.5, got inf"),
        (b"x", {"type": "string"}, "expected a string, got a value of type bytes"),
        (
            "你\x9b\ud800\n",
            {"maxLength": 1},
            r'expected 1 or fewer characters, got "你\x9b\ud800\n"',
        ),
    ],
    ids=range(11),
)
def test_wording(value, schema, problem):
    assert validate(value, schema) == [problem]


def test_problems_are_few_and_short():
    value = {"k" * 9999 + str(n): "x" * 9999 for n in range(50)}
    problems = validate(value, {"additionalProperties": {"enum": list(range(9999))}})
    assert len(problems) == 5 and max(map(len, problems)) < 300


def test_python_values_count_as_their_json():
    schema = {"type": "object", "properties": {"a": {"type": "array", "const": [1]}}}
    assert validate(collections.OrderedDict(a=(1.0,)), schema) == []
    assert validate(0.3, {"multipleOf": 0.1}) == []
    assert validate(10**400, {"multipleOf": 0.5, "minimum": 1.5}) == []


@pytest.mark.parametrize(
    "schema, message",
    [
        ({"$schema": "http://json-schema.org/draft-04/schema#"}, "#/$schema: the dialect"),
        ({"items": {"$ref": "http://example.invalid/a"}}, "#/items/$ref: "),
        ({"$ref": "#/$defs/absent"}, "never fetched"),
        ({"properties": {"a": {"minimum": "1"}}}, "#/properties/a/minimum: "),
        ({"properties": {"a": {"required": True}}}, "#/properties/a/required: "),
        ({"properties": {"a": "string"}}, "#/properties/a: expected a schema"),
        ({"type": "int"}, "#/type: "),
        ({"items": [{}]}, "#/items: "),
        ({"anyOf": []}, "#/anyOf: "),
        ({"multipleOf": 0}, "#/multipleOf: "),
        ({"maxItems": -1}, "#/maxItems: "),
        ({"pattern": r"\p{L}"}, r"#/pattern: the escape \p"),
        ({"pattern": "(?i)a"}, "#/pattern: inline flags"),
        ({"patternProperties": {"(": {}}}, "#/patternProperties: "),
        ({"$ref": "#"}, "loop"),
        ({"$defs": {"a": {"not": {"$ref": "#"}}}, "anyOf": [{"$ref": "#/$defs/a"}]}, "loop"),
        (None, "expected a schema"),
    ],
)
def test_refused_schemas(schema, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        compile_schema(schema)


def test_the_number_of_subschemas_is_limited(monkeypatch):
    monkeypatch.setattr("minimcp.schema.validate.document._MAX_SUBSCHEMAS", 500)
    assert validate(1, {"allOf": [{}] * 499}) == []
    with pytest.raises(ValueError, match="more than 500 subschemas"):
        compile_schema({"allOf": [{}] * 500})


def test_any_keyword_value_is_enforced_or_refused():
    words = """$schema $id $ref $anchor $dynamicRef $dynamicAnchor $defs type enum const pattern
        multipleOf minimum maxLength items prefixItems additionalItems contains maxContains not if
        uniqueItems required properties patternProperties propertyNames dependencies oneOf allOf
        dependentRequired dependentSchemas unevaluatedItems""".split()
    odd = [None, True, -1, 1e999, 10**400, "", "#/", "//[", [], [[]], [{}], {"a": 1}, {"a": [[]]}]
    outcomes = set()
    for dialect in ({}, {"$schema": DRAFT7}):
        for schema in ({**dialect, word: value} for word in words for value in odd):
            try:
                check = compile_schema(schema)
            except ValueError:
                outcomes.add("refused")
            else:
                outcomes.update(type(check(value)) for value in odd)
    assert outcomes == {"refused", list}


def nest(value, depth, wrap=lambda inner: [inner]):
    for _ in range(depth):
        value = wrap(value)
    return value


def test_depth():
    plain = nest({"type": "integer"}, 128, lambda inner: {"items": inner})
    assert validate(nest(1, 128), plain) == []
    # Many calls for each level of the value: more than Python's stack holds.
    step = {"type": ["array", "integer"], "items": {"$ref": "#"}, "unevaluatedItems": False}
    check = compile_schema(nest(step, 8, lambda inner: {"anyOf": [inner]}))
    assert check(nest(1, 128)) == []
    assert check(nest("x", 128))[0].endswith('[0]: expected an array or an integer, got "x"')
    assert check(nest(1, 5000)) == ["cannot check the value: it is nested too deeply"]
    with pytest.raises(ValueError, match="nested too deeply"):
        compile_schema(nest({}, 5000, lambda inner: {"not": inner}))


def test_unique_items_is_linear_even_when_hashes_collide():
    items = [[n * (2**61 - 1)] for n in range(50_000)]
    assert validate(items, {"uniqueItems": True}) == []
    assert validate([*items, [0.0]], {"uniqueItems": True})


@pytest.mark.parametrize("keyword", ["allOf", "anyOf"])
def test_references_that_fan_out_get_the_right_answer(keyword):
    levels = {str(n): {keyword: [{"$ref": f"#/$defs/{n + 1}"}] * 2} for n in range(300)}
    check = compile_schema({"$defs": {**levels, "300": {"type": "null"}}, "$ref": "#/$defs/0"})
    assert check(None) == []
    assert check(1) == ["expected null, got 1"]


@pytest.mark.parametrize(
    "schema, value",
    [
        ({"items": {"allOf": [{"minimum": 0}] * 300}}, [1] * 30_000),
        (
            {"pattern": "a[ab]{2000}c"},
            "".join(f"{n:b}" for n in range(3000)).translate({48: 97, 49: 98}),
        ),
        ({"pattern": "((a?){99999}){99999}b"}, "a"),
        ({"pattern": "(?=a)" * 3000 + "b"}, "a" * 50_000),
    ],
    ids=["wide", "many states", "counted", "lookaheads"],
)
def test_costly_validation_is_cut_off(schema, value, monkeypatch):
    check = compile_schema(schema)
    monkeypatch.setattr("minimcp.schema.validate.run._VALIDATION_SECONDS", 0.05)
    (problem,) = check(value)
    assert problem.startswith("cannot check the value") and "too costly" in problem


def test_exponentially_many_dynamic_scopes_are_refused(monkeypatch):
    monkeypatch.setattr("minimcp.schema.validate.run._VALIDATION_SECONDS", 0.05)
    others = {"prefixItems": [{"$ref": f"r{n}"} for n in range(20)]}
    resources = {n: {"$id": f"r{n}", "$dynamicAnchor": f"a{n}", **others} for n in range(20)}
    with pytest.raises(ValueError, match="too costly|subschemas"):
        compile_schema({"$defs": {str(n): each for n, each in resources.items()}})
