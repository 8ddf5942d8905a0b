"""Who is timed, and how each one's processes are started and stopped."""

import json
import os
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import minimcp
from minimcp.cli.measure import BARE_PIPE, BARE_SOCKET, RawPipe

from .cases import REVISION

ROOT = Path(__file__).resolve().parent.parent
PEERS = ROOT / ".peers"


class Subject(NamedTuple):
    label: str
    environment: str  # a folder of .peers, made from requirements/peer-NAME.txt
    module: str  # in bench/servers
    style: str = "-"
    eras: tuple = ("modern", "legacy")


SUBJECTS = {
    "bare": Subject("Bare echo", "plain", ""),
    "floor": Subject("Floor", "plain", "floor"),
    "minimcp": Subject("minimcp", "plain", "with_minimcp"),
    "orjson": Subject("minimcp + orjson", "orjson", "with_minimcp"),
    "uvloop": Subject("minimcp + uvloop", "uvloop", "with_minimcp"),
    "fast": Subject("minimcp + both", "fast", "with_minimcp"),
    "sdk": Subject("SDK, tuned", "sdk2", "with_sdk", "tuned"),
    "sdk-def": Subject("SDK, def tools", "sdk2", "with_sdk", "def"),
    "fastmcp": Subject("FastMCP", "fastmcp", "with_fastmcp"),
    "zeromcp": Subject("zeromcp", "zeromcp", "with_zeromcp", eras=("legacy",)),
    "zeromcp-async": Subject(
        "zeromcp, async loop", "zeromcp", "with_zeromcp", "async", ("legacy",)
    ),
    "typescript": Subject("TypeScript SDK", "node", "with_typescript"),
}
OURS = ("minimcp", "orjson", "uvloop", "fast")
SETTINGS = {
    "FASTMCP_LOG_ENABLED": "false",
    "FASTMCP_TELEMETRY_MODE": "off",
    "FASTMCP_CHECK_FOR_UPDATES": "off",
    "NODE_ENV": "production",
}


def python_of(environment):
    return str(PEERS / environment / "bin" / "python")


def installed(name):
    if name == "typescript":
        return (PEERS / "node/bin/node").exists() and (PEERS / "npm/done").exists()
    return os.path.exists(python_of(SUBJECTS[name].environment))


def versions(names):
    """Of the interpreters and the packages that matter, as they are installed."""

    def output(*command):
        return subprocess.check_output(command, text=True).split()[-1].lstrip("v")

    found = {"minimcp": minimcp.__version__}
    for environment in sorted({"web", *(SUBJECTS[name].environment for name in names)} - {"node"}):
        for path in sorted((PEERS / environment).glob("lib/*/site-packages/*.dist-info")):
            package, _, version = path.stem.partition("-")
            if package in "mcp fastmcp zeromcp pydantic orjson uvloop uvicorn gunicorn".split():
                found[package] = version
        if os.path.exists(python_of(environment)):
            python = output(python_of(environment), "--version")
            if found.setdefault("Python", python) != python:
                raise SystemExit(f".peers/{environment} has another Python than the rest: {python}")
    if "typescript" in names:
        manifest = PEERS / "npm/node_modules/@modelcontextprotocol/server/package.json"
        found["@modelcontextprotocol/server"] = json.loads(manifest.read_text())["version"]
        found["Node"] = output(PEERS / "node/bin/node", "--version")
    return found


