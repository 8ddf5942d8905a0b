"""bench: a server's start-up, latency and throughput, beside what the machine itself costs."""

from __future__ import annotations

import argparse
import contextlib
import subprocess
import sys
import time
from typing import Any, Callable, NamedTuple

from ..client.child import child_variables
from ..core.lifecycle import NEWEST
from ..host.clients import ServerSettings
from ..wire.codec import dumps
from .calls import tool_arguments
from .login import StoredLogin
from .measure import BARE_PIPE, BARE_SOCKET, RawPeer, RawPipe, RawSocket, percentile
from .target import one_client
from .terminal import show, show_json

SECONDS = 3  # for all the timed requests


class _Plan(NamedTuple):
    revision: str
    probe: str  # the method whose first reply ends the start-up
    method: str
    params: dict[str, Any]


def _measure(start: Callable[[], RawPeer], plan: _Plan, args: argparse.Namespace) -> dict[str, Any]:
    def round_trips(method: str, params: dict[str, Any], count: int) -> list[float]:
        requests = (peer.request(method, params) for _ in range(count))
        times, replies = peer.time(requests, SECONDS, timeout=args.timeout)
        for raw in replies:
            *_, reply = peer.messages(raw)
            if "result" not in reply or reply["result"].get("isError"):
                raise ValueError(f"A request failed, so there is nothing to time: {dumps(reply)}")
        return times

    began = time.perf_counter()
    with contextlib.closing(start()) as peer:
        peer.greet(plan.revision)
        round_trips(plan.probe, {}, 1)
        figures = {"start_ms": (time.perf_counter() - began) * 1e3}
        first = round_trips(plan.method, plan.params, 1)  # If it fails, it is the only one.
        times = round_trips(plan.method, plan.params, args.count - 1) or first
    for rank in (50, 90, 99):
        figures[f"p{rank}_us"] = percentile(times, rank) * 1e6
    figures["per_second"] = len(times) / sum(times)
    figures["timed"] = len(times)
    return figures


def _raw_peer(settings: ServerSettings) -> RawPeer:
    if isinstance(settings.target, str):
        headers = dict(settings.headers)
        if "authorization" not in map(str.lower, headers):
            if token := StoredLogin().authorization(settings.target):
                headers["Authorization"] = token
        return RawSocket(settings.target, headers)
    env = child_variables(settings.env)
    return RawPipe(settings.target, env=env, cwd=settings.cwd, stderr=subprocess.DEVNULL)


def bench_command(args: argparse.Namespace) -> None:
    client = one_client(args)
    with client:
        revision = str(client.protocol_version)
        if "tools" in client.capabilities:
            probe = "tools/list"
        elif revision == NEWEST.name:
            probe = "server/discover"
        else:
            probe = "ping"
        plan = _Plan(revision, probe, probe, {})
        if len(args.words) > 1:
            _, tool, *words = args.words
            client.check_offered(tool)
            arguments = tool_arguments(client.list_tools(), tool, words)
            plan = _Plan(revision, probe, "tools/call", {"name": tool, "arguments": arguments})

    rows = {"server": _measure(lambda: _raw_peer(client.configured), plan, args)}
    bare = _Plan(NEWEST.name, probe, probe, {})  # What parses nothing needs no handshake.
    python = [sys.executable, "-c"]
    if isinstance(client.configured.target, str):
        with contextlib.closing(RawPipe([*python, BARE_SOCKET])) as program:
            url = program.stdout.readline().decode().strip()
            rows["bare socket"] = _measure(lambda: RawSocket(url), bare, args)
    else:
        rows["bare pipe"] = _measure(lambda: RawPipe([*python, BARE_PIPE]), bare, args)

    if args.json:
        show_json({"method": plan.method, "protocolVersion": revision, **rows})
        return
    show(f"{plan.method} under MCP {revision}, one request at a time")
    header = " " * 12
    for key in rows["server"]:
        header += key.replace("_", " ").rjust(12)
    show(header)
    for name, row in rows.items():
        line = name.ljust(12)
        for value in row.values():
            line += f"{round(value, 1):12}"
        show(line)
