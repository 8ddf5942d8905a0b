"""Logins kept in a file that only its owner can read."""

from __future__ import annotations

import contextlib
import os
import sys
import tempfile

from ..wire.codec import encode, loads
from .oauth_discovery import oauth_error

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_TOKEN_FILE_VERSION = 1


class FileTokenStorage:
    """Storage for `OAuth` that outlives the process. Several processes may share the file."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = os.path.realpath(os.path.expanduser(path))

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

    def _change(self, url: str | None, login: dict[str, Any] | None) -> list[str]:
        try:
            os.makedirs(os.path.dirname(self.path), 0o700, exist_ok=True)
            # Without the lock, two processes that save at once would lose one's login.
            with open(os.open(self.path + ".lock", os.O_RDWR | os.O_CREAT, 0o600), "rb") as lock:
                _lock_until_closed(lock.fileno())
                before = self._read()
                after = {key: before[key] for key in before if url is not None and key != url}
                self._write({**after, url: login} if login else after)
        except OSError as error:
            raise oauth_error(f"cannot save the logins: {error}") from None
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


def _lock_until_closed(descriptor: int) -> None:
    if sys.platform == "win32":
        import msvcrt

        msvcrt.locking(descriptor, msvcrt.LK_LOCK, 1)
    else:
        import fcntl

        fcntl.flock(descriptor, fcntl.LOCK_EX)
