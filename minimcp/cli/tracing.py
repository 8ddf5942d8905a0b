"""A log of messages, for --trace and for `trace`, which stands between a host and a server."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import signal
import subprocess
import threading
import time

from ..wire.codec import MAX_MESSAGE_SIZE, loads
from ..wire.lines import LineSplitter
from .terminal import SECRET_NAME, hide, note

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class Tracer:
    """A line has the seconds since the start, `>` to the server or `<` from it, and for a reply
    the time since its request."""

    def __init__(self, name: str = "") -> None:
        self.name, self.start = name and f"{name} ", time.perf_counter()
        self.asked: dict[tuple[bool, str], float] = {}

    def __call__(self, direction: str, data: bytes) -> None:
        now, outward, remark = time.perf_counter(), direction == ">", ""
        try:
            message = loads(data)
        except ValueError:
            message = None
        first = message[0] if type(message) is list and message else message  # of a batch
        if type(first) is not dict or "jsonrpc" not in first:
            remark = "" if direction == "stderr" else "STRAY OUTPUT, not a message: "
        elif "method" in first:
            if "id" in first and len(self.asked) < 100_000:
                self.asked[outward, repr(first["id"])] = now
        elif sent := self.asked.pop((not outward, repr(first.get("id"))), None):
            remark = f"({(now - sent) * 1000:.1f} ms) "
        text = data.decode("utf-8", "replace").strip()
        with contextlib.suppress(OSError):  # A log that cannot be written must not stop messages.
            note(f"{now - self.start:8.3f} {self.name}{direction} {remark}{text}")


def _relay(source: int, sink: Any, direction: str, trace: Tracer) -> None:
    """Log first, so that a reply is never logged before its request. The bytes do not change."""
    splitter = LineSplitter(MAX_MESSAGE_SIZE)
    with contextlib.suppress(OSError), sink:
        while True:
            chunk = os.read(source, 65536)
            for line in splitter.feed(chunk or b"\n"):
                trace(direction, line if isinstance(line, bytes) else line.start + b"... too long")
            if not chunk:
                return
            sink.write(chunk)
            sink.flush()


def trace_command(args: Any) -> int:
    for name in os.environ:
        hide(os.environ[name] if re.search(SECRET_NAME, name) else None)
    trace, pipe = Tracer(), subprocess.PIPE
    command = [shutil.which(args.words[0]) or args.words[0], *args.words[1:]]
    child: Any = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe)
    signal.signal(signal.SIGTERM, lambda *_: child.terminate())
    errors = (child.stderr.fileno(), open(os.devnull, "wb"), "stderr", trace)
    threading.Thread(target=_relay, args=(0, child.stdin, ">", trace), daemon=True).start()
    (last_words := threading.Thread(target=_relay, args=errors, daemon=True)).start()
    with child.stdout:  # If the host stops reading, the server finds that out too.
        _relay(child.stdout.fileno(), open(1, "wb", closefd=False), "<", trace)
    code: int = child.wait()
    last_words.join(1)
    return code if code >= 0 else 128 - code
