"""Runs the official conformance suite against minimcp's server and client: `make conformance`.

Every required scenario must pass. There is no list of expected failures.
"""

import os
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

sys.dont_write_bytecode = True

from launch import listening  # noqa: E402

ROOT = Path(__file__).resolve().parent.parent
SUITE = ROOT / ".peers/npm/node_modules/@modelcontextprotocol/conformance"
REQUIRED = {
    "2026-07-28": {"server": 37, "client": 32},
    "2025-11-25": {"server": 30, "client": 18},
}
SERVERS = {
    "built-in server": [ROOT / "spec/conformance_server.py", "PORT"],
    "uvicorn": ["-m", "uvicorn", "spec.conformance_server:app", "--port", "PORT"],
}
ENVIRONMENT = {**os.environ, "PYTHONPATH": str(ROOT), "PYTHONDONTWRITEBYTECODE": "1"}


def required_scenarios(revision, role):
    text = (SUITE / "requirements" / f"{revision}.yaml").read_text("utf-8")
    block = re.search(rf"^{role}:\n(.*?)^\w", text, re.M | re.S)[1]
    return re.findall(r"^  - (\S+)", block, re.M)


def passed_scenarios(output):
    """From the suite's summary. A scenario that was skipped, or checked nothing, has not passed."""
    return set(re.findall(r"^[✓✗] (\S+): [1-9]\d* passed, 0 failed", output, re.M))


def run_suite(label, revision, role, *arguments):
    command = ["node", SUITE / "dist/index.js", role, *arguments, "--requirements", revision]
    with tempfile.TemporaryDirectory() as folder:
        run = subprocess.run(
            command, cwd=folder, env=ENVIRONMENT, capture_output=True, encoding="utf-8", timeout=300
        )
    required = required_scenarios(revision, role)
    failed = sorted(set(required) - passed_scenarios(run.stdout))
    wanted, passed = REQUIRED[revision][role], len(required) - len(failed)
    print(f"{revision}  {label:<16} {passed}/{wanted}", flush=True)
    for name, warnings in re.findall(r"^✗ (\S+): .* (\d+) warnings$", run.stdout, re.M):
        if name in required:
            print(f"  {name}: {warnings} warnings")
    for name in failed:
        print(f"  FAILED {name}")
    if run.returncode and not failed or not passed:
        print(run.stdout[-2000:], run.stderr[-2000:])
    return run.returncode == 0 and passed == len(required) == wanted


def main():
    results = []
    for label, arguments in SERVERS.items():
        with listening(sys.executable, *arguments, env=ENVIRONMENT) as server:
            url = f"{server.url}/mcp"
            results += [run_suite(label, revision, "server", "--url", url) for revision in REQUIRED]
    client = shlex.join([sys.executable, str(ROOT / "spec/conformance_client.py")])
    for revision in REQUIRED:
        results.append(run_suite("client", revision, "client", "--command", client))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
