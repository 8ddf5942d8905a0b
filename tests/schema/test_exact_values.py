"""A value arrives exactly or is refused, and no call sees what another did to a default."""

import enum
import json
import queue
import threading
import uuid
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from typing import Annotated, Any, Literal, Optional, Union

import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st

from minimcp import Client, Field, MCPServer
from minimcp.wire import codec


class Size(enum.Enum):
    FIVE = 5
    HUGE = 2**53


class Bill(pydantic.BaseModel):
    count: int = 0
    price: Decimal = Decimal(0)
    weight: float = 0.0
    size: Literal[5, "any"] = 5
    at: Optional[datetime] = None
    took: Optional[timedelta] = None
    note: Any = None


class Refused(str):
    pass


PADDINGS = {"short": "[]", "text": json.dumps("x" * 9000), "numbers": json.dumps([1.5] * 3000)}


def arrival(hint, text, padding="short", batch=False):
    """What a tool gets for this JSON text, or the reason why it does not run."""
    got = []

    def tool(x, padding):
        got.append(x)

    tool.__annotations__["x"] = hint
    server, replies = MCPServer("s"), queue.SimpleQueue()
    server.add_tool(tool)
    connection = server.connect(replies.put)
    hello = {"protocolVersion": "2025-03-26", "capabilities": {}, "clientInfo": {"name": "t"}}
    start = {"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": hello}
    connection.receive(json.dumps(start).encode())
    replies.get()
    params = f'{{"name":"tool","arguments":{{"x":{text},"padding":{PADDINGS[padding]}}}}}'
    call = f'{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{params}}}'
    connection.receive((f"[{call}]" if batch else call).encode())
    reply = json.loads(replies.get())
    connection.close()
    return (
        got[0] if got else Refused((reply[0] if batch else reply)["result"]["content"][0]["text"])
    )


@pytest.fixture(autouse=True)
def as_in_a_new_program(monkeypatch):
    monkeypatch.setattr(codec.Rounded, "check_fractions", False)


WAYS = [("short", False), ("short", True), ("text", False), ("numbers", False)]


@pytest.mark.parametrize("padding, batch", WAYS)
@pytest.mark.parametrize(
    "hint, text, expected",
    [
        (Decimal, "1.234567890123456789", Decimal("1.234567890123456789")),
        (Decimal, "99999999999999.99", Decimal("99999999999999.99")),
        (Decimal, "0.10000000000000001", Decimal("0.10000000000000001")),
        (Decimal, "1e-400", Decimal("1e-400")),
        (Decimal, "1.2e-323", Decimal("1.2e-323")),
        (Decimal, "1" * 40, Decimal("1" * 40)),
        (list[Decimal], '"[0.10000000000000001]"', [Decimal("0.10000000000000001")]),
        (int, "1700000000123.000", 1700000000123),
        (int, "1e3", 1000),
        (int, "1" * 40, int("1" * 40)),
        (float, "0.10000000000000001", 0.1),
        (float, "123456789012345680000", 1.2345678901234568e20),
        (float, str(2**70), 2.0**70),
        (list[float], "[5.00000000000000001]", [5.0]),
        (Union[int, float], "5.00000000000000001", 5.0),
        (Union[float, Decimal], "9007199254740993", Decimal(9007199254740993)),
        (Bill, '{"price":0.1,"weight":5.00000000000000001}', Bill(price="0.1", weight=5.0)),
        (Bill, '{"price":"0.10000000000000001"}', Bill(price="0.10000000000000001")),
        (str, r'"\ud800"', "\ud800"),
    ],
)
def test_it_arrives_exactly(hint, text, expected, padding, batch):
    assert repr(arrival(hint, text, padding, batch)) == repr(expected)


@pytest.mark.parametrize("hint", [float, Any, dict[str, Any], list, list[float]])
def test_a_float_is_a_plain_one(hint):
    number = "5.00000000000000001"
    if hint in (float, Any):
        got = arrival(hint, number)
    elif hint == dict[str, Any]:
        got = arrival(hint, f'{{"a":[{number}]}}')["a"][0]
    else:
        got = arrival(hint, f"[{number}]")[0]
    assert (type(got), got) == (float, 5.0)


@pytest.mark.parametrize("padding, batch", WAYS)
@pytest.mark.parametrize(
    "hint, text, cause",
    [
        (int, "9007199254740993.0", "an integer"),
        (int, "4503599627370496.5", "an integer"),
        (int, "1e23", "no point or exponent"),
        (int, "5.0000000000000001", "got 5.0000000000000001"),
        (int, "0.99999999999999999", "an integer"),
        (int, "1e-400", "got 1e-400"),
        (int, '"12345678901234567890.5"', "an integer"),
        (list[int], '"[5.00000000000000001]"', "an integer"),
        (float, "9007199254740993", "a float can hold"),
        (float, "1" + "0" * 400, "a float can hold"),
        (Size, "5.00000000000000001", "one of"),
        (Size, "9007199254740993.0", "one of"),
        (Literal[5], "5.00000000000000001", "one of"),
        (Annotated[Decimal, Field(le=1)], "1.00000000000000001", "at most 1"),
        (Annotated[Decimal, Field(multiple_of=0.1)], "0.100000000000000001", "a multiple"),
        (Bill, '{"count":9007199254740993.0}', "x.count: "),
        (Bill, '{"count":5.00000000000000001}', "x.count: "),
        (Bill, '{"size":5.00000000000000001}', "x.size: "),
        (Bill, '{"price":1.234567890123456789}', "x.price: expected a string"),
        (Bill, '{"weight":9007199254740993}', "x.weight: "),
        (Bill, '{"at":"2020-01-02T03:04:05.1234567"}', "microsecond"),
        (Bill, '{"took":"PT0.0000001S"}', "microsecond"),
        (Bill, r'{"note":"\ud800"}', "JSON"),
        (datetime, '"2020-01-02T03:04:05.1234567"', "microsecond"),
        (time, '"03:04:05.000000001"', "microsecond"),
        (timedelta, '"PT0.0000001S"', "microsecond"),
        (uuid.UUID, '"1_234567123412341234123456789012"', "a UUID"),
    ],
)
def test_it_is_refused_with_its_cause(hint, text, cause, padding, batch):
    got = arrival(hint, text, padding, batch)
    assert type(got) is Refused and cause in got


