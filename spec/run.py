"""Plays the transcripts of spec/transcripts against any MCP server. See spec/README.md.

python spec/run.py -- python spec/fixture_server.py
python spec/run.py --url http://127.0.0.1:8000/mcp
"""

import argparse
import dataclasses
import http.client
import json
import re
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parent.parent))

from spec.wires import MODERN, Http, Mismatch, OldSse, ProtectedHttp, Stdio  # noqa: E402

REVISIONS = ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25", MODERN]
WIRES = {"stdio": Stdio, "http": Http, "sse": OldSse, "auth": ProtectedHttp}
META = "io.modelcontextprotocol/"
CLIENT = {"name": "transcripts", "version": "1"}
QUIET_SECONDS = 0.1
KINDS = {
    "<any>": lambda value: True,
    "<string>": lambda value: type(value) is str,
    "<count>": lambda value: type(value) is int and value >= 0,
    "<integer>": lambda value: type(value) is int,
    "<empty>": lambda value: value in ({}, []),
}


@dataclasses.dataclass
class Transcript:
    name: str
    section: str = ""
    revisions: str = ""
    transports: str = "stdio http"
    capabilities: str = "{}"
    handshake: str = "automatic"
    steps: list = dataclasses.field(default_factory=list)  # (place, verb, text)

    def revisions_on(self, transport):
        first, _, last = self.revisions.partition("..")
        named = REVISIONS[REVISIONS.index(first) : REVISIONS.index(last or first) + 1]
        if transport == "sse":  # It carries whatever stdio does, in the one revision that has it.
            wanted = {"stdio", "http"} <= set(self.transports.split()) or self.transports == "sse"
            return [name for name in named if wanted and name == REVISIONS[0]]
        wanted = transport in self.transports.split()
        return [name for name in named if wanted and (transport == "stdio" or name > REVISIONS[0])]


def load(folder=Path(__file__).parent / "transcripts"):
    transcripts = []
    for path in sorted(folder.glob("*.txt")):
        for number, line in enumerate(path.read_text("utf-8").splitlines(), 1):
            verb, _, text = line.partition(" ")
            if verb == "==":
                transcripts.append(Transcript(text))
            elif verb.endswith(":") and hasattr(Transcript(""), verb[:-1]):
                setattr(transcripts[-1], verb[:-1], text)
            elif verb in Player.VERBS:
                transcripts[-1].steps.append((f"{path.name}:{number}", verb, text))
            elif line.startswith(" "):
                place, verb, start = transcripts[-1].steps.pop()
                transcripts[-1].steps.append((place, verb, start + text))
            elif line and verb != "#":
                raise ValueError(f"{path.name}:{number}: cannot read {line!r}")
    return transcripts


def matches(pattern, value, names):
    """Whether a value fits a pattern. Binds each new "$name" in `names`."""
    if isinstance(pattern, dict):
        return isinstance(value, dict) and all(
            _member_matches(key, part, value, names) for key, part in pattern.items()
        )
    if isinstance(pattern, list):
        if not isinstance(value, list):
            return False
        if pattern[:1] == ["..."]:
            return all(any(matches(part, item, names) for item in value) for part in pattern[1:])
        return len(pattern) == len(value) and all(
            matches(part, item, names) for part, item in zip(pattern, value)
        )
    if isinstance(pattern, str):
        if pattern in KINDS:
            return KINDS[pattern](value)
        if pattern.startswith("~"):
            return isinstance(value, str) and re.search(pattern[1:], value) is not None
        if pattern.startswith("$"):
            return names.setdefault(pattern, value) == value
    return pattern == value and isinstance(pattern, bool) == isinstance(value, bool)


def _member_matches(key, pattern, holder, names):
    if key.startswith("$") and key not in names and len(holder) == 1:
        (names[key],) = holder
    key = names.get(key, key)
    if pattern == "<absent>":
        return key not in holder
    return key in holder and matches(pattern, holder[key], names)


