"""Turns results into Markdown. Every ratio and verdict is computed here, from the medians."""

import math
import re

from . import plan
from .plan import RIVALS, ROWS, SECTIONS
from .probes import Memory
from .subjects import OURS, SUBJECTS

SMALL_MESSAGE_TARGET = 5
LARGE_CASES = ("image", "progress", "non-ascii")


def table(head, lines):
    if not lines:
        return ""
    widths = [max(len(line[n]) for line in (head, *lines)) for n in range(len(head))]
    rule = ["-" * width for width in widths]
    return "\n".join(f"| {' | '.join(map(str.ljust, x, widths))} |" for x in (head, rule, *lines))


def digits(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def duration(seconds):
    if seconds is None:
        return ""
    return f"{digits(seconds * 1e3)} ms" if seconds >= 0.01 else f"{digits(seconds * 1e6)} µs"


def shown(row, value):
    return f"{value / 1e6:.1f} MB" if value and row.probe is Memory else duration(value)


def times(ratio):
    """Rounded down, so that a miss never looks like the target."""
    if ratio is None:
        return ""
    places = 0 if ratio >= 100 else 1 if ratio >= 2 else 2
    return f"{math.floor(ratio * 10**places + 1e-9) / 10**places:,.{places}f}×"


class Report:
    def __init__(self, results):
        self.results, self.rows = results, results["rows"]

    def measured(self, rows):
        return [
            (row, era) for row in rows for era in row.eras if self.rows.get(row.name, {}).get(era)
        ]

    def p50(self, row, era, *subjects):
        """The best median among these subjects, if any was measured."""
        cells = self.rows.get(row.name, {}).get(era, {})
        return min((cells[s]["p50"] for s in subjects if "p50" in cells.get(s, ())), default=None)

    def ratio(self, row, era, rival, ours="minimcp"):
        mine, theirs = self.p50(row, era, ours), self.p50(row, era, *RIVALS[rival])
        return theirs / mine if mine and theirs else None

    def verdicts(self):
        return [
            (row, era, ours, rival, least, ratio)
            for row, era in self.measured(plan.TARGETS + plan.UNPINNED)
            for ours, rival, least in row.targets
            if (ratio := self.ratio(row, era, rival, ours))
        ]

    def targets(self):
        lines = [
            [
                row.title + (", with orjson" if ours == "orjson" else ""),
                era,
                shown(row, self.p50(row, era, "floor")),
                shown(row, self.p50(row, era, ours)),
                rival,
                shown(row, self.p50(row, era, *RIVALS[rival])),
                times(ratio),
                f"{least}×",
                "met" if ratio >= least else "**missed**",
            ]
            for row, era, ours, rival, least, ratio in self.verdicts()
        ]
        head = ["", "Era", "Floor", "minimcp", "Against", "Its figure", "Ratio", "Target", ""]
        met = sum(line[-1] == "met" for line in lines)
        return lines and f"{table(head, lines)}\n\n{met} of {len(lines)} are met."

    def medians(self, rows, subjects):
        pairs = self.measured(rows)
        subjects = [s for s in subjects if any(self.p50(row, era, s) for row, era in pairs)]
        lines = [
            [row.title, era, *(shown(row, self.p50(row, era, s)) for s in subjects)]
            for row, era in pairs
        ]
        return table(["", "Era", *(SUBJECTS[s].label for s in subjects)], lines)

    def details(self, rows):
        lines = []
        for row, era in self.measured(rows):
            mine = self.p50(row, era, "minimcp")
            for subject, cell in self.rows[row.name][era].items():
                if "p50" in cell:
                    figures = [shown(row, cell["p50"]), duration(cell["p99"])]
                    figures += [
                        f"{cell['spread']:.0%}",
                        duration(cell["cpu"]),
                        str(cell["samples"]),
                    ]
                    figures.append(times(cell["p50"] / mine) if mine else "")
                    lines.append([row.name, era, SUBJECTS[subject].label, *figures])
        head = ["Row", "Era", "Subject", "p50", "p99", "Spread", "CPU", "Samples", "Over minimcp"]
        return table(head, lines)

    def extras(self):
        lines = []
        for row in plan.TARGETS + plan.EXTRAS:
            alone, *others = [self.p50(row, "modern", subject) for subject in OURS]
            if alone and any(others):
                changes = [f"{other / alone - 1:+.0%}" if other else "" for other in others]
                spread = max(
                    c.get("spread", 0)
                    for s, c in self.rows[row.name]["modern"].items()
                    if s in OURS
                )
                lines.append([row.title, shown(row, alone), *changes, f"{spread:.0%}"])
        return table(["", "Alone", "With orjson", "With uvloop", "With both", "Spread"], lines)

    def ladder(self):
        lines = [
            [row.title, duration(self.p50(row, era, "minimcp", "bare"))]
            + [duration(self.p50(row, era, "sdk")), times(self.ratio(row, era, "SDK"))]
            for row, era in self.measured(plan.LADDER)
        ]
        return table(["", "minimcp, or the machine", "SDK, tuned", "Ratio"], lines)

    def cases(self):
        """One column for each interface and era, in two tables: servers, then clients."""
        pairs = self.measured(plan.CASES)
        columns = list(dict.fromkeys((row.interface, era) for row, era in pairs))
        tables = []
        for clients in (False, True):
            chosen = [c for c in columns if (c[0] not in ("handle", *plan.WIRES)) == clients]
            head = [
                plan.INTERFACES[way] + (" (legacy)" if era == "legacy" else "")
                for way, era in chosen
            ]
            lines = [
                [title, *(self.case_cell(ROWS.get(f"{case}/{way}"), era) for way, era in chosen)]
                for case, title in plan.CASE_TITLES.items()
            ]
            tables.append(table(["", *head], [line for line in lines if any(line[1:])]))
        for row, era in self.measured(plan.REGISTER):
            tables.append(f"{row.title}: {self.case_cell(row, era)}.")
        return "\n\n".join(filter(None, tables))

    def case_cell(self, row, era):
        if not (row and (mine := self.p50(row, era, "minimcp"))):
            return ""
        ratio = self.ratio(row, era, "SDK")
        if ratio is None:
            return duration(mine)
        missed = ratio < (1 if row.case in LARGE_CASES else SMALL_MESSAGE_TARGET)
        return f"{duration(mine)}, " + (f"**{times(ratio)}**" if missed else times(ratio))

    def sweep(self, name):
        """{subject: [(size, median), ...]}"""
        rows = [row for row in plan.SWEEPS if row.name.startswith(f"{name}/")]
        points = {s: [(row.size, self.p50(row, "legacy", s)) for row in rows] for s in SUBJECTS}
        points = {s: [point for point in line if point[1]] for s, line in points.items()}
        return {subject: line for subject, line in points.items() if line}

    def sweeps(self):
        tables = []
        for name, (title, unit) in plan.SWEEP_TITLES.items():
            if points := self.sweep(name):
                sizes = sorted({size for line in points.values() for size, _ in line})
                lines = [
                    [
                        SUBJECTS[s].label,
                        *(duration(dict(line).get(size)) for size in sizes),
                        growth(line),
                    ]
                    for s, line in points.items()
                ]
                head = [f"{title} ({unit})", *(f"{size:,}" for size in sizes), "Growth"]
                tables.append(table(head, lines))
        return "\n\n".join(tables)

    def behind(self):
        """Every place where a peer is faster, or smaller, than minimcp alone."""
        lines = [
            [row.title, era]
            + [shown(row, self.p50(row, era, "minimcp")), rival]
            + [shown(row, self.p50(row, era, *subjects))]
            for row, era in self.measured(ROWS.values())
            for rival, subjects in RIVALS.items()
            if rival != "SDK, def tools" and (self.ratio(row, era, rival) or 1) < 1
        ]
        return table(["", "Era", "minimcp", "Ahead of it", "Its figure"], lines)

    def parts(self):
        lines = [[f"`{name}`", duration(t)] for name, t in self.results.get("parts", {}).items()]
        return table(["Part and input", "Median"], lines)

    def machine(self):
        about = self.results["machine"]
        versions = ", ".join(f"{name} {v}" for name, v in self.results["versions"].items())
        pinning = "" if about["pinning"] else " No row is pinned: this system cannot."
        return (
            "Measured on {date}: {processor}, {cores} cores, {system}, with a load average of"
            " {load} at the start.".format(**about)
            + f"{pinning} The run took {self.results['seconds']:.0f} s.\n\nVersions: {versions}."
        )

    def headline(self):
        rivals = ("SDK", "FastMCP", "zeromcp", "TypeScript SDK")
        titles = {
            "call": "A small call on stdio, in a hot loop",
            "pause": "The same after 100 ms of quiet",
        }
        lines = []
        for name in ("call", "pause", "http", "client-stdio", "launch", "memory"):
            row, cells = ROWS[name], []
            for rival in rivals:
                ratios = filter(None, (self.ratio(row, era, rival) for era in row.eras))
                cells.append(times(min(ratios, default=None)))
            lines.append([titles.get(name, row.title), *cells])
        head = ["Their cost over minimcp's", "Official Python SDK", *rivals[1:]]
        note = "Each peer is at its fastest settings. Each ratio is the lower of the two eras."
        return f"{table(head, lines)}\n\n{note}"

    def blocks(self):
        """What goes between the markers of docs/benchmarks.md."""
        everyone = [s for s in SUBJECTS if s == "minimcp" or s not in OURS]
        return {
            "machine": self.machine(),
            "targets": self.targets(),
            "subjects": self.medians(plan.TARGETS, everyone),
            "unpinned": self.medians(plan.UNPINNED, everyone),
            "ladder": self.ladder(),
            "extras": self.extras(),
            "cases": self.cases(),
            "sweeps": self.sweeps(),
            "behind": self.behind() or "No peer was ahead in any row of this run.",
            "parts": self.parts(),
            "details": self.details(plan.TARGETS + plan.UNPINNED),
        }

    def for_terminal(self):
        rest = [row for name in ("targets", "unpinned", "extras") for row in SECTIONS[name]]
        few = len(self.rows) <= 12
        tables = [self.details(ROWS.values() if few else rest), self.ladder(), self.cases()]
        tables += [self.sweeps(), self.parts(), self.behind(), self.targets()]
        return "\n\n".join(filter(None, tables))


def growth(points):
    """The power of the size that the cost follows over the last step: 1 is linear, 0 is flat."""
    if len(points) < 2:
        return ""
    (size, cost), (next_size, next_cost) = points[-2:]
    return f"{math.log(next_cost / cost) / math.log(next_size / size):.2f}".replace("-0.00", "0.00")


def replace_blocks(text, blocks):
    """Put each block between `<!-- name -->` and `<!-- /name -->`, and keep all the rest."""
    for name, block in blocks.items():
        found = re.search(f"<!-- {name} -->(.*?)<!-- /{name} -->", text, re.DOTALL)
        if not found:
            raise LookupError(f"<!-- {name} --> and <!-- /{name} --> are missing")
        text = f"{text[: found.start(1)]}\n{block}\n{text[found.end(1) :]}"
    return text
