"""Runs a web server on loopback for the length of a `with` block."""

import contextlib
import socket
import subprocess
import tempfile
import time


def unused_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextlib.contextmanager
def listening(*command, port=None, **options):
    """Start a command, in which PORT stands for the port, and wait until it accepts connections.

    Yields the process, with `port`, `url` and `output()` added.
    """
    port = port or unused_port()
    words = [str(word).replace("PORT", str(port)) for word in command]
    with tempfile.TemporaryFile("a+b") as log:
        process = subprocess.Popen(
            words, stdin=subprocess.DEVNULL, stdout=log, stderr=log, **options
        )

        def output():
            log.seek(0)
            return log.read().decode("utf-8", "replace")

        process.port, process.url, process.output = port, f"http://127.0.0.1:{port}", output
        try:
            deadline = time.monotonic() + 60
            while not accepts(port):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"{words} did not start:\n{output()}")
                time.sleep(0.02)
            yield process
        finally:
            process.terminate()
            try:
                process.wait(15)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()
                raise RuntimeError(f"{words} did not stop on SIGTERM:\n{output()}") from None


def accepts(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
