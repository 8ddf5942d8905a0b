"""The link to a child process (basic/transports/stdio).

A hand-off between threads costs more than a call, so a caller reads its own reply. One caller
reads at a time and passes on what is for others. When calls stop, a standby thread takes over,
and sleeps in its read until the server says something.
"""

from __future__ import annotations

import collections
import io
import os
import sys
import threading
import time

from ..base.codes import CONNECTION_FAILED
from ..core.jsonrpc import MCPError
from ..wire.lines import LineSplitter
from .child import end_process_tree, launch_child, wait_for_process_tree
from .link import ClientCall, Link, has_room
from .waiting import CAN_POLL, wait_for_fd

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .session import ClientSession

STDERR_KEPT = 4096
EXIT_GRACE = 2.0  # after stdin closes, and again after SIGTERM


class ChildLink(Link):
    ended = False  # Its output has.
    turns = 0  # grows while callers keep coming
    writing = False  # A thread is working through the backlog.

    def __init__(self, client: ClientSession, command: Any, env: Any, cwd: Any) -> None:
        super().__init__(client)
        self.name = os.path.basename(str(command[0]))
        self.lines = LineSplitter(client._limit)
        self.reading, self.write_lock = threading.Lock(), threading.Lock()
        self.followers: dict[ClientCall, None] = {}
        self.backlog: collections.deque[tuple[Any, ClientCall | None]] = collections.deque()
        self.exited = threading.Event()
        self.errors = b""
        unwanted: list[int] = []
        try:
            for _ in range(4):  # On 3.9, Popen leaks its own pipes when descriptors run out.
                unwanted += os.pipe()
            its_stdin, stdin, self.stdout, its_stdout, self.stderr, its_stderr = unwanted[:6]
            # Readable once the child is dead, even if a stray grandchild keeps the pipes open.
            self.stop, self.stop_signal = unwanted[6:]
            self.process = launch_child(command, env, cwd, [its_stdin, its_stdout, its_stderr])
            unwanted = [its_stdin, its_stdout, its_stderr]
        except (OSError, ValueError, TypeError) as error:
            raise MCPError(CONNECTION_FAILED, f"Cannot start {command[0]}: {error}") from error
        finally:
            for fd in unwanted:
                os.close(fd)
        self.stdin = io.FileIO(stdin, "w")
        if sys.platform != "win32":
            os.set_blocking(self.stdin.fileno(), False)
        self.helpers = []
        try:
            for work in (self._await_exit, self._keep_stderr):
                self.helpers.append(client._spawn(work))
            client._spawn(self._stand_by)
        except MCPError:
            self._signal(force=True)
            if not self.helpers:
                self._await_exit()
            self._clean_up()
            raise

    def write(self, data: bytes, call: ClientCall | None = None) -> None:
        """Never blocks: what the pipe has no room for is left to a thread."""
        data += b"\n"
        with self.write_lock:
            done = 0
            if CAN_POLL and not (self.writing or self.backlog):
                try:
                    done = self.stdin.write(data) or 0
                except (OSError, ValueError):  # It is dead, or will never hear us again.
                    if call:
                        call.refused = True
                    return None if self.gone else self._signal(force=False)
            # A request leaves the backlog when it times out. Answers could pile up for ever.
            if done < len(data) and (call is None or call.id or has_room(self.backlog, len(data))):
                self.backlog.append((memoryview(data)[done:], None if done else call))
                if not self.writing:
                    self.helpers[2:] = [self.client._spawn(self._write_backlog)]
                    self.writing = True

    def _write_backlog(self) -> None:
        while True:
            with self.write_lock:
                if not self.backlog:
                    self.writing = False
                    if self.gone:
                        self.stdin.close()
                    return
                rest = self.backlog.popleft()[0]
            try:
                while rest and self._await(self.stdin.fileno(), write=True):
                    rest = rest[self.stdin.write(rest) or 0 :]
            except (OSError, ValueError):
                self._signal(force=False)

    def cancel(self, call: ClientCall) -> None:
        with self.write_lock:
            for index, (_, owner) in enumerate(self.backlog):
                if owner is call:  # The server has seen none of it.
                    del self.backlog[index]
                    return
        super().cancel(call)

    async def pump(self, call: ClientCall) -> None:
        if call.on_open or not CAN_POLL:
            return await call.pause()
        self.turns += 1
        self.followers[call] = None  # first, so that a reader who is leaving sees us
        try:
            if self.reading.acquire(False):
                try:
                    # A dead server's last words are left to the standby.
                    while not (call.reply or call.inbox or self.ended or self.exited.is_set()):
                        if await call.ready(self.stdout, False, self.stop):
                            self._read()
                finally:
                    self.reading.release()
            if call.reply is None and not call.inbox:
                await call.pause()
        finally:
            del self.followers[call]
            if self.followers:
                self._pass_on()

    def _pass_on(self) -> None:
        """Wake a caller to read next. If that one gives up meanwhile, the standby steps in."""
        if not (self.reading.locked() or self.exited.is_set() or self.ended):
            for call in list(self.followers):
                if call.reply is None:
                    return call.wake()

    def _read(self) -> None:
        chunk = os.read(self.stdout, 65536)
        for line in self.lines.feed(chunk or b"\n"):
            self.receive(line)
        self.ended = not chunk

    def _await(self, fd: int, write: bool = False) -> bool:
        return not CAN_POLL or wait_for_fd(fd, write, None, self.stop)

    def _stand_by(self) -> None:
        while not self.ended:
            turns = self.turns
            time.sleep(0.01)
            if turns == self.turns:
                with self.reading:
                    while turns == self.turns and not self.ended:
                        if self._await(self.stdout):
                            self._read()
                        else:
                            self.ended = True
                self._pass_on()
        self.helpers[1].join(0.5)
        self.exited.wait(0.5)
        code, errors = self.process.returncode, self.errors.decode("utf-8", "replace").strip()
        how = "closed its output" if code is None else f"exited with code {code}"
        last_words = f". Its stderr ends:\n{errors}" if errors else ""
        data = {"exit_code": code, "stderr": errors}
        self.close(MCPError(CONNECTION_FAILED, f"The server ({self.name}) {how}{last_words}", data))
        self._clean_up()

    def _clean_up(self) -> None:
        for thread in self.helpers:
            thread.join()
        with self.reading:
            self.stdin.close()
            for fd in (self.stdout, self.stderr, self.stop):
                os.close(fd)

    def _keep_stderr(self) -> None:
        while self._await(self.stderr) and (chunk := os.read(self.stderr, 65536)):
            self.client._stderr = self.errors = (self.errors + chunk)[-STDERR_KEPT:]

    def _await_exit(self) -> None:
        wait_for_process_tree(self.process)
        self.exited.set()
        os.close(self.stop_signal)
        for call in list(self.followers):
            call.wake()

    def _signal(self, force: bool) -> None:
        if not self.exited.is_set():  # or its number may be another's by now
            end_process_tree(self.process.pid, force)

    def close(self, error: MCPError) -> None:
        for call in self.pending.copy().values():
            if self._is_running(call) and not self.ended:
                self.cancel(call)  # or the server would finish it first
        super().close(error)
        with self.write_lock:
            if not self.writing:
                self.stdin.close()
        if not self.exited.wait(EXIT_GRACE if self.revision else 0.1):  # or it never got going
            self._signal(force=False)
        if not self.exited.wait(EXIT_GRACE):
            self._signal(force=True)
        self.exited.wait(EXIT_GRACE)
