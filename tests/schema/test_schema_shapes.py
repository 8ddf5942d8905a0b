"""Each annotation's schema, what its converter takes, and what results it lets out."""

import collections.abc
import enum
import math
import uuid
from dataclasses import dataclass, field
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from pathlib import Path
from typing import (
    Annotated,
    Any,
    Callable,
    Dict,
    Generic,
    List,
    Literal,
    NamedTuple,
    NewType,
    Optional,
    Tuple,
    TypeVar,
    Union,
)

import annotated_types as at
import jsonschema
import pydantic
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from typing_extensions import NotRequired, Self, TypedDict

from minimcp import Field
from minimcp.schema.problems import Invalid
from minimcp.schema.signature import Signature, input_converter
from minimcp.wire.codec import encode, loads

T = TypeVar("T")


class Color(enum.Enum):
    RED = "red"
    BLUE = "blue"


class Level(enum.IntEnum):
    LOW = 1


class Row(TypedDict):
    n: int
    note: NotRequired[str]


@dataclass
class Point:
    x: int
    y: float = 0.0

    def __post_init__(self):
        if self.x == 13:
            raise ValueError("unlucky")


@dataclass
class Point3(Point):
    z: int = 0


@dataclass
class Box(Generic[T]):
    items: List[T]


class Pair(NamedTuple):
    a: int
    b: str


@dataclass
class Node:
    children: list["Node"] = field(default_factory=list)


@dataclass
class Add:
    left: "Union[Add, Mul, int]"
    op: Literal["+"]


@dataclass
class Mul:
    left: "Union[Add, Mul, int]"
    op: Literal["*"]


class Address(pydantic.BaseModel):
    title: str = "home"
    zip_code: int = pydantic.Field(1, alias="zip", ge=1)
    color: Color = Color.RED


class Person(pydantic.BaseModel):
    age: float
    addresses: list[Address] = []

    @pydantic.field_validator("age")
    @classmethod
    def _sane(cls, age):
        assert not age > 200, "too old"
        return age


class Tree(pydantic.BaseModel):
    kids: list["Tree"] = []


class Named(pydantic.BaseModel):
    name: str


class Cat(pydantic.BaseModel):
    kind: Literal["cat"]
    lives: int


class Dog(pydantic.BaseModel):
    kind: Literal["dog"]


class Order(pydantic.BaseModel):
    price: Decimal
    line: tuple[int, str] = (0, "")
    counts: dict[str, int] = {}
    part: Optional["Order"] = None


ORDER = {"price": 5, "line": ["1", "2"], "counts": '{"a": "3"}', "part": '{"price": 1}'}


@dataclass
class Link:
    next: Optional[Self] = None


Pet = Annotated[Union[Cat, Dog], pydantic.Field(discriminator="kind")]
INT, TEXT, NULL = {"type": "integer"}, {"type": "string"}, {"type": "null"}
ID = uuid.UUID(int=1)


def same(a, b):
    return repr(a) == repr(b)


def input_shape(hint):
    converter = input_converter(hint)
    return converter.schema, converter.convert


def output_shape(hint):
    def tool():
        pass

    tool.__annotations__["return"] = hint
    converter = Signature(tool).output(required=True)
    return converter.schema, converter.convert


@pytest.mark.parametrize(
    "hint, schema",
    [
        (Any, {}),
        (Optional[Any], {}),
        (list, {"type": "array", "items": {}}),
        (Tuple, {"type": "array", "items": {}}),
        (Dict[str, Any], {"type": "object"}),
        (dict[str, int], {"type": "object", "additionalProperties": INT}),
        (list[Optional[int]], {"type": "array", "items": {"anyOf": [INT, NULL]}}),
        (tuple[int, int], {"type": "array", "items": INT, "minItems": 2, "maxItems": 2}),
        (Color, {"type": "string", "enum": ["red", "blue"]}),
        (Literal[1, "a"], {"enum": [1, "a"]}),
        (NewType("Id", int), INT),
        (date, {"type": "string", "format": "date"}),
        (Annotated[int, "Size", at.Gt(0)], {**INT, "description": "Size", "exclusiveMinimum": 0}),
        (Annotated[str, at.Len(1, 2)], {**TEXT, "minLength": 1, "maxLength": 2}),
        (Annotated[int, Field(ge=0, le=math.inf)], {**INT, "minimum": 0}),
        (pydantic.conint(ge=1), {**INT, "minimum": 1}),
    ],
)
def test_schemas(hint, schema):
    assert input_shape(hint)[0] == schema


