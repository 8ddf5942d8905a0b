"""The checks of tests/fuzz/targets.py on generated input, and what the fuzzer has found."""

import json

import pytest
from fuzz import targets
from hypothesis import given
from hypothesis import strategies as st

from minimcp.base.optional import optional_module
from minimcp.wire import codec
from minimcp.wire.templates import UriTemplate

FINDINGS = [
    (targets.uri_template, b"a8\x89}qb}\nx0-y"),
]
piece_size = st.sampled_from([b"\x00", b"\x01", b"\x06", b"\xff"])


def joined(*fragments, most=12):
    return st.lists(st.sampled_from(fragments), max_size=most).map(b"".join)


@pytest.mark.parametrize("target, data", FINDINGS)
def test_findings(target, data):
    target(data)


SMUGGLED = b"GET /smuggled HTTP/1.1\r\nHost: a\r\n\r\n"
FRAMINGS = [
    b"\r\n",
    b"Content-Length: %d\r\n\r\n%b" % (len(SMUGGLED), SMUGGLED),
    b"Transfer-Encoding: chunked\r\n\r\n%x;a=b\r\n%b\r\n0\r\nA: b\r\n\r\n"
    % (len(SMUGGLED), SMUGGLED),
]
TRICKS = [
    *(bytes([byte]) for byte in b"\r\n\t \0\x0b\x0c\x85\xa0,;:+-_0x"),
    b"\r\n",
    b"\r\n ",
    b"\r\nContent-Length: 0",
    b"\r\nTransfer-Encoding: chunked",
    b"\r\nHost: b",
    b"",
]
requests = st.lists(st.sampled_from(FRAMINGS), min_size=1, max_size=3)


def stream_of(framings):
    return b"".join(b"POST /mcp HTTP/1.1\r\nHost: a\r\n" + framing for framing in framings)


@given(piece_size, requests)
def test_sound_requests_are_all_found(size, framings):
    assert len(targets.http(size + stream_of(framings))) == len(framings)


@pytest.mark.parametrize("framing", FRAMINGS, ids=["empty", "sized", "chunked"])
def test_with_any_one_edit_http_agrees_with_h11_or_refuses(framing):
    data = stream_of([framing, FRAMINGS[0]])
    for at in range(len(stream_of([framing]))):
        for trick in TRICKS:
            targets.http(b"\xff" + data[:at] + trick + data[at + (at % 2 or not trick) :])


@given(piece_size, requests, st.lists(st.tuples(st.integers(0, 400), st.sampled_from(TRICKS))))
def test_with_several_edits_http_agrees_with_h11_or_refuses(size, framings, edits):
    data = stream_of(framings)
    for at, trick in edits:
        data = data[: at % len(data)] + trick + data[at % len(data) :]
    targets.http(size + data)


SSE_WORDS = [b"data", b"data: x", b"id: 1", b"event:a", b":", b" ", b"\0", b"\xff", targets.BOM]


@given(piece_size, joined(*SSE_WORDS, b"\n", b"\r", b"\r\n", b"\n\n", b"\r\n\r\n", most=20))
def test_events_are_the_standard_s_however_the_stream_is_cut(size, stream):
    targets.sse(size + stream + b"\n\n")


JSON_WORDS = [b"{", b"}", b"[", b"]", b",", b"\n", b"\r", b"\xff", b"NaN", b" " * 401, targets.BOM]
MEMBERS = [b'{"jsonrpc":"2.0"', b',"id":1', b',"id":null', b',"method":"ping"', b',"result":{}']
PING = b'{"jsonrpc":"2.0","id":"a","method":"ping"}'


@given(piece_size, joined(*JSON_WORDS, *MEMBERS, PING, PING + b"\n") | st.binary())
def test_any_bytes_get_the_replies_that_they_are_owed(size, stream):
    targets.jsonrpc(size + stream)


TEMPLATES = ["a://{x}", "a://{x}/{+y}.{z}", "a://{x}-{y}/z{?q,r}", "{+x}/{y}/", "a://{?q}"]


@given(st.sampled_from(TEMPLATES), joined(*b"a:// x / . - /z ? q= & %2F \xc3\xa9".split(), most=8))
def test_what_a_template_matches_expands_back(template, rest):
    for uri in (rest, b"a://" + rest):
        targets.uri_template(template.encode() + b"\n" + uri)


@pytest.mark.parametrize("text", ["a://}x}", "a://{x{", "a://{?x", "a://x{?", "a://{x}/{x}"])
def test_a_broken_template_is_refused(text):
    with pytest.raises(ValueError):
        UriTemplate(text)


optional_module("orjson")  # Once it is loaded, long messages go to it.
digits = st.integers(0, 10**22)
numbers = st.tuples(st.sampled_from(["%d", "-%d", "0.%d", "-1.%de-308", "%dE290"]), digits)
ESCAPES = rb"a \n \/ \u0000 \ud800 \udc00 \ud83d\ude00 \x \u12".split()
EDGES = [2**63 - 1, 2**63, 2**64 - 1, 2**64, -(2**63), -(2**63) - 1, "-0", "1e999", "NaN", "01"]
scalars = st.one_of(
    numbers.map(lambda pair: (pair[0] % pair[1]).encode()),
    st.sampled_from(EDGES).map(lambda edge: str(edge).encode()),
    joined(*ESCAPES, b"\t", b"\x7f", b"\xc3\xa9", b"\xed\xa0\x80", most=3).map(b'"%b"'.__mod__),
)
documents = st.tuples(
    st.sampled_from([b"%b", b"[%b]", b'{"a":1,"a":%b}', targets.BOM + b"%b", b"[%b,]"]), scalars
).map(lambda pair: pair[0] % pair[1])


def outcome(parse, data):
    try:
        return repr(parse(data))  # which tells 1 from 1.0, and 0.0 from -0.0
    except ValueError:
        return "refused"


@given(st.lists(documents, min_size=5, max_size=5))
def test_both_codecs_read_what_the_json_module_reads(some):
    for document in some:
        padded = document + b" " * codec.BULKY
        wanted = outcome(targets.strict_json, document)
        assert (outcome(codec.loads, document), outcome(codec.loads, padded)) == (wanted, wanted)


@given(st.text(st.characters(exclude_categories=())) | st.text(st.characters(max_codepoint=127)))
def test_both_codecs_write_what_the_json_module_writes(text):
    for value in (text, text + "x" * codec.BULKY):
        wanted = json.dumps([value], ensure_ascii=False).encode("utf-8", "replace")
        assert codec.encode([value]) == codec.encode([codec.quoted(value)]) == wanted
