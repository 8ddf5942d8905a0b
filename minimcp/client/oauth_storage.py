"""Logins kept in a file that only its owner can read."""

from __future__ import annotations

import contextlib
import os
import sys
import tempfile
import threading
import time
from collections.abc import Iterator

from ..wire.codec import encode, loads
from .oauth_discovery import oauth_error

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_TOKEN_FILE_VERSION = 1
TOKEN_LOCK_WAIT = 120  # seconds. Whoever holds the lock makes at most one request.


class FileTokenStorage:
    """Storage for `OAuth` that outlives the process. Several processes may share the file."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = os.path.realpath(os.path.expanduser(path))
        self._holder: int | None = None  # the thread that has the lock

    def get(self, url: str) -> Any:
        return self._read().get(url)

    def __setitem__(self, url: str, login: dict[str, Any]) -> None:
        self._change(url, login)

    def logout(self, url: str | None = None) -> list[str]:
        """Forget the login to one server, or to all. Gives the URLs that were forgotten."""
        return self._change(url, None) if os.path.exists(self.path) else []

    def _read(self) -> dict[str, Any]:
        try:
            with open(self.path, "rb") as file:
                content = loads(file.read())
            if content["version"] != _TOKEN_FILE_VERSION:
                raise oauth_error(f"{self.path} has format version {content['version']}, not 1")
            return {url: {**login} for url, login in {**content["servers"]}.items()}
        except FileNotFoundError:
            return {}
        except OSError as error:
            raise oauth_error(f"cannot read the logins: {error}") from None
        except (ValueError, LookupError, TypeError):
            raise oauth_error(
                f"{self.path} is not a token file; delete it and log in again"
            ) from None

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Keep every other thread and process from changing the file."""
        if self._holder == threading.get_ident():
            yield
            return
        try:
            os.makedirs(os.path.dirname(self.path), 0o700, exist_ok=True)
            with _file_lock(self.path + ".lock"):
                try:
                    self._holder = threading.get_ident()
                    yield
                finally:
                    self._holder = None
        except OSError as error:
            raise oauth_error(f"cannot save the logins: {error}") from None

    def _change(self, url: str | None, login: dict[str, Any] | None) -> list[str]:
        with self.locked():
            before = self._read()
            after = {key: before[key] for key in before if url is not None and key != url}
            self._write({**after, url: login} if login else after)
        return [key for key in before if key not in after]

    def _write(self, servers: dict[Any, Any]) -> None:
        descriptor, temporary = tempfile.mkstemp(dir=os.path.dirname(self.path))  # mode 0600
        try:
            with open(descriptor, "wb") as file:
                file.write(encode({"version": _TOKEN_FILE_VERSION, "servers": servers}))
                file.flush()
                os.fsync(descriptor)
            os.replace(temporary, self.path)
        finally:
            with contextlib.suppress(FileNotFoundError):
                os.remove(temporary)


@contextlib.contextmanager
def _file_lock(path: str) -> Iterator[None]:
    deadline = time.monotonic() + TOKEN_LOCK_WAIT
    with open(os.open(path, os.O_RDWR | os.O_CREAT, 0o600), "rb") as file:
        while True:
            try:
                _set_file_lock(file.fileno(), True)
                break
            except (BlockingIOError, PermissionError):  # POSIX and Windows, when it is taken
                if time.monotonic() > deadline:
                    raise OSError(f"another process keeps {path} locked") from None
                time.sleep(0.01)
        try:
            yield
        finally:
            # Closing would not unlock it while a forked process has the descriptor too.
            _set_file_lock(file.fileno(), False)


def _set_file_lock(descriptor: int, locked: bool) -> None:
    if sys.platform == "win32":
        import msvcrt

        msvcrt.locking(descriptor, msvcrt.LK_NBLCK if locked else msvcrt.LK_UNLCK, 1)
    else:
        import fcntl

        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB if locked else fcntl.LOCK_UN)
