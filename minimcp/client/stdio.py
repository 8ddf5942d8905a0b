"""The link to a child process (basic/transports/stdio).

A hand-off between threads costs more than a call, so a caller reads its own reply. One caller
reads at a time and passes on what is for others. When calls stop, a standby thread takes over,
and sleeps in its read until the server says something.
"""

from __future__ import annotations

import io
import os
import sys
import threading
import time

from ..base.codes import CONNECTION_FAILED
from ..core.jsonrpc import MCPError
from ..wire.lines import LineSplitter
from .child import end_process_tree, launch_child, wait_for_process_tree
from .link import ClientCall, Link, LinkOwner
from .threads import has_room
from .waiting import CAN_POLL, wait_for_fd

STDERR_KEPT = 4096
EXIT_GRACE = 2.0  # after stdin closes, and again after SIGTERM


class ChildLink(Link):
    _ended = False  # Its output has.
    _closing = False
    _turns = 0  # grows while callers keep coming

    def __init__(self, owner: LinkOwner) -> None:
        self._owner = owner
        self._program = str(owner.settings.target[0])
        self._lines = LineSplitter(owner.settings.limit)
        self._callers: dict[ClientCall, None] = {}  # those who wait, in order
        # What the pipe had no room for. The key is the call, while none of it is written.
        self._backlog: dict[object, bytes] = {}
        self._write_lock = threading.Lock()
        self._reading = threading.Lock()
        self._writing = threading.Lock()  # held while a thread works through the backlog
        self._stderr_ended = threading.Event()
        self._exited = threading.Event()
        unwanted: list[int] = []
        try:
            for _ in range(4):  # On 3.9, Popen leaks its own pipes when descriptors run out.
                unwanted += os.pipe()
            its_stdin, stdin, self._stdout, its_stdout, self._stderr, its_stderr = unwanted[:6]
            # Readable once the child is dead, even if a stray grandchild keeps the pipes open.
            self._stop, self._stop_signal = unwanted[6:]
            self._process = launch_child(owner.settings, its_stdin, its_stdout, its_stderr)
            unwanted = [its_stdin, its_stdout, its_stderr]
        except (OSError, ValueError, TypeError) as error:
            raise MCPError(CONNECTION_FAILED, f"Cannot start {self._program}: {error}") from error
        finally:
            for fd in unwanted:
                os.close(fd)
        self._stdin = io.FileIO(stdin, "w")
        if sys.platform != "win32":
            os.set_blocking(stdin, False)
        jobs = [self._await_exit, self._keep_stderr, self._stand_by]
        try:
            while jobs:
                owner.threads.spawn(jobs[0])
                del jobs[0]
        except MCPError:
            self._signal(force=True)
            for job in jobs[:-1]:  # They end at once, now that the child is dead.
                job()
            self._clean_up()
            raise

    # Writing

    def post(self, data: bytes, call: ClientCall | None = None) -> None:
        """Never blocks: what the pipe has no room for is left to a thread."""
        data += b"\n"
        with self._write_lock:
            done = 0
            if CAN_POLL and not (self._backlog or self._writing.locked()):
                try:
                    done = self._stdin.write(data) or 0
                except (OSError, ValueError):  # It is dead, or will never hear us again.
                    if call:
                        call.refused = True
                    if not self._closing:
                        self._signal(force=False)
                    return
            if done == len(data):
                return
            # A request leaves the backlog when it times out. Answers could pile up for ever.
            if call is None or call.id or has_room(self._backlog, len(data)):
                key = call if call and not done else object()
                self._backlog[key] = data[done:]
                if not self._writing.locked():
                    self._owner.threads.spawn(self._write_backlog)
                    self._writing.acquire()

    def _write_backlog(self) -> None:
        while True:
            with self._write_lock:
                if not self._backlog:
                    if self._closing:
                        self._stdin.close()
                    self._writing.release()
                    return
                rest = memoryview(self._backlog.pop(next(iter(self._backlog))))
            try:
                while rest and self._await(self._stdin.fileno(), write=True):
                    done = self._stdin.write(rest) or 0
                    rest = rest[done:]
            except (OSError, ValueError):
                self._signal(force=False)

    def release(self, call: ClientCall) -> bool:
        """A request is taken back if the server has seen none of it."""
        if call.reply or not call.id:
            return False
        with self._write_lock:
            return self._backlog.pop(call, None) is not None

    # Reading

    async def wait(self, call: ClientCall) -> None:
        if call.is_stream or not CAN_POLL:
            return await call.pause()
        self._turns += 1
        self._callers[call] = None  # first, so that a reader who is leaving sees us
        try:
            if self._reading.acquire(False):
                try:
                    # A dead server's last words are left to the standby.
                    while not (call.reply or call.inbox or self._is_over()):
                        if await call.ready(self._stdout, False, self._stop):
                            self._read()
                finally:
                    self._reading.release()
            if not (call.reply or call.inbox):
                await call.pause()
        finally:
            del self._callers[call]
            if self._callers:
                self._pass_on()

    def _is_over(self) -> bool:
        return self._ended or self._exited.is_set()

    def _pass_on(self) -> None:
        """Wake a caller to read next. If that one gives up meanwhile, the standby steps in."""
        if not (self._reading.locked() or self._is_over()):
            for call in list(self._callers):
                if not call.reply:
                    return call.wake()

    def _read(self) -> None:
        chunk = os.read(self._stdout, 65536)
        self._ended = not chunk
        for line in self._lines.feed(chunk):
            self._owner.receive(line)

    def _await(self, fd: int, write: bool = False) -> bool:
        """Block until `fd` is ready (True) or the child is dead."""
        return not CAN_POLL or wait_for_fd(fd, write, -1, self._stop)

    def _stand_by(self) -> None:
        while not self._ended:
            turns = self._turns
            time.sleep(0.01)
            if turns == self._turns:
                with self._reading:
                    while turns == self._turns and not self._ended:
                        if self._await(self._stdout):
                            self._read()
                        else:
                            self._ended = True
                self._pass_on()
        error = self._death()
        self._owner.retire(error)
        # Only now, so that a line which the death cut short fails no call.
        for line in self._lines.feed(b"\n"):
            self._owner.receive(line)
        self._owner.close(error)
        self._clean_up()

    def _keep_stderr(self) -> None:
        while self._await(self._stderr) and (chunk := os.read(self._stderr, 65536)):
            self.stderr = (self.stderr + chunk)[-STDERR_KEPT:]
        self._stderr_ended.set()

    # Ending

    def _death(self) -> MCPError:
        self._stderr_ended.wait(0.5)
        self._exited.wait(0.5)
        code = self._process.returncode
        how = "closed its output" if code is None else f"exited with code {code}"
        message = f"The server ({os.path.basename(self._program)}) {how}"
        last_words = self.stderr.decode("utf-8", "replace").strip()
        if last_words:
            message += f". Its stderr ends:\n{last_words}"
        return MCPError(CONNECTION_FAILED, message, {"exit_code": code, "stderr": last_words})

    def _await_exit(self) -> None:
        wait_for_process_tree(self._process)
        self._exited.set()
        os.close(self._stop_signal)
        for call in list(self._callers):
            call.wake()

    def _signal(self, force: bool) -> None:
        if not self._exited.is_set():  # or its number may be another's by now
            end_process_tree(self._process.pid, force)

    def close(self) -> None:
        with self._write_lock:
            self._closing = True
            if not self._writing.locked():
                self._stdin.close()
        grace = EXIT_GRACE if self._owner.revision else 0.1  # or it never got going
        if not self._exited.wait(grace):
            self._signal(force=False)
        if not self._exited.wait(EXIT_GRACE):
            self._signal(force=True)
        self._exited.wait(EXIT_GRACE)

    def _clean_up(self) -> None:
        """Close the descriptors, once no thread uses them."""
        self._exited.wait()
        self._stderr_ended.wait()
        with self._reading, self._writing:
            self._stdin.close()
            for fd in (self._stdout, self._stderr, self._stop):
                os.close(fd)
