"""What the user gives the client is sent exactly, or refused with the cause."""

import dataclasses
import datetime
import decimal
import enum
import json
import pathlib
import types

import pytest
from clientsupport import fails
from hypothesis import given, strategies

from minimcp import BAD_USAGE, Client, Context, MCPServer

LONE = "report\udce9.txt"
DAY = datetime.date(2026, 1, 2)
ENDLESS = []
ENDLESS.append(ENDLESS)


@dataclasses.dataclass
class Box:
    value: object


class Colour(str, enum.Enum):
    RED = "red"


def own_server():
    server = MCPServer()
    server.add_tool(lambda v=None: "ran", "take")

    @server.tool()
    def ask(ctx: Context, how: str) -> str:
        if how == "sample":
            return ctx.sample("Hi").text
        if how == "roots":
            return str(ctx.list_roots())
        return str(ctx.elicit("?", {"type": "object", "properties": {"a": {"type": "string"}}}))

    return server


def traced(make, **options):
    sent = []
    return sent, make(
        own_server(), trace=lambda way, data: way == ">" and sent.append(data), **options
    )


@pytest.mark.parametrize(
    "value, cause",
    [
        (LONE, r"lone surrogate '\\udce9'"),
        ("\ud83d\ude00", "lone surrogate"),
        ("x" * 5000 + LONE, "lone surrogate"),
        ({LONE: 1}, "lone surrogate"),
        ([Box({pathlib.PurePath(LONE)})], "lone surrogate"),
        (Box(float("inf")), "float inf"),
        ({DAY: float("nan")}, "float nan"),
        ({float("nan"): 1}, "float nan"),
        ({1: "a", "1": "b"}, "two keys"),
        ({DAY: "a", "2026-01-02": "b"}, "two keys"),
        ([{"a": {-1: "a", "-1": "b"}}], "two keys"),
        ({"1e+300": "a", 1e300: "b"}, "two keys"),
        ({1.5e-7: "a", "1.5e-07": "b"}, "two keys"),
        ({True: "a", "true": "b"}, "two keys"),
        ({False: "a", "false": "b"}, "two keys"),
        (Box({None: "a", "null": "b"}), "two keys"),
        ({None: "a", "null": "b"}, "two keys"),
        ({(1, 2): "a"}, "tuple"),
        ([decimal.Decimal("NaN")], "missing value"),
        (ENDLESS, "recursion"),
    ],
    ids=lambda value: ascii(value)[:20],
)
def test_an_argument_that_would_change_is_refused(make, value, cause):
    sent, client = traced(make)
    with client:
        with fails(BAD_USAGE, cause):
            client.call_tool("take", {"v": value})
        assert not [data for data in sent if b"tools/call" in data]
        assert client.call_tool("take").text == "ran"


@pytest.mark.parametrize("version", [None, "2025-11-25"])
def test_a_lone_surrogate_is_refused_wherever_it_stands(make, version):
    answers = {
        "on_sample": lambda request: LONE,
        "on_elicit": lambda form: {"action": "accept", "content": {"a": LONE}},
        "roots": [f"file:///{LONE}"],
    }
    sent, client = traced(make, protocol_version=version, **answers)
    with client:
        calls = [
            (client.call_tool, LONE),
            (client.read_resource, f"file:///{LONE}"),
            (client.subscribe, f"file:///{LONE}"),
            (client.get_prompt, "p", {"a": LONE}),
            (client.complete, {"type": "ref/prompt", "name": "p"}, {"name": "a", "value": LONE}),
            (client.request, LONE),
            (client.request, "x", {"_meta": {"a": LONE}}),
            *[(client.call_tool, "ask", {"how": how}) for how in ("sample", "roots", "form")],
        ]
        for method, *arguments in calls:
            with fails(BAD_USAGE, "lone surrogate"):
                method(*arguments)
    assert not [data for data in sent if b"report" in data]


def test_a_lone_surrogate_in_the_url_or_a_header_is_refused():
    with own_server().start("http", port=0) as service:
        with_login = service.url.replace("//", f"//me:{LONE}@")
        cases = [(f"{service.url}?{LONE}", {}), (with_login, {})]
        cases += [(service.url, {"token": LONE}), (service.url, {"headers": {"X-A": LONE}})]
        for url, options in cases:
            with fails(BAD_USAGE, "lone surrogate"), Client(url, **options):
                pass


def test_a_header_mirrors_the_json_form_of_its_argument():
    server = MCPServer()
    schema = {"type": "object", "properties": {"v": {"type": "string", "x-mcp-header": "V"}}}
    server.tool(name="echo", input_schema=schema)(lambda v: v)
    cases = [(Colour.RED, "red"), (datetime.datetime(2026, 1, 2), "2026-01-02T00:00:00")]
    with server.start("http", port=0) as service, Client(service.url) as client:
        for value, text in cases:
            assert client.call_tool("echo", types.MappingProxyType({"v": value})).text == text
        with fails(BAD_USAGE, "lone surrogate"):
            client.call_tool("echo", {"v": LONE})


def test_other_values_are_sent_exactly():
    plain = strategies.none() | strategies.booleans() | strategies.integers() | strategies.text()
    values = strategies.recursive(
        plain | strategies.floats(allow_nan=False, allow_infinity=False),
        lambda inner: strategies.lists(inner) | strategies.dictionaries(strategies.text(), inner),
        max_leaves=6,
    )

    def as_sent(value):
        client.call_tool("take", {"v": value})
        return json.loads(sent[-1])["params"]["arguments"]["v"]

    @given(values)
    def check(value):
        assert repr(as_sent(value)) == repr(value)

    sent, client = traced(Client)
    with client:
        check()
        assert as_sent({1: "a", "2": "b", None: "c"}) == {"1": "a", "2": "b", "null": "c"}
        digits = "0.10000000000000000000001"
        assert as_sent({DAY: decimal.Decimal(digits), 2: (2**70,), None: Box(Colour.RED)}) == {
            "2026-01-02": digits,
            "2": [2**70],
            "null": {"value": "red"},
        }
