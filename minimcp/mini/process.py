"""All that serving does to the process as a whole. docs/process.md lists it for users."""

from __future__ import annotations

import contextlib
import gc
import io
import os
import signal
import sys
import threading
from collections.abc import Iterator
from typing import Callable


class Streams:
    """Takes the standard streams for the protocol.

    Only messages may reach the client, and only we may read its own. So until `give_back`,
    descriptor 0 is empty and 1 is stderr: for prints, C libraries and child processes alike.
    """

    def __init__(self) -> None:
        empty = os.open(os.devnull, os.O_RDWR)  # first, to stand in for a closed stderr
        self.input = os.dup(0)
        self.output = os.dup(1)
        os.dup2(empty, 0)
        os.dup2(2, 1)
        if empty > 2:
            os.close(empty)
        self._stdout = sys.stdout
        self._flush()
        sys.stdout = sys.stderr
        if sys.platform != "win32":
            os.set_blocking(self.input, True)
            os.set_blocking(self.output, True)

    def _flush(self) -> None:
        if self._stdout:
            self._stdout.flush()

    def give_back(self) -> None:
        self._flush()
        # What a C library printed may still be in its buffer, and would follow our last reply.
        with contextlib.suppress(ImportError, OSError, AttributeError):
            import ctypes

            ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None).fflush(None)
        sys.stdout = self._stdout
        os.dup2(self.input, 0)
        os.dup2(self.output, 1)
        os.close(self.input)
        os.close(self.output)
        self.output = -1


def unbuffer_prints() -> None:
    """A handler that hangs may still print, and Python aborts at exit if it holds a buffer."""
    raw = io.FileIO(2, "w", closefd=False)
    sys.stdout = sys.stderr = io.TextIOWrapper(raw, errors="backslashreplace", write_through=True)


def flush_files() -> None:
    """Python closes forgotten files as it ends, but not those that a daemon thread can reach."""
    for item in gc.get_objects():
        if issubclass(type(item), (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom)):
            with contextlib.suppress(OSError, ValueError):
                if item.seekable():  # A pipe could block for good.
                    item.flush()


def on_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


@contextlib.contextmanager
def quick_switching() -> Iterator[None]:
    """Behind a tool that computes, each thread on a ping's way waits one interval for its turn."""
    interval = sys.getswitchinterval()
    sys.setswitchinterval(min(interval, 0.001))
    try:
        yield
    finally:
        sys.setswitchinterval(interval)


@contextlib.contextmanager
def handling_sigterm(handler: Callable[..., None]) -> Iterator[None]:
    """Unless the program has a handler of its own. A tool's forked worker still dies of it."""

    def restore() -> None:
        if signal.getsignal(signal.SIGTERM) is handler:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)

    if on_main_thread() and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
        signal.signal(signal.SIGTERM, handler)
        if sys.platform != "win32":
            os.register_at_fork(after_in_child=restore)
            _hold_sigterm_during_forks()
    try:
        yield
    finally:
        restore()


def _hold_sigterm_during_forks() -> None:
    """One that reached a child before it had restored the default would be lost."""
    if sys.platform != "win32":
        forking = threading.local()

        def hold() -> None:
            forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])

        def let_through() -> None:
            signal.pthread_sigmask(signal.SIG_SETMASK, forking.mask)

        os.register_at_fork(before=hold, after_in_parent=let_through, after_in_child=let_through)


def interrupt_main_thread(our_handler: Callable[..., None]) -> None:
    """SIGINT may be ignored, so SIGTERM is better, unless the program handles that itself."""
    if sys.platform == "win32":
        signal.raise_signal(signal.SIGINT)
    else:
        is_ours = signal.getsignal(signal.SIGTERM) == our_handler
        number = signal.SIGTERM if is_ours else signal.SIGINT
        signal.pthread_kill(threading.main_thread().ident or 0, number)