class Player:
    """Plays one transcript in one revision. `watch(message, revision, method)` sees each reply."""

    def __init__(self, transcript, revision, wire, watch=None):
        self.transcript, self.revision, self.wire, self.watch = transcript, revision, wire, watch
        self.capabilities = json.loads(transcript.capabilities)
        self.names = {"$revision": revision}
        self.methods = {}  # of the requests sent, by id
        self.early = []  # messages that came before the `<~` step that expects them

    def play(self):
        steps = self.transcript.steps
        if self.revision != MODERN and self.transcript.handshake == "automatic":
            params = {"protocolVersion": "$revision", "capabilities": self.capabilities}
            opening = {"id": 0, "method": "initialize", "params": {**params, "clientInfo": CLIENT}}
            steps = [
                ("handshake", ">", json.dumps(opening)),
                ("handshake", "<", '{"id": 0, "result": {"protocolVersion": "$revision"}}'),
                ("handshake", ">", '{"method": "notifications/initialized"}'),
                *steps,
            ]
        for place, verb, text in steps:
            try:
                self.VERBS[verb](self, text.replace('"@', f'"{META}'))
            except (Mismatch, OSError, http.client.HTTPException) as error:
                raise Mismatch(f"{place}: {error}") from None

    def fill(self, text):
        """Put in the value of each "$name". With "$name+", the value has one more character."""

        def value(match):
            return json.dumps(self.names[match[1]] + "A" if match[2] else self.names[match[1]])

        return re.sub(r'"(\$\w+)(\+?)"', value, text)

    def complete(self, message):
        if isinstance(message, list):
            return [self.complete(item) for item in message]
        message = {"jsonrpc": "2.0", **message}
        if "method" in message and "id" in message:
            self.methods[message["id"]] = message["method"]
            if self.revision == MODERN:
                params = message.setdefault("params", {})
                meta = {
                    f"{META}protocolVersion": MODERN,
                    f"{META}clientCapabilities": self.capabilities,
                    f"{META}clientInfo": CLIENT,
                    **params.get("_meta", {}),
                }
                params["_meta"] = {key: item for key, item in meta.items() if item is not None}
        return message

    def send(self, text):
        message = self.complete(json.loads(self.fill(text)))
        self.wire.send(json.dumps(message, ensure_ascii=False).encode(), message)

    def send_raw(self, text):
        try:
            message = json.loads(self.fill(text))
        except ValueError:
            message = None
        self.wire.send(self.fill(text).encode(), message)

    def receive(self, timeout):
        message = self.wire.receive(timeout)
        for item in message if isinstance(message, list) else [] if message is None else [message]:
            if not isinstance(item, dict) or item.get("jsonrpc") != "2.0":
                raise Mismatch(f"not JSON-RPC 2.0: {item}")
            if sum(key in item for key in ("method", "result", "error")) != 1:
                raise Mismatch(f"not one of a call, a result and an error: {item}")
            if self.revision == MODERN and "method" in item and "id" in item:
                raise Mismatch(f"a modern server sends no requests: {item}")
            if self.watch:
                self.watch(item, self.revision, self.methods.get(item.get("id")))
        return message

    def fits(self, text, value):
        names = dict(self.names)
        if found := matches(json.loads(text), value, names):
            self.names = names
        return found

    def expect(self, text):
        message = self.early.pop(0) if self.early else self.receive(self.wire.timeout)
        if message is None or not self.fits(text, message):
            raise Mismatch(f"expected {text}, got {json.dumps(message) if message else 'nothing'}")

    def expect_among(self, text):
        while not (found := [message for message in self.early if self.fits(text, message)]):
            if (message := self.receive(self.wire.timeout)) is None:
                raise Mismatch(f"expected {text}, got only {json.dumps(self.early)}")
            self.early.append(message)
        self.early.remove(found[0])

    def expect_document(self, text):
        if not self.fits(text, document := self.wire.receive(self.wire.timeout)):
            raise Mismatch(f"expected {text}, got {json.dumps(document)}")

    def quiet(self, text="", seconds=QUIET_SECONDS):
        if (message := self.early or self.receive(seconds)) is not None:
            raise Mismatch(f"expected nothing more, got {json.dumps(message)}")

    def status(self, text):
        if isinstance(self.wire, Http) and not isinstance(self.wire, OldSse):
            wanted, _, headers = text.partition(" ")
            status, received = self.wire.head
            if not (re.fullmatch(wanted, str(status)) and self.fits(headers or "{}", received)):
                raise Mismatch(f"expected status {text}, got {status} {received}")

    def refused(self, text):
        """A status whose body, if it has one, is of no account."""
        self.status(text)
        self.wire.readers[-1].join(self.wire.timeout)
        if "result" in (message := self.receive(0) or {}):
            raise Mismatch(f"a refusal holds a result: {message}")

    def headers(self, text):
        self.wire.overrides = json.loads(self.fill(text))

    VERBS = {
        ">": send,
        ">!": send_raw,
        "<": expect,
        "<~": expect_among,
        "document": expect_document,
        "quiet": quiet,
        "status": status,
        "refused": refused,
        "headers": headers,
        "http": lambda self, text: self.wire.request(*text.split()),
        "hang-up": lambda self, text: self.wire.hang_up(),
    }


def play(transcript, revision, transport, target, timeout=10, watch=None):
    """Raise Mismatch unless the server at `target`, a command or a URL, follows the transcript."""
    wire = WIRES[transport](target, revision, timeout)
    player = Player(transcript, revision, wire, watch)
    try:
        player.play()
    finally:
        wire.close()
    player.quiet(seconds=0)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("stdio", nargs="*", metavar="COMMAND", help="a stdio server, after --")
    parser.add_argument("--url", dest="http", help="a Streamable HTTP endpoint")
    parser.add_argument("--sse-url", dest="sse", help="the event stream of 2024-11-05")
    parser.add_argument("--auth-url", dest="auth", help="an endpoint that needs a token")
    parser.add_argument("--only", default="", help="a regular expression for transcript names")
    parser.add_argument("--revision", action="append", choices=REVISIONS, help="default: all")
    parser.add_argument("--timeout", type=float, default=10, help="seconds for each step")
    options = parser.parse_args(arguments)
    runs = [
        (transcript, revision, transport, target)
        for transport in WIRES
        if (target := getattr(options, transport))
        for transcript in load()
        for revision in transcript.revisions_on(transport)
        if re.search(options.only, transcript.name) and revision in (options.revision or REVISIONS)
    ]
    if not runs:
        parser.error("nothing to run: give a command or a URL, and a selection that exists")
    failures = 0
    for transcript, revision, transport, target in runs:
        try:
            play(transcript, revision, transport, target, options.timeout)
        except (Mismatch, OSError) as error:
            failures += 1
            print(f"FAILED {transcript.name} ({revision} {transcript.section}, {transport})")
            print(f"  {error}", flush=True)
    print(f"{len(runs) - failures} of {len(runs)} passed")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
