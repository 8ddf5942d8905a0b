"""How the deployment tests start web servers and talk to deployed_app.py."""

import contextlib
import json
import os
import sys

from support import ROOT

from spec import run
from spec.launch import listening

LEGACY = "2025-11-25"


def web_server(command, grace=1, **variables):
    """`command` is "uvicorn ..." or "gunicorn ...", without the address."""
    words = command.split()
    if words[0] == "uvicorn":
        words += ["--port", "PORT", "--timeout-graceful-shutdown", grace]
    else:
        words += ["--bind", "127.0.0.1:PORT", "--graceful-timeout", grace]
    folders = [os.environ["PYTHONPATH"], str(ROOT / "tests" / "peers"), str(ROOT / "spec")]
    environment = {**os.environ, **variables, "PYTHONPATH": os.pathsep.join(folders)}
    return listening(sys.executable, "-m", *words, env=environment, cwd=ROOT / "tests" / "helpers")


class Caller(run.Player):
    def start(self, method, **params):
        self.send(json.dumps({"id": 1, "method": method, "params": params}))
        return self.receive(30)

    def call(self, name, **params):
        """The first message that the call brings."""
        return self.start("tools/call", name=name, **params)


@contextlib.contextmanager
def calling(url, revision):
    with contextlib.closing(run.Http(url, revision, 30)) as wire:
        caller = Caller(run.Transcript("", capabilities='{"roots": {}}'), revision, wire)
        caller.play()  # the handshake
        yield caller


def text_of(reply):
    assert not reply["result"].get("isError"), reply
    return reply["result"]["content"][0]["text"]


def answering(asked):
    answers = dict.fromkeys(asked["result"]["inputRequests"], {"roots": []})
    return {"requestState": asked["result"]["requestState"], "inputResponses": answers}
