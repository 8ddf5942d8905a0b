"""A log of messages, for --trace and for `trace`, which stands between a host and a server."""

from __future__ import annotations

import argparse
import contextlib
import os
import shutil
import signal
import subprocess
import threading
import time
from typing import IO

from ..wire.codec import MAX_MESSAGE_SIZE, loads
from ..wire.lines import LineSplitter
from .terminal import hide_variables, note

_MAX_OPEN_REQUESTS = 100_000
_STRAY = "STRAY OUTPUT, not a message: "


class Tracer:
    """A line has the seconds since the start, `>` to the server or `<` from it, and for a reply
    the time since its request."""

    def __init__(self, name: str = "") -> None:
        self.prefix = f"{name} " if name else ""
        self.start = time.perf_counter()
        self.asked: dict[tuple[bool, str], float] = {}  # when, by direction and id

    def __call__(self, direction: str, data: bytes) -> None:
        now = time.perf_counter() - self.start
        remark = ""
        if direction != "stderr":
            remark = self._remark(direction == ">", data, now)
        text = data.decode(errors="replace").strip()
        with contextlib.suppress(OSError):  # A log that cannot be written must not stop messages.
            note(f"{now:8.3f} {self.prefix}{direction} {remark}{text}")

    def _remark(self, outward: bool, data: bytes, now: float) -> str:
        try:
            message = loads(data)
        except ValueError:
            return _STRAY
        if isinstance(message, list) and message:  # a batch
            message = message[0]
        if not isinstance(message, dict) or "jsonrpc" not in message:
            return _STRAY
        key = repr(message.get("id"))
        if "method" in message:
            if "id" in message and len(self.asked) < _MAX_OPEN_REQUESTS:
                self.asked[outward, key] = now
        elif asked := self.asked.pop((not outward, key), None):
            return f"({(now - asked) * 1000:.1f} ms) "
        return ""


def _relay(source: int, sink: IO[bytes], direction: str, trace: Tracer) -> None:
    """Log first, so that a reply is never logged before its request. The bytes do not change."""
    splitter = LineSplitter(MAX_MESSAGE_SIZE)
    with contextlib.suppress(OSError), sink:
        while True:
            chunk = os.read(source, 65536)
            for line in splitter.feed(chunk or b"\n"):
                if len(line) > MAX_MESSAGE_SIZE:
                    line = line[:256] + b"... too long"
                trace(direction, line)
            if not chunk:
                return
            sink.write(chunk)
            sink.flush()


def trace_command(args: argparse.Namespace) -> int:
    hide_variables(os.environ)
    trace = Tracer()
    program, *words = args.words
    child = subprocess.Popen(
        [shutil.which(program) or program, *words],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    )
    assert child.stdout and child.stderr
    signal.signal(signal.SIGTERM, lambda *_: child.terminate())
    requests = threading.Thread(target=_relay, args=(0, child.stdin, ">", trace), daemon=True)
    errors = threading.Thread(
        target=_relay,
        args=(child.stderr.fileno(), open(os.devnull, "wb"), "stderr", trace),
        daemon=True,
    )
    requests.start()
    errors.start()
    with child.stdout:  # If the host stops reading, the server finds that out too.
        stdout = open(1, "wb", closefd=False)
        _relay(child.stdout.fileno(), stdout, "<", trace)
    status = child.wait()
    errors.join(timeout=1)
    if status < 0:  # A signal ended it. Say so as a shell does.
        return 128 - status
    return status
