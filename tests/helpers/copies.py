"""Single files made by `minimcp vendor`, and ways to run a program on one."""

import atexit
import functools
import os
import shutil
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

from support import ROOT

# After this, a program can start no thread or process, and load no socket or event loop.
BARE_HOST = """
import _thread, os, sys, threading
for module in (_thread, threading):
    for name in dir(module):
        if name.lstrip("_").startswith("start_"):
            setattr(module, name, None)
os.fork = None
for name in "asyncio concurrent ctypes select selectors socket _socket ssl subprocess".split():
    sys.modules[name] = None
"""


def vendor(*options, path=ROOT):
    """What the command writes to stdout."""
    command = [sys.executable, "-m", "minimcp", "vendor", *map(str, options)]
    env = {**os.environ, "PYTHONPATH": str(path)}
    return subprocess.check_output(command, env=env, cwd=ROOT.parent)


@functools.cache
def copy(*parts):
    """A folder that holds a minimcp.py of these parts."""
    folder = Path(tempfile.mkdtemp(prefix="minimcp-copy-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    vendor("-o", folder / "minimcp.py", *(f"--only={part}" for part in parts))
    return folder


def isolated_arguments(path, code):
    """For a Python with no site-packages and no environment, so only `path` can hold minimcp."""
    code = f"import sys; sys.path.insert(0, {str(path)!r})\n{textwrap.dedent(code)}"
    return ["-S", "-I", "-W", "error", "-c", code]


def isolated(path, code, given=""):
    """What the code prints."""
    command = [sys.executable, *isolated_arguments(path, code)]
    done = subprocess.run(command, input=given, capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stderr
    return done.stdout


def on_the_mini_file(script):
    """The command that runs a script with nothing but the standard library and the mini file."""
    code = f"import runpy; runpy.run_path({str(script)!r}, run_name='__main__')"
    return [sys.executable, *isolated_arguments(copy("mini"), code)]
