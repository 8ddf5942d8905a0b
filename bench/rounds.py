"""Measures one row: its subjects take turns, round after round, so that drift hits them alike."""

import gc
import statistics
import time

from minimcp.cli.measure import percentile

from .cases import WrongReply
from .machine import pin
from .subjects import SUBJECTS

MOST_CALLS = 2000  # in one turn
FAILURES = (WrongReply, OSError, ValueError)


def warm_up(probe, seconds):
    """Untimed turns, of growing length. Returns how many calls fit into a turn of `seconds`."""
    if probe.calls:
        return probe.calls
    probe.turn(1)
    count, spent, enough = 1, 0.0, seconds
    if probe.subject == "typescript":  # V8 compiles code once it is hot, which takes a while.
        enough = 0.2 if (probe.pid, probe.era) in probe.stage.hot else 1.2
        probe.stage.hot.add((probe.pid, probe.era))
    while spent < enough:
        start = time.perf_counter()
        each = statistics.median(probe.turn(count)[0])
        whole = time.perf_counter() - start
        spent += whole
        each = max(each, whole / count / 2)  # Checking a reply can take longer than the call.
        fits = max(1, min(round(seconds / each), MOST_CALLS))
        count = min(fits, count * 10)
    return fits


def summary(turns):
    samples = [sample for times, _ in turns for sample in times]
    medians = [percentile(times, 50) for times, _ in turns]
    p50 = percentile(samples, 50)
    return {
        "p50": p50,
        "p99": percentile(samples, 99) if len(samples) >= 100 else None,
        "spread": (max(medians) - min(medians)) / p50,
        "cpu": statistics.median(cpu for _, cpu in turns) or None,
        "samples": len(samples),
        "rounds": medians,
    }


def measure(stage, row, rounds, seconds):
    """{era: {subject: its summary, or {"error": why}}}. With no `seconds`, one short turn each."""
    pin(row.pinned)
    results, running = {era: {} for era in row.eras}, {}
    cells = [(era, s) for era in row.eras for s in row.subjects if era in SUBJECTS[s].eras]

    def attempt(cell, step):
        try:
            return step(cell)
        except FAILURES as error:
            why = f"{type(error).__name__}: {error}\n{stage.errors()}".strip()
            results[cell[0]][cell[1]] = {"error": why}
            cells.remove(cell)

    def prepare(cell):
        running[cell] = probe = row.probe(stage, row, cell[1], cell[0])
        counts[cell] = warm_up(probe, seconds) if seconds else 1

    def take_turn(cell):
        turns[cell].append(running[cell].turn(counts[cell]))

    counts, turns = {}, {cell: [] for cell in cells}
    gc.disable()  # the driver's own; the subjects keep theirs
    try:
        for cell in cells[:]:
            attempt(cell, prepare)
        for number in range(rounds):
            for cell in cells[:: -1 if number % 2 else 1]:
                attempt(cell, take_turn)
    finally:
        gc.enable()
        pin(False)
        for probe in running.values():
            probe.close()
    for era, subject in cells:
        results[era][subject] = summary(turns[era, subject])
    return results
