"""One message a line on the standard streams (basic/transports/stdio)."""

from __future__ import annotations

import os
import threading
from typing import Callable

from ..core.dispatch import Accept
from ..core.lifecycle import Session
from ..wire.raw import EDGE
from .core import MiniCore
from .process import Streams

_BOM = b"\xef\xbb\xbf"


class Turn:
    """One thread's turn at reading. Another thread may end it."""

    over = False
    has_line = False  # It has taken a line, and is not done with it.


class Stdio:
    def __init__(
        self, core: MiniCore, session: Session, client_gone: Callable[[], object] | None = None
    ) -> None:
        self._client_gone = client_gone
        self._core = core
        self._session = session
        self.streams = Streams()
        # A descriptor of its own, since a thread may still be blocked on it when we stop.
        self.input = open(os.dup(self.streams.input), "rb", buffering=65536)
        self.writing = threading.Lock()
        self.closed = False  # No more messages are taken.

    def read(self, turn: Turn, accept: Accept | None = None) -> None:
        """Give the core each message, until the input or the turn ends."""
        limit = self._core.max_message_size
        while not (turn.over or self.closed):
            turn.has_line = False
            try:
                line = self.input.readline(limit + 2)  # with room for CRLF
            except OSError:
                return
            turn.has_line = True
            if self.closed or not line:
                return
            if len(line) > limit and len(line.removesuffix(b"\n").removesuffix(b"\r")) > limit:
                self._refuse(line)
            elif line.removeprefix(_BOM).lstrip():
                self._core.receive(line, self._session, self.write, accept)

    def _refuse(self, line: bytes) -> None:
        """Read a line that is too long to its end. Only its edges are kept."""
        start = line[:EDGE]
        while not line.endswith(b"\n") and (more := self.input.readline(65536)):
            line = line[-EDGE:] + more
        self.write(self._core.refuse_oversized(start + line[-EDGE:]))

    def write(self, message: bytes | None, error: BaseException | None = None) -> None:
        if message is None:
            return
        line = message + b"\n"
        try:
            with self.writing:
                written = os.write(self.streams.output, line)
                while written < len(line):
                    written += os.write(self.streams.output, memoryview(line)[written:])
        except OSError:
            self.closed = True
            if self._client_gone:
                self._client_gone()
