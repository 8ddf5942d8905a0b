"""One message a line on the standard streams (basic/transports/stdio)."""

from __future__ import annotations

import _thread
import io
import os
import sys
import time

from ..wire.lines import LineSplitter, Oversized
from .call import Channel
from .service import Service

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .call import Call
    from .engine import Engine


class StdioService(Service):
    sigterm_patience = 1.0  # Hosts send SIGKILL 2 s later.

    def __init__(self, engine: Engine, shutdown_timeout: float = 5) -> None:
        super().__init__(engine, shutdown_timeout)
        self._splitter = LineSplitter(engine.server.max_message_size)
        self._lines: list[bytes | Oversized] = []  # read and not yet served, the next one last
        self._input_ended = self._closed = False
        self._received = self._finished = self._finished_at_pause = 0
        self._crowd = max(engine.runtime.max_queued // 2, 64)
        self._writing = _thread.allocate_lock()
        self._channel = Channel(self._write)
        self._take_descriptors()

    def _take_descriptors(self) -> None:
        """Only messages may reach the client, and only we may read its own. So from here on,
        0 is empty and 1 is stderr: for prints, C libraries and child processes alike."""
        self._empty = os.open(os.devnull, os.O_RDWR)  # first, to stand in for a closed stderr
        self._input, self._output, self._stdout = os.dup(0), os.dup(1), sys.stdout
        os.dup2(self._empty, 0)
        os.dup2(2, 1)
        if sys.stdout:
            sys.stdout.flush()
        sys.stdout = sys.stderr
        if sys.platform != "win32":
            os.set_blocking(self._input, True)
            os.set_blocking(self._output, True)

    def release(self) -> None:
        self.engine.subscriptions.forget(self._channel.session)
        if self.stuck or self._writing.locked():
            # A handler may still print, and Python aborts if one holds a buffer's lock at exit.
            sys.stdout = sys.stderr = io.TextIOWrapper(
                io.FileIO(2, "w", closefd=False), errors="backslashreplace", write_through=True
            )
            return
        with self._writing:
            if self._stdout:
                self._stdout.flush()
            _flush_c_streams()
            sys.stdout = self._stdout
            os.dup2(self._input, 0)
            os.dup2(self._output, 1)
            os.close(self._output)
            self._output = -1
        if self._input_ended:  # Otherwise a thread is still reading it.
            os.close(self._input)
        if self._empty > 2:
            os.close(self._empty)

    def prepare(self) -> None:
        self._channel.reader = self.reader
        self._channel.variables = self.engine.runtime.variables()
        self.engine.subscriptions.attach(self._channel.session, self._write)

    def step(self) -> bool:
        while not self._lines or self._closed:
            if self._input_ended or self._closed:
                self.ask_to_stop(here=True)
                return False
            try:
                chunk = os.read(self._input, 65536)
            except OSError:
                chunk = b""
            self._input_ended = not chunk
            self._lines = self._splitter.feed(chunk or b"\n")[::-1]
        if self._received - self._finished > self._crowd:
            self._let_handlers_catch_up()
        line = self._lines.pop()
        self._received += 1
        if isinstance(line, Oversized):
            self._finish(self.engine.refuse_oversized(line), None)
        else:
            self.engine.receive(line, self._channel, self._finish)
        return True

    def _let_handlers_catch_up(self) -> None:
        """A client that writes faster than we answer is made to wait, not refused, for as long
        as answers do come."""
        while self._finished != self._finished_at_pause:
            self._finished_at_pause = self._finished
            if self._received - self._finished > self._crowd // 2:
                time.sleep(0.005)

    def _write(self, message: bytes) -> None:
        self._finish(message, None, 0)

    def _finish(self, reply: bytes | None, error: object, count: int = 1) -> None:
        with self._writing:
            if reply:
                data = reply + b"\n"
                try:
                    written = os.write(self._output, data)
                    while written < len(data):
                        written += os.write(self._output, memoryview(data)[written:])
                except OSError:  # The client is gone.
                    self.shutdown_timeout, self._closed = 0, True
            self._finished += count
        if self._closed:
            self.ask_to_stop()

    def quiesce(self) -> None:
        self._closed = True

    def calls(self) -> list[Call]:
        return list(self._channel.running)

    def unanswered(self) -> int:
        return self._received - self._finished


def _flush_c_streams() -> None:
    """What a C library printed may still be in its buffer, and would follow our last reply."""
    try:
        import ctypes

        ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None).fflush(None)
    except (ImportError, OSError, AttributeError):
        pass
