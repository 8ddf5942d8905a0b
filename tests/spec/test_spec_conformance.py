"""spec/conformance.py must be able to fail."""

import os
import subprocess
import sys

import pytest
from support import ROOT, node

from spec.launch import listening

CHECK = """
import sys, conformance
sys.exit(0 if conformance.run_suite("wrong", "2025-11-25", "server", "--url", sys.argv[1]) else 1)
"""


@pytest.mark.peers
def test_a_server_without_the_suites_tools_fails():
    path = os.pathsep.join([os.path.dirname(node()), os.environ["PATH"]])
    with listening(sys.executable, ROOT / "spec" / "fixture_server.py", "http", "PORT") as server:
        done = subprocess.run(
            [sys.executable, "-c", CHECK, f"{server.url}/mcp"],
            cwd=ROOT / "spec",
            env={**os.environ, "PATH": path},
            capture_output=True,
            text=True,
        )
    assert done.returncode == 1 and "FAILED tools-call-image" in done.stdout
    assert "FAILED ping" not in done.stdout
