"""The transcripts of spec/, played against minimcp, against wrong servers and against the SDK."""

import re
import subprocess
import sys

import pytest
from copies import on_the_mini_file
from support import ROOT, peer_python
from wirecheck import check_message

from spec import run
from spec.launch import listening

FIXTURE = ROOT / "spec" / "fixture_server.py"
SDK_FIXTURE = ROOT / "tests" / "peers" / "sdk_fixture_server.py"
MINI_FIXTURE = ROOT / "tests" / "helpers" / "mini_fixture_server.py"
TRANSCRIPTS = {transcript.name: transcript for transcript in run.load()}


def cases(*transports):
    return [
        (name, transport)
        for transport in transports
        for name, transcript in TRANSCRIPTS.items()
        if transcript.revisions_on(transport)
    ]


def urls_of(python, script):
    with listening(python, script, "http", "PORT") as plain:
        with listening(python, script, "sse", "PORT") as old:
            with listening(python, script, "auth", "PORT") as protected:
                yield {
                    "http": f"{plain.url}/mcp",
                    "sse": f"{old.url}/sse",
                    "auth": f"{protected.url}/mcp",
                }


@pytest.fixture(scope="module")
def targets():
    for urls in urls_of(sys.executable, FIXTURE):
        yield {**urls, "stdio": [sys.executable, FIXTURE]}


@pytest.mark.parametrize(("name", "transport"), cases(*run.WIRES))
def test_transcript(name, transport, targets):
    """Each message that the server sends is checked against its revision's schema too."""
    revisions = TRANSCRIPTS[name].revisions_on(transport)
    # On stdio each run starts a process, so what HTTP plays in all revisions gets the newest two.
    if transport == "stdio" and "http" in TRANSCRIPTS[name].transports:
        revisions = revisions[-2:]
    for revision in revisions:
        run.play(TRANSCRIPTS[name], revision, transport, targets[transport], watch=check_message)


def applies_to_mini(name):
    """All do but those about questions, progress, logs and subscriptions, which need MCPServer."""
    steps = " ".join(text for _, _, text in TRANSCRIPTS[name].steps)
    notices = "progress|message|subscriptions|resources"
    return not re.search(rf'"ask_|"logging"|"notifications/({notices})', steps)


@pytest.mark.parametrize("name", [name for name, _ in cases("stdio") if applies_to_mini(name)])
def test_transcript_on_the_mini_file(name):
    command = on_the_mini_file(MINI_FIXTURE)
    for revision in TRANSCRIPTS[name].revisions_on("stdio"):
        run.play(TRANSCRIPTS[name], revision, "stdio", command, watch=check_message)


def test_each_transcript_has_a_name_a_section_and_a_check():
    assert len(TRANSCRIPTS) == len(run.load())
    for transcript in TRANSCRIPTS.values():
        assert re.fullmatch(r"(basic|client|server)/[\w/-]+(#[\w-]+)?", transcript.section)
        assert any(transcript.revisions_on(transport) for transport in run.WIRES)
        assert {verb for _, verb, _ in transcript.steps} & {"<", "<~", "refused", "document"}


def readme_rows():
    text = (ROOT / "spec" / "README.md").read_text("utf-8").partition("## Requirements")[2]
    rows = [line.strip("| ").split(" | ") for line in text.splitlines() if line.startswith("| ")]
    return [row for row in rows if row[0] != "Section"]


def test_the_table_of_requirements_names_what_exists():
    named = set()
    for _, requirement, cover in readme_rows():
        links = re.findall(r"`([^`]+)`", cover)
        transcripts = re.findall(r"\*\*([^*]+)\*\*", cover)
        tests = [link.split("::") for link in links if link.startswith("test_")]
        assert transcripts or tests or re.match(r"(Author's duty|Does not apply): ", cover), cover
        named.update(transcripts)
        for file, function in tests:
            source = next((ROOT / "tests").rglob(file)).read_text("utf-8")
            assert f"def {function}(" in source, requirement
    assert named == set(TRANSCRIPTS)


# A relay in front of the fixture server, which spoils its output.
SPOILER = """
import subprocess, sys
old, new = (word.replace("|", "\\n").encode() for word in sys.argv[2:])
for line in subprocess.Popen([sys.executable, sys.argv[1]], stdout=subprocess.PIPE).stdout:
    sys.stdout.buffer.write(line.replace(old, new))
    sys.stdout.flush()
"""


@pytest.mark.parametrize(
    ("name", "old", "new", "complaint"),
    [
        ("ids-come-back", '"id":"7"', '"id":7', "expected"),
        ("ids-come-back", '"jsonrpc":"2.0",', "", "not JSON-RPC"),
        ("resource-not-found", "-32602", "-32002", "expected"),
        ("cache-hints", '"ttlMs":0', '"ttlMs":-1', "expected"),
        ("tool-failure", '"isError":true', '"isError":1', "expected"),
        ("discover", "|", "|Ready.|", "Ready"),
        ("discover", "|", '|{"jsonrpc":"2.0","method":"x"}|', "nothing more"),
        ("progress", '"method"', '"id":5,"method"', "sends no requests"),
    ],
)
def test_a_wrong_server_fails(name, old, new, complaint):
    command = [sys.executable, "-c", SPOILER, FIXTURE, old, new]
    with pytest.raises(run.Mismatch, match=complaint):
        run.play(TRANSCRIPTS[name], run.MODERN, "stdio", command)


def test_the_command_line(targets):
    def outcome(*arguments):
        command = [sys.executable, "spec/run.py", *arguments]
        done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
        return done.returncode, done.stdout.splitlines()[-1]

    good = ["--url", targets["http"], "--", *targets["stdio"]]
    assert outcome("--only", "^discover$", *good) == (0, "2 of 2 passed")
    silent = ["--timeout", "0.1", "--", sys.executable, "-c", "input()"]
    assert outcome("--only", "^discover$", *silent) == (1, "0 of 1 passed")
    unprotected = ["--auth-url", targets["http"], "--revision", run.MODERN]
    assert outcome("--only", "^bad-token$", *unprotected) == (1, "0 of 1 passed")


@pytest.mark.peers
def test_the_official_sdk_follows_the_other_transcripts():
    failures = {}
    for urls in urls_of(peer_python("sdk2"), SDK_FIXTURE):
        for name, transport in cases("http", "auth") + [("old-sse", "sse")]:
            revisions = TRANSCRIPTS[name].revisions_on(transport)
            for revision in [r for r in revisions if r >= "2025-11-25" or transport == "sse"]:
                try:
                    run.play(TRANSCRIPTS[name], revision, transport, urls[transport])
                except run.Mismatch as error:
                    failures[name] = str(error)
    text = (ROOT / "spec" / "README.md").read_text("utf-8")
    table = text.partition("| What the SDK does |")[2].partition("## Requirements")[0]
    listed = ", ".join(re.findall(r"^\| (.+?) \|", table, re.M)).split(", ")
    assert failures.keys() == set(listed), failures