@pytest.mark.parametrize(
    "hint, value, expected",
    [
        (int, "5", 5),
        (int, 5.0, 5),
        (int, str(2**70), 2**70),
        (float, 2, 2.0),
        (float, "2.5", 2.5),
        (bool, "true", True),
        (bool, "False", False),
        (list[int], "[1, 2]", [1, 2]),
        (Point, '{"x": "1", "y": null}', Point(1)),
        (Union[int, str], "5", "5"),
        (Optional[list[int]], "null", None),
        (Optional[str], "null", "null"),
        (Optional[Path], "null", Path("null")),
        (Union[int, float], 5.0, 5.0),
        (Union[float, int], 5, 5),
        (Union[list[int], list[str]], ["5"], ["5"]),
        (Union[list[int], str], "[1]", "[1]"),
        (Union[bool, int], "5", 5),
        (Union[Point, Point3], {"x": 1, "z": 2}, Point3(1, z=2)),
        (Literal[1, True], True, True),
        (Literal["a", None], None, None),
        (Literal[Color.RED], "red", Color.RED),
        (Level, "1", Level.LOW),
        (set[int], [1, "1"], {1}),
        (tuple[int, ...], [1], (1,)),
        (Tuple[()], [], ()),
        (Pair, ["1", "b"], Pair(1, "b")),
        (collections.abc.Sequence[Color], ["red"], [Color.RED]),
        (dict[int, Color], {"1": "red"}, {1: Color.RED}),
        (dict[Color, int], {"red": 1}, {Color.RED: 1}),
        (Box[date], {"items": ["2020-01-02"]}, Box([date(2020, 1, 2)])),
        (Row, {"n": 1, "note": None}, {"n": 1}),
        (datetime, "2020-01-02T03:04:05.6Z", datetime(2020, 1, 2, 3, 4, 5, 600000, timezone.utc)),
        (time, "03:04:05.123456000", time(3, 4, 5, 123456)),
        (timedelta, "-P1DT1.5S", -timedelta(1, 1.5)),
        (Decimal, 0.1, Decimal("0.1")),
        (Annotated[Decimal, Field(ge=0.1)], "0.10", Decimal("0.10")),
        (uuid.UUID, str(ID), ID),
        (Path, "a/b", Path("a/b")),
        (bytes, "aGk=", b"hi"),
        (Annotated[Optional[int], Field(ge=1)], None, None),
        (Annotated[float, Field(multiple_of=0.1)], 0.3, 0.3),
        (Annotated[str, pydantic.AfterValidator(str.upper)], "a", "A"),
        (pydantic.HttpUrl, "http://a.example/", pydantic.HttpUrl("http://a.example/")),
        (Person, '{"age": "3", "addresses": null}', Person(age=3)),
        (Person, {"age": 1, "addresses": [{"zip": "2"}]}, Person(age=1, addresses=[{"zip": 2}])),
        (Pet, {"kind": "cat", "lives": "9"}, Cat(kind="cat", lives=9)),
        (Order, ORDER, Order(price=5, line=(1, "2"), counts={"a": 3}, part=Order(price=1))),
        (pydantic.JsonValue, ["1"], ["1"]),
        (Link, {"next": {}}, Link(Link())),
        (Union[Address, Named], {"name": "n"}, Named(name="n")),
    ],
)
def test_converted(hint, value, expected):
    assert same(input_shape(hint)[1](value), expected)


