"""bench: a server's start-up, latency and throughput, beside what the machine itself costs."""

from __future__ import annotations

import contextlib
import os
import subprocess
import sys
import time

from ..client.child import INHERITED_VARIABLES
from ..core.lifecycle import NEWEST
from ..wire.codec import dumps
from .calls import tool_arguments
from .login import StoredLogin, token_file
from .measure import BARE_PIPE, BARE_SOCKET, RawPipe, RawSocket, percentile
from .target import one_client
from .terminal import show, show_json

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

SECONDS = 3  # for all the timed requests


def _round_trips(peer: Any, request: Any, count: int, timeout: float) -> Any:
    requests = (peer.request(*request) for _ in range(count))
    times, replies = peer.time(requests, SECONDS, timeout=timeout)
    for reply in (peer.messages(raw)[-1] for raw in replies):
        if "result" not in reply or reply["result"].get("isError"):
            raise ValueError(f"A request failed, so there is nothing to time: {dumps(reply)}")
    return times


def _measure(start: Any, revision: str, probe: Any, request: Any, args: Any) -> dict[str, float]:
    began = time.perf_counter()
    with contextlib.closing(start()) as peer:
        peer.greet(revision)
        _round_trips(peer, probe, 1, args.timeout)
        figures = {"start_ms": (time.perf_counter() - began) * 1e3}
        first = _round_trips(peer, request, 1, args.timeout)  # If it fails, it is the only one.
        times = _round_trips(peer, request, args.count - 1, args.timeout) or first
    figures.update({f"p{rank}_us": percentile(times, rank) * 1e6 for rank in (50, 90, 99)})
    return {**figures, "per_second": len(times) / sum(times), "timed": len(times)}


def bench_command(args: Any) -> None:
    client = one_client(args)
    with client:
        settings, target = client.configured, client.configured.target
        revision = str(client.protocol_version)
        idle = "server/discover" if revision == NEWEST.name else "ping"
        probe: Any = ("tools/list" if "tools" in client.capabilities else idle, {})
        request = probe
        if args.words[1:]:
            client.check_offered(args.words[1])
            arguments = tool_arguments(client, args.words[1], args.words[2:])
            request = ("tools/call", {"name": args.words[1], "arguments": arguments})

    def server() -> Any:
        if isinstance(target, str):
            token = StoredLogin(storage=token_file()).authorization(target)
            own = "authorization" in map(str.lower, settings.headers)
            login = {"Authorization": token} if token and not own else {}
            return RawSocket(target, {**settings.headers, **login})
        env = {name: os.environ[name] for name in INHERITED_VARIABLES if name in os.environ}
        env.update(settings.env)
        return RawPipe(target, env=env, cwd=settings.cwd, stderr=subprocess.DEVNULL)

    rows = {"server": _measure(server, revision, probe, request, args)}
    plain = NEWEST.name, probe, probe, args  # What parses nothing needs no handshake.
    if isinstance(target, str):
        with contextlib.closing(RawPipe([sys.executable, "-c", BARE_SOCKET])) as program:
            url = program.process.stdout.readline().decode().strip()
            rows["bare socket"] = _measure(lambda: RawSocket(url), *plain)
    else:
        rows["bare pipe"] = _measure(lambda: RawPipe([sys.executable, "-c", BARE_PIPE]), *plain)
    if args.json:
        return show_json({"method": request[0], "protocolVersion": revision, **rows})
    show(f"{request[0]} under MCP {revision}, one request at a time")
    show(" " * 12 + "".join(f"{key.replace('_', ' '):>12}" for key in rows["server"]))
    for name, row in rows.items():
        show(f"{name:12}" + "".join(f"{round(value, 1):12}" for value in row.values()))
