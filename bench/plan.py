"""Every row that the suite measures, and the targets that minimcp holds itself to."""

from typing import NamedTuple

from .cases import case_named
from .probes import AfterPause, Busy, InWorker, Launch, Memory, Pipelined, RoundTrip
from .subjects import OURS

BOTH, MODERN, LEGACY = ("modern", "legacy"), ("modern",), ("legacy",)
PEERS = ("sdk", "sdk-def", "fastmcp", "zeromcp", "typescript")
EVERYONE = ("floor", *OURS, *PEERS)
PAIR = ("minimcp", "sdk")

# A target is set against the faster set-up of a peer, unless it names one.
RIVALS = {
    "SDK": ("sdk", "sdk-def"),
    "SDK, def tools": ("sdk-def",),
    "zeromcp": ("zeromcp", "zeromcp-async"),
    "FastMCP": ("fastmcp",),
    "TypeScript SDK": ("typescript",),
}


class Row(NamedTuple):
    name: str
    title: str
    case: str = "add"
    interface: str = "stdio"
    probe: type = RoundTrip
    subjects: tuple = EVERYONE
    eras: tuple = BOTH
    targets: tuple = ()  # (our subject, rival, least ratio)
    pinned: bool = True
    connections: int = 1
    size: int = 0  # its place in a sweep


def goals(sdk, zeromcp=None, ours="minimcp"):
    against_sdk = ((ours, "SDK", sdk),)
    return ((ours, "zeromcp", zeromcp), *against_sdk) if zeromcp else against_sdk


INTERFACES = {
    "handle": "`handle()`",
    "stdio": "stdio",
    "http": "HTTP",
    "asgi": "ASGI, uvicorn",
    "wsgi": "WSGI, gunicorn",
    "client": "`Client`, in process",
    "client-stdio": "`Client`, stdio",
    "client-http": "`Client`, HTTP",
    "client-sse": "`Client`, SSE of 2024",
    "asyncclient-stdio": "`AsyncClient`, stdio",
    "asyncclient-http": "`AsyncClient`, HTTP",
    "hub-stdio": "`Hub`, stdio",
}
WIRES = ("stdio", "http", "asgi", "wsgi")


def through(name, title, case, interface, subjects=PAIR, **more):
    probe = RoundTrip if interface in WIRES else InWorker
    return Row(name, title, case, interface, probe, subjects, **more)


def client_row(interface, ratio):
    title = INTERFACES[interface] + ", with its own server"
    return through(interface, title, "add", interface, (*PAIR, "fast"), targets=goals(ratio))


NO_FLOOR = (*OURS, *PEERS)
CALL = Row(
    "call", "One small call", targets=(*goals(25, 2.5)[:1], ("minimcp", "SDK, def tools", 25))
)
HTTP = Row("http", "HTTP: one call on a kept connection", interface="http", targets=goals(10, 3))
BUSY = Row(
    "http-32",
    "HTTP: each call, 32 busy connections",
    "add",
    "http",
    Busy,
    targets=goals(15, 8),
    connections=32,
)
TARGETS = [
    CALL,
    Row(
        "pause",
        "A call after 100 ms of quiet",
        probe=AfterPause,
        subjects=("floor", "minimcp", *PEERS),
        targets=goals(5, 1.2),
    ),
    Row(
        "async",
        "An `async def` tool",
        "async",
        subjects=(*EVERYONE, "zeromcp-async"),
        targets=goals(10, 4),
    ),
    Row("pipelined", "Each of 1,000 pipelined calls", probe=Pipelined, targets=goals(40, 3)),
    Row("rows", "1,000 typed rows as an argument", "rows:1000", targets=goals(3, 1)),
    Row(
        "text",
        "1 MB of text in and out",
        "text:1000000",
        targets=goals(1, 1.2) + goals(2, 3, "orjson"),
    ),
    Row("list", "Listing 200 tools", "list:200", subjects=NO_FLOOR, targets=goals(10, 10)),
    Row("launch", "Launch to first result", "only-add", probe=Launch, targets=goals(20, 2.4)),
    Row("memory", "Peak memory", "only-add", probe=Memory, targets=goals(5)),
    HTTP,
    BUSY,
    client_row("client-stdio", 15),
    client_row("client-http", 10),
    client_row("asyncclient-stdio", 8),
    client_row("asyncclient-http", 8),
]

UNPINNED = [
    row._replace(
        name=f"{row.name}-unpinned",
        title=f"{row.title}, unpinned",
        subjects=("floor", "minimcp", "sdk", "fastmcp", "zeromcp", "typescript"),
        pinned=False,
        # On one core the driver takes its share of a busy server's time, so both are judged.
        targets=row.targets if row is BUSY else (),
    )
    for row in (CALL, HTTP, BUSY)
]

