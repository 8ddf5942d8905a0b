"""Starting a child process, and ending it together with all that it started."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Mapping
from typing import Any

from .settings import ClientSettings

# What a program needs to start and to find its files. Secrets stay with the parent.
_INHERITED_VARIABLES = (
    "HOME LANG LC_ALL LC_CTYPE LOGNAME PATH SHELL TERM TMPDIR TZ USER"
    " APPDATA COMSPEC HOMEDRIVE HOMEPATH LOCALAPPDATA PATHEXT PROCESSOR_ARCHITECTURE PROGRAMFILES"
    " SYSTEMDRIVE SYSTEMROOT TEMP TMP USERNAME USERPROFILE"
).split()


def batch_command_line(argv: list[str]) -> str:
    """For a .cmd file such as npx. Only cmd.exe can run it, and to that & and % are syntax."""
    words = []
    for word in argv:
        if "\n" in word or "\r" in word:
            raise ValueError("a batch file cannot take a line break in an argument")
        word = re.sub(r'(\\+)(?="|$)', r"\1\1", word)  # or the program would see an escaped quote
        # Quotes do not stop %NAME%, and % has no escape here. An empty slice of %cd% after each
        # one keeps it from pairing with the next.
        words.append('"' + word.replace('"', '""').replace("%", "%%cd:~,%") + '"')
    shell = os.environ.get("SYSTEMROOT", r"C:\Windows") + r"\System32\cmd.exe"
    # Slices on, !NAME! off, no AutoRun.
    return f'"{shell}" /e:ON /v:OFF /d /c "{" ".join(words)}"'


def child_variables(given: Mapping[str, str] | None) -> dict[str, str]:
    variables = {name: os.environ[name] for name in _INHERITED_VARIABLES if name in os.environ}
    variables.update(given or {})
    return variables


def launch_child(
    settings: ClientSettings,
    stdin: int,
    stdout: int,
    stderr: int,
) -> subprocess.Popen[bytes]:
    variables = child_variables(settings.env)
    argv: Any = list(map(os.fspath, settings.target))
    flags = 0
    if sys.platform == "win32":
        flags = subprocess.CREATE_NO_WINDOW
        argv[0] = shutil.which(argv[0], path=variables.get("PATH")) or argv[0]
        if argv[0].lower().endswith((".cmd", ".bat")):
            argv = batch_command_line(argv)
    return subprocess.Popen(
        argv,
        stdin=stdin,
        stdout=stdout,
        stderr=stderr,
        env=variables,
        cwd=settings.cwd,
        start_new_session=True,  # its own group, so that what it starts can be ended with it
        creationflags=flags,
    )


def end_process_tree(pid: int, force: bool) -> None:
    if sys.platform == "win32":
        command = ["taskkill", "/T", "/F", "/PID", str(pid)]
        subprocess.run(command, capture_output=True, creationflags=subprocess.CREATE_NO_WINDOW)
    else:
        with contextlib.suppress(OSError):
            os.killpg(pid, signal.SIGKILL if force else signal.SIGTERM)


def wait_for_process_tree(process: subprocess.Popen[bytes]) -> None:
    """Wait for it to exit, then end what it left: a launcher such as npx or a shell dies first."""
    process.wait()
    if sys.platform != "win32":
        with contextlib.suppress(OSError):  # raised once the group is empty
            os.killpg(process.pid, signal.SIGTERM)
            for _ in range(50):
                time.sleep(0.01)
                os.killpg(process.pid, 0)
            os.killpg(process.pid, signal.SIGKILL)
