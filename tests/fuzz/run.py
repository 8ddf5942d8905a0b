"""Fuzzes one parser with atheris: `python tests/fuzz/run.py TARGET SECONDS` (docs/limits.md).

An input that breaks the target is written to results/fuzz/. Add it to FINDINGS in
tests/wire/test_properties_parsers.py.
"""

import json
import sys
import tempfile
from pathlib import Path

import atheris

ROOT = Path(__file__).resolve().parents[2]
sys.path[:0] = str(ROOT), str(ROOT / "tests"), str(ROOT / "tests" / "helpers")

with atheris.instrument_imports(include=["minimcp", "h11"]):
    from fuzz import targets

META = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {},
}
REQUESTS = [
    ("tools/list", {"cursor": "2"}),
    ("tools/call", {"name": "add", "arguments": {"a": 1, "b": "2.5", "c": ["x"]}}),
    ("tools/call", {"name": "echo", "requestState": "a.b", "inputResponses": {"a": {}}}),
    ("prompts/get", {"name": "echo", "arguments": {"topic": "x"}}),
    ("resources/read", {"uri": "notes://a%20b"}),
    ("resources/subscribe", {"uri": "notes://a"}),
    ("subscriptions/listen", {"notifications": {"resourceSubscriptions": ["a"]}}),
    ("logging/setLevel", {"level": "info"}),
    ("notifications/cancelled", {"requestId": 1}),
    (
        "completion/complete",
        {"ref": {"type": "ref/prompt", "name": "echo"}, "argument": {"name": "a", "value": "b"}},
    ),
]


def request(method, params):
    return json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).encode()


HELLO = request("initialize", {"protocolVersion": "2025-03-26"}) + b"\n"
POST = b"POST /mcp?a HTTP/1.1\r\nHost: a\r\n"
SEEDS = {
    "http": [
        b"\x07" + POST + b"Expect: 100-continue\r\nContent-Length: 2\r\n\r\n{}" + POST + b"\r\n",
        b"\xff" + POST + b"Transfer-Encoding: chunked\r\n\r\n2;a=b\r\n{}\r\n0\r\nA: b\r\n\r\n",
        b"\x00\r\nGET / HTTP/1.0\r\nConnection: close\r\nA: 1\r\nA: 2\r\n\r\n",
    ],
    "sse": [b"\x03\xef\xbb\xbfid: 1\r\nevent: a\rretry: 5\ndata: x\ndata\n\n: note\n\n"],
    "jsonrpc": [
        *(b"\x20" + HELLO + request(*item) for item in REQUESTS),
        *(b"\xff" + request(method, {**params, "_meta": META}) for method, params in REQUESTS),
        b"\x40" + HELLO + b"[%b,%b]" % (request("ping", {}), request(*REQUESTS[0])),
        b"\x40" + request("ping", {"a": "x" * 400}),
    ],
    "uri_template": [b"a://{b}/{+c}.{d}{?e,f}\na://1/2/3.4?e=5&g", b"{a}-{b}\nx%20-y"],
}


def main(name, seconds):
    findings = ROOT / "results" / "fuzz"
    findings.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as corpus:
        for number, seed in enumerate(SEEDS[name]):
            Path(corpus, str(number)).write_bytes(seed)
        options = [
            f"-max_total_time={seconds}",
            f"-artifact_prefix={findings}/{name}-",
            *"-max_len=1024 -timeout=10 -rss_limit_mb=1024 -verbosity=0".split(),
            "-print_final_stats=1",
        ]
        atheris.Setup([sys.argv[0], *options, corpus], getattr(targets, name))
        atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
