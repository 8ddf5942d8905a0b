"""python -m bench: the whole suite, or a part of it. docs/benchmarks.md has the method."""

import argparse
import contextlib
import fnmatch
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from . import machine
from .plan import ROWS, SECTIONS, shortened
from .probes import Launch, Memory
from .report import Report, replace_blocks
from .rounds import measure
from .subjects import ROOT, SUBJECTS, Stage, installed, versions

RESULTS = ROOT / "results" / "benchmarks.json"


def parse_arguments(argv):
    parser = argparse.ArgumentParser("python -m bench", description=__doc__)
    add = parser.add_argument
    add("--only", nargs="+", metavar="NAME", help="rows, sections or patterns; see --list")
    add("--subjects", nargs="+", metavar="SUBJECT", choices=SUBJECTS, help=", ".join(SUBJECTS))
    add("--era", choices=("modern", "legacy"))
    add("--rounds", type=int, metavar="N", help="turns for each subject (7 for targets, else 5)")
    add("--json", type=Path, metavar="FILE", help="also save the results here")
    add("--list", action="store_true", help="name the sections and rows")
    add("--check", action="store_true", help="a few calls of each kind, for correctness only")
    add("--report", type=Path, metavar="FILE", help="write the docs from saved results")
    options = parser.parse_args(argv)
    if options.rounds is not None and options.rounds < 1:
        parser.error("--rounds must be at least 1")
    for pattern in options.only or ():
        if pattern not in ("parts", *SECTIONS) and not fnmatch.filter(ROWS, pattern):
            if not fnmatch.filter(ROWS, f"{pattern}/*"):
                parser.error(f"nothing is named {pattern!r}; see --list")
    return options


def is_wanted(row, section, patterns):
    """A pattern names a section, or rows, or else the rows that begin with it and a slash."""
    whole = [p if fnmatch.filter(ROWS, p) else f"{p}/*" for p in patterns]
    return section in patterns or any(fnmatch.fnmatch(row.name, p) for p in whole)


def chosen_rows(options, subjects):
    chosen = []
    for section, rows in SECTIONS.items():
        for row in rows:
            if options.only and not is_wanted(row, section, options.only):
                continue
            row = shortened(row) if options.check else row
            row = row._replace(
                subjects=tuple(s for s in row.subjects if s in subjects),
                eras=tuple(era for era in row.eras if options.era in (None, era)),
            )
            if row.subjects and row.eras and (machine.LINUX or row.probe is not Memory):
                chosen.append((section, row))
    return chosen


def run_rows(rows, options):
    results, began, previous = {}, time.monotonic(), None
    live = sys.stderr.isatty()
    with contextlib.closing(Stage()) as stage:
        for done, (section, row) in enumerate(rows):
            if section != previous and not options.check:
                stage.stop_all()  # Some servers wake up now and then, even when idle.
            if live or section != previous:
                line = f"[{done + 1}/{len(rows)}] {time.monotonic() - began:.0f} s  {row.name}"
                print(
                    f"\r\033[K{line}" if live else line, end="" if live else "\n", file=sys.stderr
                )
            previous = section
            rounds, seconds = (7, 0.04) if section in ("targets", "ladder") else (5, 0.02)
            rounds = options.rounds or (5 if row.probe is Launch else rounds)
            results[row.name] = measure(
                stage, row, *((1, 0) if options.check else (rounds, seconds))
            )
    print(end="\r\033[K" if live else "", file=sys.stderr)
    return results


def run_parts(check):
    """The medians of bench/parts.py, which pytest-benchmark times."""
    with tempfile.TemporaryDirectory() as folder:
        saved = Path(folder, "parts.json")
        command = [sys.executable, "-B", "-m", "pytest", "-q", "-p", "no:cacheprovider"]
        command += ["-p", "no:hypothesispytest", "bench/parts.py", f"--benchmark-storage={folder}"]
        timing = [f"--benchmark-json={saved}", "--benchmark-max-time=0.1"]
        command += ["--benchmark-disable"] if check else timing
        machine.pin(True)
        done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
        machine.pin(False)
        if done.returncode:
            raise SystemExit(done.stdout + done.stderr)
        timed = [] if check else json.loads(saved.read_text())["benchmarks"]
    return {part["name"].removeprefix("test_"): part["stats"]["median"] for part in timed}


def write_docs(results):
    from .plots import draw

    report = Report(results)
    draw(report, ROOT / "docs")
    pages = {"docs/benchmarks.md": report.blocks(), "README.md": {"headline": report.headline()}}
    for name, blocks in pages.items():
        try:
            text = replace_blocks((ROOT / name).read_text(encoding="utf-8"), blocks)
        except LookupError as error:
            raise SystemExit(f"{name}: {error}. Add them, then use --report.") from None
        (ROOT / name).write_text(text, encoding="utf-8")


def main(argv=None):
    options = parse_arguments(argv)
    if options.list:
        for section, rows in SECTIONS.items():
            print(f"{section}: {' '.join(row.name for row in rows)}\n")
        return print("parts")
    if options.report:
        return write_docs(json.loads(options.report.read_text()))

    subjects = options.subjects or [s for s in SUBJECTS if s != "typescript" or installed(s)]
    if absent := [name for name in subjects if not installed(name)]:
        raise SystemExit(f"Not installed: {', '.join(absent)}. Run `make bench-peers`.")
    rows = chosen_rows(options, subjects)
    with_parts = "parts" in options.only if options.only else not (options.subjects or options.era)
    if not (rows or with_parts):
        raise SystemExit("None of these rows has such a subject and era.")
    began = time.monotonic()
    results = {"machine": machine.describe(), "versions": versions(subjects)}
    results["parts"] = run_parts(options.check) if with_parts else {}
    results["rows"] = run_rows(rows, options)
    results["seconds"] = time.monotonic() - began

    whole = not (options.only or options.subjects or options.era or options.check)
    if path := options.json or (whole and RESULTS):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(results, indent=1))
    cells = [
        (f"{name}, {era}, {subject}", cell)
        for name, eras in results["rows"].items()
        for era, subjects in eras.items()
        for subject, cell in subjects.items()
    ]
    if not options.check:
        print(Report(results).for_terminal())
    if failed := [f"{where}: {cell['error']}" for where, cell in cells if "error" in cell]:
        raise SystemExit(
            "\n\n".join([*failed, f"{len(failed)} of {len(cells)} measurements failed."])
        )
    print(f"\n{len(cells)} measurements in {results['seconds']:.0f} s. Every reply was right.")
    if whole:
        write_docs(results)


if __name__ == "__main__":
    main()
