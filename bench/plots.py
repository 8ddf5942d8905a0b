"""The plots of docs/benchmarks.md."""

import matplotlib
import matplotlib.pyplot as plt

from .plan import LADDER, SWEEP_TITLES
from .report import duration
from .subjects import SUBJECTS

# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = {
    "bare": "#8C8C8C",
    "minimcp": "#0072B2",
    "orjson": "#56B4E9",
    "sdk": "#D55E00",
    "fastmcp": "#CC79A7",
    "zeromcp": "#009E73",
    "typescript": "#E69F00",
}
LADDER_LABELS = {"bare": "No MCP at all", "minimcp": "minimcp", "sdk": "Official SDK, tuned"}
SDK_STAND_INS = {"handle": " (its client, in process)", "wsgi": " (uvicorn: it has no WSGI)"}


def draw(report, folder):
    matplotlib.use("agg")
    style = {"font.size": 10, "axes.spines.top": False, "axes.spines.right": False}
    with plt.rc_context(style):
        for name, figure in {"ladder": ladder(report), "sweeps": sweeps(report)}.items():
            figure.savefig(folder / f"bench-{name}.png", dpi=110, facecolor="white")
            plt.close(figure)


def ladder(report):
    figure, axes = plt.subplots(figsize=(8.5, 5.6), layout="constrained")
    legend, longest = {}, 0
    for place, row in enumerate(LADDER):
        bars = [(s, t) for s in row.subjects if (t := report.p50(row, "modern", s))]
        for number, (subject, seconds) in enumerate(bars):
            kind = "bare" if row.interface == "function" else subject
            at, width = place + (number - (len(bars) - 1) / 2) * 0.4, seconds * 1e6
            legend[kind] = bar = axes.barh(at, width, 0.38, color=COLOURS[kind])
            note = SDK_STAND_INS.get(row.interface, "") if subject == "sdk" else ""
            axes.bar_label(bar, [duration(seconds) + note], padding=3, fontsize=9)
            longest = max(longest, width)
    axes.set_yticks(range(len(LADDER)), [row.title.replace("`", "") for row in LADDER])
    axes.invert_yaxis()
    axes.set_xlim(0, longest * 1.13)
    axes.set_xlabel("Median microseconds for one small tool call, both ends on one core")
    axes.set_title("Where does the time go?", loc="left", fontweight="bold")
    axes.legend(legend.values(), map(LADDER_LABELS.get, legend), frameon=False, loc="upper right")
    return figure


def sweeps(report):
    figure, grid = plt.subplots(2, 3, figsize=(11, 6.4), layout="constrained")
    *panels, spare = grid.flat
    legend = {}
    for axes, (name, (title, unit)) in zip(panels, SWEEP_TITLES.items()):
        for subject, points in report.sweep(name).items():
            sizes, costs = [size for size, _ in points], [cost * 1e6 for _, cost in points]
            lines = axes.loglog(sizes, costs, "o-", color=COLOURS[subject], markersize=4)
            legend[SUBJECTS[subject].label] = lines[0]
            axes.set_xticks(sizes, map(short_number, sizes))
        low, high = axes.get_ylim()
        axes.set_ylim(min(low, 10), max(high, 1000))
        axes.yaxis.set_major_formatter(lambda value, _: duration(value / 1e6))
        axes.minorticks_off()
        axes.grid(alpha=0.25)
        axes.set_title(title, loc="left", fontsize=10, fontweight="bold")
        axes.set_xlabel(unit)
    spare.axis("off")
    spare.legend(legend.values(), legend, frameon=False, loc="center", title="Median of one call")
    return figure


def short_number(number):
    return (
        f"{number // 10**6}M"
        if number >= 10**6
        else f"{number // 1000}k"
        if number >= 1000
        else str(number)
    )
