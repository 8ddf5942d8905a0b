"""The suite's own judgement: its checks can fail, and its report computes what it says."""

import json
import shutil
import subprocess
import sys

import pytest
from support import ROOT, peer_python

from bench import plan
from bench.__main__ import main
from bench.cases import CASES, WrongReply, case_named
from bench.probes import RoundTrip
from bench.report import Report, growth, replace_blocks, times
from bench.rounds import summary
from bench.subjects import SUBJECTS

NAMES = [*CASES, "text:100", "rows:10", "list:3", "among:3"]


def report_of(rows):
    about = dict(date="", processor="", cores=1, system="", load=0, pinning=True)
    cells = {
        name: {
            era: {subject: summary([([p50], p50)]) for subject, p50 in subjects.items()}
            for era, subjects in eras.items()
        }
        for name, eras in rows.items()
    }
    return Report({"rows": cells, "machine": about, "versions": {}, "seconds": 1})


def cells_of(markdown):
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in markdown.splitlines()]


@pytest.mark.parametrize("name", NAMES)
def test_every_case_refuses_a_wrong_reply(name):
    text = {"type": "text", "text": "wrong"}
    result = {"content": [text], "contents": [text], "messages": [{"content": text}], "tools": []}
    case = case_named(name)
    for reply in (
        {"result": result},
        {"result": {**result, "isError": True}},
        {"error": {"code": -32603}},
    ):
        with pytest.raises(WrongReply):
            case.check(1, reply, case.progress)


def test_a_stale_repeated_or_missing_reply_is_refused():
    class Parsed:
        messages = list

    def reply(number, text):
        return [{"id": number, "result": {"content": [{"text": text}]}}]

    probe = RoundTrip.__new__(RoundTrip)
    probe.subject, probe.case = "minimcp", case_named("add")
    probe.check(Parsed, [1, 2], [reply(2, "4"), reply(1, "3")])
    for rest in ([reply(2, "3")], [reply(1, "3")], []):
        with pytest.raises(WrongReply):
            probe.check(Parsed, [1, 2], [reply(1, "3"), *rest])


def test_lost_progress_is_refused():
    reply = {"result": {"content": [{"text": "1"}]}}
    CASES["progress"].check(1, reply, 100)
    with pytest.raises(WrongReply):
        CASES["progress"].check(1, reply, 99)


def test_a_target_is_judged_in_one_era_against_the_faster_set_up():
    modern = {"minimcp": 1, "sdk": 9.99, "sdk-def": 30}
    legacy = {"minimcp": 2, "sdk": 30, "sdk-def": 20, "zeromcp": 9, "zeromcp-async": 7}
    lines = cells_of(report_of({"async": {"modern": modern, "legacy": legacy}}).targets())
    assert [(line[1], line[4], line[6], line[8]) for line in lines[2:5]] == [
        ("modern", "SDK", "9.9×", "**missed**"),
        ("legacy", "zeromcp", "3.5×", "**missed**"),
        ("legacy", "SDK", "10.0×", "met"),
    ]


def test_the_headline_has_the_lower_era_and_a_faster_peer_is_named():
    eras = {"modern": {"minimcp": 1, "sdk": 30}, "legacy": {"minimcp": 2, "sdk": 40, "zeromcp": 1}}
    report = report_of({"call": eras})
    assert cells_of(report.headline())[2][1:] == ["20.0×", "", "0.50×", ""]
    assert [line[3] for line in cells_of(report.behind())[2:]] == ["zeromcp"]


def test_statistics():
    figures = summary([([1] * 98 + [50, 60], 3), ([2] * 100, 5), ([3] * 100, 4)])
    assert [figures[key] for key in ("p50", "p99", "spread", "cpu")] == [2, 3, 1, 4]
    assert summary([([1] * 99, 0)])["p99"] is None
    assert (growth([(10, 1), (100, 100)]), times(24.99)) == ("2.00", "24.9×")


def test_the_page_has_a_place_for_every_table_and_keeps_its_prose():
    blocks = report_of({}).blocks()
    page = (ROOT / "docs" / "benchmarks.md").read_text(encoding="utf-8")
    filled = replace_blocks(page, dict.fromkeys(blocks, r"\1 a table"))
    assert filled.count(r"\1 a table") == len(blocks)
    emptied = dict.fromkeys(blocks, "")
    assert replace_blocks(filled, emptied) == replace_blocks(page, emptied)
    assert [line for line in page.splitlines() if line.startswith("#")] == [
        line for line in filled.splitlines() if line.startswith("#")
    ]


def test_the_short_run_reaches_every_subject_and_row():
    rows = [plan.shortened(row) for row in plan.ROWS.values()]
    assert all(row.subjects and row.eras for row in rows)
    assert {s for row in rows for s in row.subjects} == {
        s for row in plan.ROWS.values() for s in row.subjects
    }


@pytest.mark.peers
def test_a_part_is_measured_and_the_docs_are_left_alone(tmp_path):
    peer_python("plain")
    page = (ROOT / "docs" / "benchmarks.md").read_bytes()
    arguments = "--only call http-32 --subjects minimcp zeromcp --era legacy --rounds 2 --json"
    command = [sys.executable, "-m", "bench", *arguments.split(), tmp_path / "part.json"]
    output = subprocess.check_output(command, cwd=ROOT, encoding="utf-8")
    rows = json.loads((tmp_path / "part.json").read_text())["rows"]
    assert list(rows) == ["call", "http-32"] and "of 2 are met" in output
    assert [len(cell["rounds"]) for cell in rows["call"]["legacy"].values()] == [2, 2]
    assert (ROOT / "docs" / "benchmarks.md").read_bytes() == page


@pytest.mark.peers
def test_saved_results_become_the_page_the_plots_and_the_headline(tmp_path, monkeypatch):
    (tmp_path / "docs").mkdir()
    shutil.copy(ROOT / "docs" / "benchmarks.md", tmp_path / "docs")
    (tmp_path / "README.md").write_text("Before\n<!-- headline -->old<!-- /headline -->\nAfter\n")
    costs = {subject: 1e-5 if subject == "minimcp" else 7e-5 for subject in SUBJECTS}
    rows = {
        name: {era: {s: costs[s] for s in row.subjects} for era in row.eras}
        for name, row in plan.ROWS.items()
    }
    (tmp_path / "saved.json").write_text(json.dumps(report_of(rows).results))
    monkeypatch.setattr("bench.__main__.ROOT", tmp_path)
    main(["--report", str(tmp_path / "saved.json")])
    readme = (tmp_path / "README.md").read_text(encoding="utf-8")
    assert readme.startswith("Before\n") and readme.endswith("After\n") and "old" not in readme
    assert cells_of(readme)[5][:2] == ["The same after 100 ms of quiet", "7.0×"]
    assert "10 µs, 7.0×" in (tmp_path / "docs" / "benchmarks.md").read_text(encoding="utf-8")
    assert len(list(tmp_path.glob("docs/*.png"))) == 2
