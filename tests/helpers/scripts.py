"""Small stdio servers written inline, and a pipe to feed them."""

import json
import os
import subprocess
import sys
import textwrap

from rawclient import modern_request


def script(body, settings=""):
    head = f"import os, sys, time\nfrom minimcp import *\nserver = MCPServer({settings})\n"
    body = textwrap.dedent(body)
    return ["-c", head + body + ("" if "server.run(" in body else "\nserver.run()")]


def call(name, id=1, **arguments):
    message = modern_request("tools/call", {"name": name, "arguments": arguments}, id)
    return json.dumps(message, ensure_ascii=False).encode() + b"\n"


def pipe(command, data, **environment):
    """As `cat requests | server`. Returns the replies and stderr."""
    variables = {**os.environ, "PYTHONUNBUFFERED": "", **environment}
    done = subprocess.run(
        [sys.executable, *command], input=data, capture_output=True, env=variables, timeout=60
    )
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()], done.stderr.decode("latin-1")
