"""Starts another program's HTTP server, and waits until it listens."""

import contextlib
import os
import socket
import subprocess
import time


@contextlib.contextmanager
def listening(command, port, path):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, env={**os.environ, "PORT": str(port)}, **quiet) as process:
        try:
            while True:
                assert process.poll() is None
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.05)
            yield f"http://127.0.0.1:{port}{path}"
        finally:
            process.kill()