@pytest.mark.parametrize(
    "hint, value, message",
    [
        (int, True, "expected an integer, got true"),
        (int, 5.5, "expected an integer, got 5.5"),
        (int, "null", 'expected an integer, got "null"'),
        (int, "1_0", "an integer"),
        (int, "\ud800", "an integer"),
        (int, "\x9b2J\u202e", r'got "\\x9b2J\\u202e"'),
        (bool, "no", "true or false"),
        (bool, 1, "true or false"),
        (float, "nan", "a finite number"),
        (float, "1e999", "a finite number"),
        (str, 5, "a string"),
        (list[str], "abc", "an array"),
        (Literal[1], True, "one of 1"),
        (Color, ["red"], 'one of "red", "blue"'),
        (Union[int, list[int]], {}, "expected an integer or an array, got {}"),
        (
            Union[Add, Mul],
            {"left": [], "op": "*"},
            "^left: expected an object or an integer[^\n]*$",
        ),
        (Pair, [1], "an array of 2 items"),
        (set, [[1]], "a set can hold"),
        (dict[int, int], {"a": 1}, "a: as a key: expected an integer"),
        (dict[int, int], {"1": 1, "1.0": 2}, "two keys"),
        (dict[str, list[Row]], {"rows": [{"n": 1}, {"n": "x"}]}, r"^rows\[1\]\.n: expected"),
        (Point, {"x": 13}, "unlucky"),
        (Point, {"x": 1, "q": 1}, "q: unknown name; the valid names are x, y"),
        (date, "2020-02-30", "YYYY-MM-DD"),
        (Decimal, "NaN", "a decimal"),
        (bytes, "a*==", "base64"),
        (Annotated[int, Field(ge=1)], "0", "at least 1"),
        (Annotated[Decimal, Field(le=1)], "1.000000000000000000001", "at most 1"),
        (Annotated[set[int], Field(min_length=2)], [1, 1], "2 or more items"),
        (Annotated[Path, Field(pattern="^a")], "b", "a"),
        (Annotated[str, pydantic.Field(pattern="^a")], "b", "a"),
        (Annotated[str, Field(json_schema_extra={"enum": ["a"]})], "b", "a"),
        (pydantic.StrictInt, True, "integer"),
        (Person, {"age": True}, "age: expected a finite number"),
        (Person, {"age": 201}, "age: .*too old"),
        (list[Person], [{"age": 1, "addresses": [{"zip": 0}]}], r"^\[0\]\.addresses\[0\]\.zip: "),
    ],
)
def test_refused(hint, value, message):
    with pytest.raises(Invalid, match=message):
        input_shape(hint)[1](value)


@pytest.mark.parametrize("build", [input_shape, output_shape])
@pytest.mark.parametrize(
    "odd",
    [{"x": 2, "y": 0.5}, {"x": 2, "y": 1}, {"x": 2}, {"x": 13, "y": 0.5}, {"x": True, "y": 0.5}]
    + [{"x": 2, "y": math.inf}, {"x": 2, "q": 0.5}, {"x": 2, "y": 0.5, "q": 1}]
    + [[1, 2], Point(2), Point("1")],
)
@pytest.mark.parametrize("usual", [{"x": 1, "y": 0.5}, Point(1)])
def test_long_lists_follow_the_same_rules(build, odd, usual):
    rows = [usual] * 20 + [odd]
    whole, each = build(list[Point])[1], build(Point)[1]
    try:
        expected = [each(row) for row in rows]
    except Invalid:
        with pytest.raises(Invalid, match=r"^\[(0|20)\]"):
            whole(rows)
    else:
        assert same(whole(rows), expected)


def test_errors_are_few_and_short():
    with pytest.raises(Invalid) as caught:
        input_shape(list[Row])[1]([{"n": "x" * 10_000, "y" * 10_000: 1}] * 1000)
    assert len(str(caught.value).splitlines()) == 5 and len(str(caught.value)) < 700


@pytest.mark.parametrize(
    "hint",
    [Callable[[], int], type[int], complex, dict[Point, int], Box[complex], 5]
    + [list["Missing"]]  # noqa: F821
    + [Annotated[str, Field(ge=1)], Annotated[int, at.Predicate(bool)], enum.Enum]
    + [Annotated[str, Field(pattern="(")]],
)
def test_cannot_be_expressed(hint):
    for build in input_shape, output_shape:
        with pytest.raises(TypeError):
            build(hint)


def test_defaults_that_are_not_json():
    def tool(a: Path = Path("x"), b: Color = Color.RED, c: int = object(), d: float = math.inf):
        pass

    properties = Signature(tool).input_schema["properties"].values()
    assert [item.get("default", "absent") for item in properties] == ["x", "red", *["absent"] * 2]


@pytest.mark.parametrize("make", [Field, pydantic.Field])
def test_field(make):
    @dataclass
    class Options:
        """Options.

        Attributes:
            n: How many.
        """

        n: int = make(3, le=5)

    def tool(
        options: Options,
        region: Annotated[str, make(json_schema_extra={"x-mcp-header": "Region"})],
        must: int = make(description="Needed", examples=[1]),
        limit: Optional[int] = make(None, gt=0),
        size: Annotated[int, make(default=7)] = make(lt=9),
    ):
        """:param must: Overridden."""

    signature = Signature(tool)
    properties = signature.input_schema["properties"]
    assert properties["region"] == {**TEXT, "x-mcp-header": "Region"}
    assert properties["must"] == {**INT, "description": "Needed", "examples": [1]}
    assert properties["limit"] == {**INT, "exclusiveMinimum": 0}
    assert properties["options"]["description"] == "Options."
    assert properties["options"]["properties"]["n"]["description"] == "How many."
    assert signature.input_schema["required"] == ["options", "region", "must"]
    sent = {"options": {}, "region": "eu", "must": 1, "size": None}
    assert signature.bind(sent) == {**sent, "options": Options(3), "limit": None, "size": 7}


