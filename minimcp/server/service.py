"""A transport from its start to its orderly end."""

from __future__ import annotations

import _thread
import os
import sys
import time

from ..base.codes import SERVER_BUSY
from ..core.jsonrpc import MCPError
from .threads import Reader

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

    from .call import Call
    from .engine import Engine


class Service:
    """What `MCPServer.start` returns. A transport fills in the methods at the end."""

    sigterm_patience = float("inf")

    def __init__(self, engine: Engine, shutdown_timeout: float) -> None:
        self.engine = engine
        self.shutdown_timeout = shutdown_timeout
        self.stuck = False  # Some handler would not end.
        self._foreground = self._interrupts = False
        self._deadline = float("inf")
        self._stopping = _thread.allocate_lock()
        self._finishing = _thread.allocate_lock()
        self._drained = _thread.allocate_lock()
        self._drained.acquire()

    def begin(self) -> None:
        runtime = self.engine.runtime
        try:
            runtime.open(pumps=runtime.pumped or self._foreground)
        except BaseException:
            self.release()
            raise
        self.reader = Reader(runtime.workers, self.step)
        self.prepare()
        self.reader.start()

    def __enter__(self) -> Any:
        return self

    def __exit__(self, *error: object) -> None:
        self.stop()

    def stop(self) -> None:
        """Take no more requests, finish those under way, and leave the lifespan."""
        self.ask_to_stop()
        self.wait()

    def ask_to_stop(self, here: bool = False) -> None:
        """It takes no lock that others hold, so a signal handler may call it.

        It returns at once, unless this thread has nothing else to do and offers to do the work
        `here`, which spares a thread that there may be no memory for.
        """
        if self._stopping.acquire(blocking=False):
            self._drain() if here else _apart(self._drain)

    def wait(self) -> None:
        """Block until the transport has ended, running serial handlers if they are ours."""
        runtime = self.engine.runtime
        # On Windows, Ctrl-C does not interrupt a wait that has no time-out.
        timeout = 0.5 if sys.platform == "win32" else None
        while self._drained.locked() and runtime.pumper == _thread.get_ident():
            runtime.pump(timeout)
        while not self._drained.acquire(timeout=timeout or -1):
            pass
        self._drained.release()
        if self._finishing.acquire(blocking=False):
            self.reader.close()
            try:
                runtime.close()
            finally:
                self.release()

    def run(self) -> None:
        """Serve in the foreground, until the input ends or a signal says so."""
        import _signal  # type: ignore[import-not-found]  # `signal` would load `enum`.
        import threading

        self._foreground = True
        ours = threading.current_thread() is threading.main_thread()
        self._interrupts = ours and self.engine.runtime.serial
        ours = ours and _signal.getsignal(_signal.SIGTERM) == _signal.SIG_DFL

        def on_signal(*details: object) -> None:
            if self.stuck and self._interrupts:
                raise KeyboardInterrupt
            self._deadline = min(self._deadline, time.monotonic() + self.sigterm_patience)
            self.ask_to_stop()

        def restore() -> None:
            if _signal.getsignal(_signal.SIGTERM) is on_signal:
                _signal.signal(_signal.SIGTERM, _signal.SIG_DFL)

        if ours:
            _signal.signal(_signal.SIGTERM, on_signal)
            _restore_across_forks(_signal, restore)  # A tool's forked worker must die of it.
        # Behind a tool that computes, each thread on a ping's way waits this long for its turn.
        interval = sys.getswitchinterval()
        sys.setswitchinterval(min(interval, 0.001))
        try:
            self.begin()
            self.wait()
        except KeyboardInterrupt:
            self.shutdown_timeout = 0
            self.stop() if hasattr(self, "reader") else None
        finally:
            sys.setswitchinterval(interval)
            restore()

    def _drain(self) -> None:
        runtime = self.engine.runtime
        try:
            self.quiesce()
            # Sending can block for good, so each round of it has a thread of its own.
            if self.calls():
                _apart(self._end_waits)
            # Handlers that are running now belong to another transport, if there is one.
            busy = runtime.busy if runtime.users == 1 else int

            def left() -> int:
                return self.unanswered() + busy()

            if runtime.users == 1 and self.engine.dialogues:
                _apart(self._end_waits)
            self._linger(left, lambda: self.shutdown_timeout * (time.monotonic() < self._deadline))
            if self.calls() or self.engine.dialogues:
                _apart(self._cancel_calls)
            self._linger(left, lambda: 0.25)
            self.stuck = bool(runtime.busy())
            self.finish()
            if self._interrupts and runtime.threads.active:
                _interrupt_main()  # The handler holds the very thread of run().
        finally:
            self._drained.release()
            runtime.post(int)  # wakes the pump

    def _linger(self, count: Callable[[], int], patience: Callable[[], float]) -> None:
        """Wait for a count to reach zero, for as long as it keeps falling."""
        least, since = count(), time.monotonic()
        while (left := count()) and time.monotonic() < since + patience():
            if left < least:
                least, since = left, time.monotonic()
            time.sleep(0.002)

    def _end_waits(self) -> None:
        for call in self.calls():
            if call.method == "subscriptions/listen":
                self.engine.subscriptions.end(call)
        for dialogue in list(self.engine.dialogues.values()):
            if self.engine.runtime.users == 1 or dialogue.call in self.calls():
                dialogue.abort(MCPError(SERVER_BUSY, "The server is shutting down"))

    def _cancel_calls(self) -> None:
        self._end_waits()  # in case the thread that was to do it has not run yet
        for call in self.calls():
            call.cancel(MCPError(SERVER_BUSY, "The server shut down before the call ended"))
        if self.engine.runtime.users == 1:
            for dialogue in list(self.engine.dialogues.values()):
                dialogue.call.abandon()

    def prepare(self) -> None:
        """The lifespan is entered and `reader` is set, but nothing is read yet."""

    def step(self) -> bool:
        """Read and serve something. See Reader."""
        raise NotImplementedError

    def quiesce(self) -> None:
        """Take no more requests."""

    def calls(self) -> list[Call]:
        raise NotImplementedError

    def unanswered(self) -> int:
        """How many requests have a reply that is not yet written."""
        raise NotImplementedError

    def finish(self) -> None:
        """No reply is owed any more."""

    def release(self) -> None:
        """Give back the descriptors."""


def _restore_across_forks(signals: Any, restore: Callable[[], None]) -> None:
    """SIGTERM is held back during a fork, or one that came before `restore` would be lost."""
    masks: dict[int, Any] = {}

    def hold() -> None:
        masks[_thread.get_ident()] = signals.pthread_sigmask(signals.SIG_BLOCK, [signals.SIGTERM])

    def let_through() -> None:
        signals.pthread_sigmask(signals.SIG_SETMASK, masks.pop(_thread.get_ident()))

    if sys.platform != "win32":
        os.register_at_fork(after_in_child=restore)
        os.register_at_fork(before=hold, after_in_parent=let_through, after_in_child=let_through)


def _apart(function: Callable[[], object]) -> None:
    """Call it on a new thread, or here if there is none to be had."""
    try:
        _thread.start_new_thread(function, ())
    except RuntimeError:
        function()


def _interrupt_main() -> None:
    import signal
    import threading

    if sys.platform == "win32":
        signal.raise_signal(signal.SIGINT)
    else:
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)
