"""Logins kept in a file that only its owner can read."""

from __future__ import annotations

import contextlib
import os
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from typing import Protocol

from ...wire.codec import JsonObject, encode, loads
from .discovery import oauth_error

_TOKEN_FILE_VERSION = 1
TOKEN_LOCK_WAIT = 120  # seconds. Whoever holds the lock makes at most one request.


class TokenStorage(Protocol):
    def get(self, url: str, /) -> JsonObject | None:
        """The login to the MCP server at `url`."""

    def __setitem__(self, url: str, login: JsonObject, /) -> None:
        """Keep it, in place of the last."""


class FileTokenStorage:
    """Storage for `OAuth` that outlives the process. Several processes may share the file."""

    _holder: int | None = None  # the thread that has the lock

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = os.path.realpath(os.path.expanduser(path))

    def get(self, url: str) -> JsonObject | None:
        return self._read().get(url)

    def __setitem__(self, url: str, login: JsonObject) -> None:
        with self.locked():
            self._write({**self._read(), url: login})

    def logout(self, url: str | None = None) -> list[str]:
        """Forget the login to one server, or to all. Gives the URLs that were forgotten."""
        if not os.path.exists(self.path):
            return []
        with self.locked():
            servers = self._read()
            forgotten = [key for key in servers if url in (key, None)]
            for key in forgotten:
                del servers[key]
            self._write(servers)
        return forgotten

    def _read(self) -> dict[str, JsonObject]:
        try:
            with open(self.path, "rb") as file:
                content = loads(file.read())
            version = content["version"]
            if version != _TOKEN_FILE_VERSION:
                raise oauth_error(f"{self.path} has format version {version}, not 1")
            return {url: {**login} for url, login in content["servers"].items()}
        except FileNotFoundError:
            return {}
        except OSError as error:
            raise oauth_error(f"cannot read the logins: {error}") from None
        except (ValueError, LookupError, TypeError, AttributeError):
            raise oauth_error(
                f"{self.path} is not a token file; delete it and log in again"
            ) from None

    def _write(self, servers: dict[str, JsonObject]) -> None:
        descriptor, temporary = tempfile.mkstemp(dir=os.path.dirname(self.path))  # mode 0600
        try:
            with open(descriptor, "wb") as file:
                file.write(encode({"version": _TOKEN_FILE_VERSION, "servers": servers}))
                file.flush()
                os.fsync(descriptor)
            os.replace(temporary, self.path)
        except BaseException:
            os.remove(temporary)
            raise

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Keep every other thread and process from changing the file."""
        if self._holder == threading.get_ident():
            yield
            return
        try:
            os.makedirs(os.path.dirname(self.path), 0o700, exist_ok=True)
            descriptor = os.open(self.path + ".lock", os.O_RDWR | os.O_CREAT, 0o600)
            with open(descriptor, "rb"):
                _wait_for_file_lock(descriptor, self.path)
                try:
                    self._holder = threading.get_ident()
                    yield
                finally:
                    self._holder = None
                    # Closing would not unlock it while a forked process has the descriptor too.
                    _set_file_lock(descriptor, False)
        except OSError as error:
            raise oauth_error(f"cannot save the logins: {error}") from None


def _wait_for_file_lock(descriptor: int, path: str) -> None:
    deadline = time.monotonic() + TOKEN_LOCK_WAIT
    while time.monotonic() < deadline:
        try:
            return _set_file_lock(descriptor, True)
        except (BlockingIOError, PermissionError):  # POSIX and Windows, when it is taken
            time.sleep(0.01)
    raise OSError(f"another process keeps {path} locked")


def _set_file_lock(descriptor: int, locked: bool) -> None:
    if sys.platform == "win32":
        import msvcrt

        msvcrt.locking(descriptor, msvcrt.LK_NBLCK if locked else msvcrt.LK_UNLCK, 1)
    else:
        import fcntl

        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB if locked else fcntl.LOCK_UN)