def test_pydantic_alias_and_factory():
    def tool(
        start: int = pydantic.Field(alias="from"),
        tags: list = pydantic.Field(default_factory=list),
        seen: list = pydantic.Field([]),
    ):
        pass

    signature = Signature(tool)
    assert signature.input_schema["required"] == ["from"]
    first, second = signature.bind({"from": "1"}), signature.bind({"from": 1})
    assert first == second == {"start": 1, "tags": [], "seen": []}
    assert first["tags"] is not second["tags"] and first["seen"] is not second["seen"]


def test_models_are_inlined_without_titles():
    address = input_shape(Person)[0]["properties"]["addresses"]["items"]
    assert address == {
        "type": "object",
        "properties": {
            "title": {**TEXT, "default": "home"},
            "zip": {**INT, "default": 1, "minimum": 1},
            "color": {**TEXT, "enum": ["red", "blue"], "default": "red"},
        },
    }


@pytest.mark.parametrize("cls, key", [(Node, "children"), (Tree, "kids")])
@pytest.mark.parametrize("build", [input_shape, output_shape])
def test_recursive_types(cls, key, build):
    schema = build(cls)[0]
    assert schema["type"] == "object" and list(schema["$defs"]) == [cls.__name__]
    assert schema["properties"][key]["items"] == {"$ref": f"#/$defs/{cls.__name__}"}
    value = {key: []}
    for _ in range(63):  # 128 levels of JSON
        value = {key: [value]}
    assert loads(encode(output_shape(cls)[1](input_shape(cls)[1](value)))) == value


@pytest.mark.parametrize("leaf", [1, "1", "x"])
def test_nested_unions_are_not_exponential(leaf):
    value = leaf
    for _ in range(128):
        value = {"left": value, "op": "*"}
    convert = input_shape(Union[Add, Mul])[1]
    if leaf == "x":
        with pytest.raises(Invalid, match='got "x"'):
            convert(value)
    else:
        assert output_shape(Union[Add, Mul])[1](convert(value))["left"]["op"] == "*"


@pytest.mark.parametrize(
    "hint, value, expected",
    [
        (int, 2**70, 2**70),
        (int, Level.LOW, 1),
        (float, 1, 1),
        (Optional[int], None, None),
        (list[Color], (Color.RED, "blue"), ["red", "blue"]),
        (set[int], {1}, [1]),
        (dict[int, date], {1: date(2020, 1, 2)}, {"1": "2020-01-02"}),
        (dict[str, Any], collections.OrderedDict(a=math.nan), {"a": None}),
        (Row, {"n": 1, "password": "x"}, {"n": 1}),
        (Point, {"x": 1, "y": 2}, {"x": 1, "y": 2}),
        (Union[Point, Point3], Point3(1, 2, 3), {"x": 1, "y": 2, "z": 3}),
        (Pair, Pair(1, "b"), [1, "b"]),
        (timedelta, timedelta(1, 1.5), "P1DT1.500000S"),
        (datetime, datetime(2020, 1, 2), "2020-01-02T00:00:00"),
        (Annotated[Decimal, Field(gt=0)], Decimal("1.10"), "1.10"),
        (bytes, b"hi", "aGk="),
        (Address, Address(zip=2), {"title": "home", "zip": 2, "color": "red"}),
    ],
)
def test_results(hint, value, expected):
    schema, dump = output_shape(hint)
    written = loads(encode(dump(value)))
    assert same(written, expected)
    jsonschema.validate(written, schema, format_checker=jsonschema.FormatChecker())


def test_a_bad_result_is_shown_as_it_was_returned():
    with pytest.raises(Invalid, match="expected a finite number, got a value of type Decimal"):
        output_shape(float)[1](Decimal(1))


def cycle():
    node = Node()
    node.children.append(node)
    return node


