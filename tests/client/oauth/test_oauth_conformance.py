"""The official conformance suite's client scenarios, most of which are about OAuth."""

import os
import re
import subprocess
import sys

import pytest
from support import ROOT, node, npm_path


@pytest.mark.peers
@pytest.mark.parametrize("revision, required", [("2026-07-28", 32), ("2025-11-25", 18)])
def test_every_required_client_scenario_passes(revision, required, tmp_path):
    runner = npm_path("@modelcontextprotocol/conformance") / "dist" / "index.js"
    command = f"{sys.executable} {ROOT / 'spec' / 'conformance_client.py'}"
    done = subprocess.run(
        [node(), os.fspath(runner), "client", "--command", command, "--requirements", revision],
        capture_output=True,
        encoding="utf-8",
        cwd=tmp_path,
    )
    summary = done.stdout.partition("SUITE SUMMARY")[2]
    assert done.returncode == 0, summary or done.stderr
    # The runner also tries extensions, which it lists apart and does not score.
    unscored = set(re.findall(r"^  [✓✗] (\S+) \(", summary, re.M))
    passed = set(re.findall(r"^✓ (\S+): [1-9]\d* passed, 0 failed$", summary, re.M))
    assert len(passed - unscored) == required, summary
    assert "auth/client-credentials-basic" in passed