@given(st.from_regex(r"-?[1-9][0-9]{0,6}\.(0{5,20}|9{5,20}|)[0-9]{1,4}", fullmatch=True))
def test_no_number_changes(text):
    for padding in "short", "numbers":
        codec.Rounded.check_fractions = False
        whole = arrival(int, text, padding)
        assert type(whole) is Refused or whole == Decimal(text)
        assert arrival(Decimal, text, padding) == Decimal(text)


def zone(**size):
    return timezone(timedelta(**size))


@pytest.mark.parametrize(
    "text, expected",
    [
        ("2020-01-02", date(2020, 1, 2)),
        ("2020-01-02", datetime(2020, 1, 2)),
        ("2020-01-02 03:04", datetime(2020, 1, 2, 3, 4)),
        ("2020-01-02t03:04:05,25z", datetime(2020, 1, 2, 3, 4, 5, 250000, timezone.utc)),
        ("03:04:05.123456000+02", time(3, 4, 5, 123456, zone(hours=2))),
        ("03:04-0230", time(3, 4, tzinfo=zone(minutes=-150))),
        ("03:04+00:53:28", time(3, 4, tzinfo=zone(minutes=53, seconds=28))),
        ("P9999DT999999999.999999S", timedelta(9999, 999999999, 999999)),
    ],
)
def test_the_grammar_of_times(text, expected):
    assert repr(arrival(type(expected), json.dumps(text))) == repr(expected)


@pytest.mark.parametrize(
    "hint, text",
    [(date, text) for text in ("20200102", "2020-W01-4", "2020-01-02\n", "２020-01-02")]
    + [(time, text) for text in ("03", "0304", "T03:04", "24:00", "03:04.5", "03:04+02:60")]
    + [(datetime, text) for text in ("2020-01-02T24:00", "2020-01-02x03:04", "2020-01-02Z")],
)
def test_what_only_some_pythons_read_is_refused(hint, text):
    assert type(arrival(hint, json.dumps(text))) is Refused


def called_twice(tool, arguments=None):
    server = MCPServer("s")
    server.add_tool(tool)
    with Client(server) as client:
        return [client.call_tool("tool", arguments or {}).text for _ in range(2)]


@pytest.mark.parametrize("wrap", [lambda default: default, Field, pydantic.Field])
def test_a_mutable_default_is_fresh(wrap):
    @dataclass(frozen=True)
    class Options:
        tags: list[str]

    class Model(pydantic.BaseModel):
        tags: list[str]

    def tool(
        a: list[str] = wrap([]),
        /,
        b: dict[str, list[str]] = wrap({"tags": []}),
        c: Options = wrap(Options([])),
        d: Model = wrap(Model(tags=[])),
        e: tuple[list[str]] = wrap(([],)),
    ):
        lists = [a, b["tags"], c.tags, d.tags, e[0]]
        for each in lists:
            each.append("x")
        return lists

    assert called_twice(tool) == ['[["x"],["x"],["x"],["x"],["x"]]'] * 2


@pytest.mark.parametrize("wrap", [Field, pydantic.Field])
def test_a_mutable_default_of_a_field_is_fresh(wrap):
    @dataclass
    class Mail:
        cc: list[str] = wrap([])

    def tool(mail: Mail):
        mail.cc.append("x")
        return mail.cc

    assert called_twice(tool, {"mail": {}}) == ['["x"]'] * 2


@pytest.mark.parametrize("wrap", [lambda default: default, Field, pydantic.Field])
def test_sentinels_and_resources_keep_their_identity(wrap):
    @dataclass
    class Unset:
        pass

    class Pool:
        __hash__ = None

    kept = [object(), threading.Lock(), Unset(), Pool()]

    def tool(a=wrap(kept[0]), b=wrap(kept[1]), c=wrap(kept[2]), d=wrap(kept[3]), e=wrap(kept)):
        return e is not kept and all(x is y for x, y in zip([a, b, c, d, *e], kept * 2))

    assert called_twice(tool) == ["true"] * 2


@pytest.mark.parametrize("padding", PADDINGS)
@pytest.mark.parametrize("text", ["1e400", "[-1E+400]", '{"a":%s.5}' % ("9" * 400)])
def test_a_number_past_the_range_of_a_float_never_arrives_as_infinity(text, padding):
    assert "too large for a float" in arrival(Any, text, padding)
    assert arrival(Decimal, "1e400", padding) == Decimal("1e400")