# minimcp imports each extra when it first has a use for it, so that is when it costs.
EXTRAS = [
    Row(f"launch-{name}", f"Launch to {title}", case, probe=Launch, subjects=OURS, eras=MODERN)
    for name, title, case in [
        ("async", "a first `async def` result", "first-async"),
        ("large", "a first 10 kB result", "first-large"),
    ]
]

LADDER = [
    through(f"ladder/{name}", title, "add", interface, subjects, eras=MODERN)
    for name, title, interface, subjects in [
        ("function", "Calling the function", "function", ("minimcp",)),
        ("json", "JSON in and out", "json", PAIR),
        ("handle", INTERFACES["handle"], "handle", PAIR),
        ("pipe", "A bare pipe", "stdio", ("bare",)),
        ("stdio", "stdio", "stdio", PAIR),
        ("client-stdio", INTERFACES["client-stdio"], "client-stdio", PAIR),
        ("tcp", "A bare TCP echo", "http", ("bare",)),
        *((name, INTERFACES[name], name, PAIR) for name in ("http", "asgi", "wsgi", "client-http")),
    ]
]

CASE_TITLES = {
    "add": "Small call",
    "async": "`async def` tool",
    "resource": "Resource",
    "templates": "Last of 200 templates",
    "prompt": "Prompt",
    "image": "100 kB image",
    "dataclass": "Dataclass result",
    "schema": "Hand-written schema",
    "tool-error": "`ToolError`",
    "bad-argument": "Bad argument",
    "rpc-error": "Unknown resource",
    "progress": "100 progress notices",
    "non-ascii": "10 kB, not ASCII",
}


def applies(case, interface):
    if interface == "hub-stdio":
        return case.method == "tools/call"
    return not (interface == "handle" and case.progress)  # It returns the reply and nothing else.


ERAS_OF = {"stdio": BOTH, "http": BOTH, "client-sse": LEGACY}
CASES = [
    through(f"{case}/{name}", f"{title}: {way}", case, name, eras=ERAS_OF.get(name, MODERN))
    for name, way in INTERFACES.items()
    for case, title in CASE_TITLES.items()
    if applies(case_named(case), name)
]
REGISTER = [through("register", "Registering 200 tools", "list:200", "register", eras=MODERN)]

# Sweeps are in the legacy era, which is the one that every subject speaks.
SWEPT = ("minimcp", "sdk", "fastmcp", "zeromcp", "typescript")
SIZES, COUNTS = [10**power for power in range(2, 8)], (1, 20, 200, 2000)
SWEEP_TITLES = {
    "payload-stdio": ("Text in and out, stdio", "bytes"),
    "payload-http": ("Text in and out, HTTP", "bytes"),
    "tools-list": ("Listing every tool, stdio", "tools"),
    "tools-call": ("Calling one tool among many, stdio", "tools"),
    "connections": ("Each call, HTTP", "busy connections"),
}


def swept(sweep, size, case, interface="stdio", probe=RoundTrip, subjects=SWEPT, **more):
    title = "{}: {size:,} {}".format(*SWEEP_TITLES[sweep], size=size)
    return Row(
        f"{sweep}/{size}", title, case, interface, probe, subjects, LEGACY, size=size, **more
    )


SWEEPS = [
    *(
        swept(f"payload-{wire}", n, f"text:{n}", wire, subjects=(*SWEPT, "orjson"))
        for wire in ("stdio", "http")
        for n in SIZES
    ),
    *(swept("tools-list", n, f"list:{n}") for n in COUNTS),
    *(swept("tools-call", n, f"among:{n}") for n in COUNTS),
    *(swept("connections", n, "add", "http", Busy, connections=n) for n in (1, 4, 16, 64, 256)),
]

SECTIONS = {
    "targets": TARGETS,
    "unpinned": UNPINNED,
    "extras": EXTRAS,
    "ladder": LADDER,
    "cases": CASES + REGISTER,
    "sweeps": SWEEPS,
}
ROWS = {row.name: row for rows in SECTIONS.values() for row in rows}


def shortened(row):
    """What `--check` runs of a row: every subject, case and interface, but few slow launches."""
    subjects, eras = row.subjects, row.eras
    if row.size > 200 or row.name.startswith("tools-") or not row.pinned:
        subjects = ("minimcp",)
    elif row in TARGETS and row.interface == "stdio":
        own_process = row.case in ("only-add", "list:200")
        slow = ("sdk", "sdk-def", "fastmcp", "typescript") if own_process else ()
        subjects, eras = tuple(s for s in subjects if s not in slow), LEGACY
    elif row.probe is InWorker:
        eras = eras[:1]
    else:
        subjects = tuple(s for s in subjects if s != "sdk-def")
    return row._replace(subjects=subjects, eras=eras)
