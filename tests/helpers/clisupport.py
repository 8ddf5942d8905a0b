"""Runs the command line and the examples as a user does, and stands in for what they reach."""

import contextlib
import http.server
import json
import os
import subprocess
import sys
import threading

from support import ROOT

EXAMPLES = ROOT / "examples"
HELLO = EXAMPLES / "hello.py"
COMMAND = [sys.executable, "-m", "minimcp"]


def environment(**more):
    """The command line is only in the package, whichever copy the other tests are aimed at."""
    return {**os.environ, "PYTHONPATH": str(ROOT), "PYTHONIOENCODING": "utf-8", **more}


def cli(*words, code=0, given="", env=None, cwd=ROOT):
    done = subprocess.run(
        [*COMMAND, *map(str, words)],
        input=given,
        capture_output=True,
        encoding="utf-8",
        env=environment(**(env or {})),
        cwd=cwd,
        timeout=60,
    )
    assert done.returncode == code, done.stdout + done.stderr
    return done


def failure(*words, code=1, **options):
    """The one line with which a command fails."""
    done = cli(*words, code=code, **options)
    assert done.stdout == "" and done.stderr.count("\n") == 1, done.stdout + done.stderr
    return done.stderr


@contextlib.contextmanager
def serving(*command, env=None):
    """Starts an HTTP server, and gives the URL at the end of the first line that it prints."""
    with subprocess.Popen(
        [*map(str, command)],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        env=env,
    ) as process:
        try:
            line = process.stdout.readline()
            assert "http://" in line, line + process.stdout.read()
            yield line.split()[-1]
        finally:
            process.terminate()


@contextlib.contextmanager
def web_api(answer):
    """A local API. `answer(path, headers, body)` gives the status and the JSON."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, document = answer(self.path, self.headers, json.loads(body or "null"))
            data = json.dumps(document).encode()
            self.send_response(status)
            self.send_header("Content-Length", str(len(data)))
            self.end_headers()
            self.wfile.write(data)

        do_GET = do_POST

        def log_message(self, *arguments):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def scripted_model(*calls):
    """An API whose model makes these calls one by one, and then repeats all their results."""

    def answer(path, headers, body):
        results = [turn["content"] for turn in body["messages"] if turn["role"] == "tool"]
        message = {"role": "assistant", "content": " | ".join(results)}
        if len(results) < len(calls):
            name, arguments = calls[len(results)]
            function = {"name": name, "arguments": json.dumps(arguments)}
            call = {"id": f"call{len(results)}", "type": "function", "function": function}
            message = {"role": "assistant", "tool_calls": [call]}
        return 200, {"choices": [{"message": message}]}

    return web_api(answer)
