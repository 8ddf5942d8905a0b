"""The core alone passes on no result that breaks the schema below its top level."""

import pytest
from bare_core import checked_reply, failed
from wirecheck import NEWEST

eras = pytest.mark.parametrize("revision", ["2024-11-05", NEWEST])


@eras
@pytest.mark.parametrize(
    ("method", "result"),
    [
        ("tools/call", {"content": ["text"]}),
        ("tools/call", {"content": [{"type": "text", "text": 5}]}),
        ("tools/call", {"content": [], "isError": "yes"}),
        ("tools/call", {"content": [], "_meta": "text"}),
        ("prompts/get", {"messages": ["text"]}),
        ("resources/read", {"contents": [{"text": "no URI"}]}),
    ],
)
def test_a_result_with_a_bad_member_is_a_failure(method, result, revision):
    assert failed(checked_reply(lambda *_: result, method, revision))
