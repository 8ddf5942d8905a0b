"""The core alone writes one valid reply, whatever its handlers return or raise."""

import json

import pytest
from bare_core import LISTS, checked_reply, failed, raising
from hypothesis import given, settings
from hypothesis import strategies as st
from wirecheck import NEWEST, REVISIONS

from minimcp import MCPError, ToolError

CIRCLE = []
CIRCLE.append(CIRCLE)
UNWRITABLE = [object(), CIRCLE, {(1, 2): 3}]
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.binary(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=5,
)
methods = pytest.mark.parametrize("method", LISTS)
eras = pytest.mark.parametrize("revision", ["2024-11-05", NEWEST])


@methods
@pytest.mark.parametrize("revision", REVISIONS)
def test_a_bare_result_is_completed(method, revision):
    result = {LISTS[method]: []}
    reply = checked_reply(lambda *_: result, method, revision)
    assert not failed(reply) and reply["result"][LISTS[method]] == []
    assert result == {LISTS[method]: []}  # The handler may give the same dict to the next caller.


@methods
@eras
def test_a_result_of_the_wrong_shape_or_with_no_json_form_is_a_failure(method, revision):
    name = LISTS[method]
    results = [None, "text", b"{}", 1, [], {}, {name: None}, {name: "text"}, {name: {}}]
    results += [{name: [item]} for item in UNWRITABLE]
    for result in results:
        assert failed(checked_reply(lambda *_, result=result: result, method, revision))


@methods
@eras
def test_what_is_raised_becomes_a_failure_that_tells_no_secret(method, revision):
    errors = [KeyError("secret"), StopIteration("secret"), RecursionError(), MemoryError()]
    errors += [MCPError(1, "secret", data) for data in UNWRITABLE]
    errors += [MCPError("secret", "text"), MCPError(None, "secret"), ToolError("\ud800\n")]
    for error in errors:
        reply = checked_reply(raising(error), method, revision)
        assert failed(reply) and "secret" not in json.dumps(reply)


@settings(max_examples=40)
@given(st.sampled_from(list(LISTS)), st.sampled_from(REVISIONS), st.integers(), VALUES, VALUES)
def test_any_value_may_be_returned_or_put_in_an_error(method, revision, code, value, data):
    assert failed(checked_reply(lambda *_: value, method, revision))
    assert failed(checked_reply(raising(ToolError(value)), method, revision))
    assert "error" in checked_reply(raising(MCPError(code, value, data)), method, revision)


@eras
def test_an_error_that_cannot_be_written_is_still_answered(revision):
    class Bare(MCPError):
        def __init__(self):
            pass

    for error in (Bare(), MCPError(float("inf"), "text")):
        assert failed(checked_reply(raising(error), "tools/call", revision))