class Stage:
    """Runs subjects from a copy of the source, and keeps them running between their turns.

    The copy is compiled to bytecode, as pip compiles the peers, and nothing of the caller's
    environment reaches a subject.
    """

    def __init__(self):
        self.folder = tempfile.TemporaryDirectory(prefix="minimcp-bench-")
        path = Path(self.folder.name)
        for package in ("minimcp", "bench"):
            ignore = shutil.ignore_patterns("__pycache__")
            shutil.copytree(ROOT / package, path / package, ignore=ignore)
        (path / "node_modules").symlink_to(PEERS / "npm" / "node_modules")
        self.log = open(path / "stderr", "ab")
        env = {"PATH": os.defpath, "HOME": str(path), "LANG": "C.UTF-8", **SETTINGS}
        # Linux schedules each session as a group, so all subjects stay in the driver's.
        self.options = {"cwd": path, "env": env, "stderr": self.log, "start_new_session": False}
        compiling = [python_of("plain"), "-m", "compileall", "-q", "minimcp", "bench"]
        subprocess.run(compiling, check=True, **self.options)
        self.pipes, self.servers, self.hot = {}, {}, set()

    def command(self, name, transport, toolset, port=0):
        subject = SUBJECTS[name]
        python = python_of("web" if transport in ("asgi", "wsgi") else subject.environment)
        arguments = [transport, toolset, subject.style, str(port)]
        if name == "bare":
            return [python, "-c", BARE_PIPE if transport == "stdio" else BARE_SOCKET]
        if name == "typescript":
            return [str(PEERS / "node/bin/node"), "bench/servers/with_typescript.mjs", *arguments]
        if transport == "wsgi":  # Only the threaded worker keeps connections.
            flags = f"-b 127.0.0.1:{port} --threads 4 --keep-alive 600 --log-level critical"
            app = f"bench.servers.with_minimcp:wsgi({toolset!r})"
            return [python, "-m", "gunicorn", *flags.split(), app]
        return [
            python,
            "-c",
            f"from bench.servers.{subject.module} import main; main()",
            *arguments,
        ]

    def launch(self, name, toolset):
        return RawPipe(self.command(name, "stdio", toolset), **self.options)

    def pipe(self, name, toolset, era, pinned):
        key = name, toolset, era, pinned
        if key not in self.pipes:
            self.pipes[key] = self.launch(name, toolset)
            self.pipes[key].greet(REVISION[era])
        return self.pipes[key]

    def worker(self, name):
        """A process in the subject's environment that times what happens inside it."""
        if name not in self.pipes:
            subject = SUBJECTS[name]
            command = [python_of(subject.environment), "-m", "bench.servers.worker"]
            self.pipes[name] = RawPipe([*command, subject.module, subject.style], **self.options)
            self.pipes[name].greet(REVISION["modern"])
        return self.pipes[name]

    def server(self, name, transport, case, pinned):
        """The URL and process id of an HTTP server."""
        if name not in OURS and transport != "sse":  # A peer has one way to serve Streamable HTTP.
            transport = "http-stream" if case.progress else "http"
        key = name, transport, case.toolset, pinned
        if name == "bare":  # It serves a single connection.
            key += (len(self.servers),)
        if key not in self.servers:
            with socket.create_server(("127.0.0.1", 0)) as probe:
                port = probe.getsockname()[1]
            command = self.command(name, transport, case.toolset, port)
            process = subprocess.Popen(command, stdout=subprocess.PIPE, **self.options)
            path = "sse" if transport == "sse" else "mcp"
            self.servers[key] = f"http://127.0.0.1:{port}/{path}", process
            if name == "bare":
                return process.stdout.readline().decode().strip(), process.pid
            await_port(port, process)
        return self.servers[key][0], self.servers[key][1].pid

    def errors(self):
        """What the subjects have written to stderr since this was last asked."""
        text = Path(self.log.name).read_text(errors="replace")
        self.log.truncate(0)
        return text[-2000:]

    def stop_all(self):
        for pipe in self.pipes.values():
            pipe.close()
        for _, process in self.servers.values():
            process.terminate()
        for _, process in self.servers.values():
            try:
                process.wait(3)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()
            process.stdout.close()
        self.pipes, self.servers = {}, {}

    def close(self):
        self.stop_all()
        self.log.close()
        self.folder.cleanup()


def await_port(port, process):
    end = time.monotonic() + 60
    while process.poll() is None and time.monotonic() < end:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.01)
    raise ConnectionError("the server did not start")
