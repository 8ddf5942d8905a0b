"""Where tests find the project, the shared data and other people's programs."""

import socket
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


def existing(path, remedy):
    if not path.exists():
        pytest.skip(f"{path} is absent: {remedy}")
    return path


def shared(folder):
    """A folder of other people's test data, kept beside the checkout."""
    return existing(ROOT.parent / "shared" / folder, "see docs/testing.md")


def peer_python(name):
    return str(existing(ROOT / ".peers" / name / "bin" / "python", "run `make peers`"))


def node():
    return str(existing(ROOT / ".peers" / "node" / "bin" / "node", "run `make peers`"))


def npm_path(package):
    return existing(ROOT / ".peers" / "npm" / "node_modules" / package, "run `make peers`")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