@pytest.mark.parametrize(
    "hint, value",
    [
        (float, math.nan),
        (list[Optional[float]], [math.inf]),
        (int, "5"),
        (int, True),
        (int, None),
        (int, object()),
        (list[str], "abc"),
        (Row, {}),
        (Row, {"n": 1, "note": None}),
        (Point, Point("1")),
        (date, datetime(2020, 1, 2)),
        (Annotated[int, Field(ge=1)], 0),
        (Person, Person(age=math.nan)),
        (Person, {"age": "5"}),
        pytest.param(Node, cycle(), id="cycle"),
    ],
)
def test_bad_results(hint, value):
    with pytest.raises(Invalid):
        output_shape(hint)[1](value)


# Each case is an annotation, JSON that is likely to fit it, and a test of the converted value.
def of_type(cls, values):
    return cls, values, lambda value: isinstance(value, cls) and type(value) is not bool


NUMBERS = st.integers() | st.floats(allow_nan=False, allow_infinity=False)
JUNK = st.recursive(
    st.none() | st.booleans() | NUMBERS | st.sampled_from(["", "5", "red", "[1]"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from("1nx"), inner),
    max_leaves=3,
)
LEAVES = [
    of_type(int, NUMBERS),
    of_type(float, NUMBERS),
    of_type(str, st.text(max_size=3)),
    of_type(Color, st.sampled_from(["red", "blue"])),
    of_type(Level, st.sampled_from([1, 1.0, True])),
    of_type(date, st.dates().map(str)),
    of_type(uuid.UUID, st.uuids().map(str)),
    of_type(Decimal, NUMBERS | st.decimals().map(str)),
    of_type(Node, st.sampled_from([{}, {"children": [{}]}])),
    of_type(Address, st.fixed_dictionaries({"zip": st.integers(-1, 3)})),
    (bool, st.booleans(), lambda value: type(value) is bool),
    (None, st.none(), lambda value: value is None),
    (Annotated[int, Field(gt=0, multiple_of=2)], st.integers(), lambda v: v > 0 and v % 2 == 0),
]


def compound(kind, first, second):
    (a, a_values, is_a), (b, b_values, is_b) = first, second
    if kind == "union":
        return Union[a, b], a_values | b_values, lambda v: passes(is_a, v) or passes(is_b, v)
    if kind == "list":
        return list[a], st.lists(a_values, max_size=2), lambda v: [*v] == v and all(map(is_a, v))
    if kind == "tuple":
        values = st.tuples(a_values, b_values).map(list)
        return tuple[a, b], values, lambda v: type(v) is tuple and is_a(v[0]) and is_b(v[1])
    if kind == "dict":
        values = st.dictionaries(st.integers().map(str), a_values, max_size=2)
        return dict[int, a], values, lambda v: all(type(k) is int and is_a(v[k]) for k in v.keys())
    cls = dataclass(type("Made", (), {"__annotations__": {"n": a, "x": b}, "x": ...}))
    values = st.fixed_dictionaries({"n": a_values}, optional={"x": b_values})
    return cls, values, lambda v: type(v) is cls and is_a(v.n) and (v.x is ... or is_b(v.x))


def passes(test, value):
    try:
        return test(value)
    except (TypeError, AttributeError, IndexError):
        return False


def has_huge_number(value):
    """Past 15 digits, a float for an int and an int for a float may be refused as inexact."""
    if isinstance(value, (list, dict)):
        return any(map(has_huge_number, value.values() if type(value) is dict else value))
    return type(value) in (int, float) and abs(value) >= 1e15


KINDS = st.sampled_from(["union", "list", "tuple", "dict", "record"])
CASES = st.recursive(
    st.sampled_from(LEAVES), lambda inner: st.builds(compound, KINDS, inner, inner), max_leaves=6
)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(CASES, st.data())
def test_converter_accepts_what_its_schema_accepts(case, data):
    hint, likely, is_right = case
    schema, convert = input_shape(hint)
    out_schema, dump = output_shape(hint)
    formats = jsonschema.FormatChecker(["date", "uuid"])
    for value in data.draw(likely), data.draw(likely), data.draw(JUNK):
        before = repr(value)
        try:
            assert is_right(convert(value))
        except Invalid:
            fits = jsonschema.Draft202012Validator(schema, format_checker=formats).is_valid(value)
            assert not fits or has_huge_number(value)
        try:
            written = loads(encode(dump(value)))
        except Invalid:
            pass
        else:
            jsonschema.Draft202012Validator(out_schema, format_checker=formats).validate(written)
        assert repr(value) == before
