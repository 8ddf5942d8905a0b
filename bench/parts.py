"""The parts of minimcp, in process, for pytest-benchmark: `pytest bench/parts.py`."""

import json

import pytest

from bench.cases import case_named
from bench.servers import tools
from bench.servers.with_minimcp import BOOKING, build
from bench.servers.worker import request_bytes
from minimcp import compile_schema
from minimcp.schema.signature import Signature
from minimcp.wire.codec import encode, loads

MESSAGES = ["add", "rows:1000", "text:1000000", "non-ascii"]


@pytest.mark.parametrize("case", MESSAGES)
def test_decode(benchmark, case):
    data = request_bytes(case_named(case), 1)
    assert benchmark(loads, data) == json.loads(data)


@pytest.mark.parametrize("case", MESSAGES)
def test_encode(benchmark, case):
    message = json.loads(request_bytes(case_named(case), 1))
    assert json.loads(benchmark(encode, message)) == message


@pytest.mark.parametrize("case", ["add", "async", "resource", "prompt", "rpc-error", "list:200"])
def test_dispatch(benchmark, case):
    case = case_named(case)
    server = build(case.toolset)
    case.check(1, json.loads(benchmark(server.handle, request_bytes(case, 1))))
    server.close()


@pytest.mark.parametrize("case", ["add", "rows:1000"])
def test_convert_arguments(benchmark, case):
    function = tools.add if case == "add" else tools.make_total()
    arguments = case_named(case).params(1)["arguments"]
    assert benchmark(Signature(function).bind, arguments) == arguments


@pytest.mark.parametrize("case", ["add", "rows"])
def test_generate_schema(benchmark, case):
    function = tools.add if case == "add" else tools.make_total()
    schema = benchmark(Signature, function).input_schema
    assert schema["required"] == (["a", "b"] if case == "add" else ["rows"])


@pytest.mark.parametrize("case", ["schema", "rows:1000"])
def test_validate(benchmark, case):
    typed = Signature(tools.make_total()).input_schema
    check = compile_schema(BOOKING if case == "schema" else typed)
    assert benchmark(check, case_named(case).params(1)["arguments"]) == []
    assert check({}) != []


def test_compile_schema(benchmark):
    assert benchmark(compile_schema, BOOKING)({}) != []
