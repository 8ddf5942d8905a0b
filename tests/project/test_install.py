"""A new user's first steps, outside the checkout. The build tools come from the package index."""

import json
import os
import shutil
import subprocess
import sys
import venv

import pytest
from support import ROOT

pytestmark = pytest.mark.peers


def run(*command, cwd):
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run([*map(str, command)], cwd=cwd, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def wheel(source):
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", ".", cwd=source)
    return next(source.glob("*-py3-none-any.whl"))


def git_url(source):
    author = "-c user.name=test -c user.email=test@example.com -c commit.gpgsign=false"
    for words in ("init", "add .", f"{author} commit -m test"):
        run("git", *words.split(), cwd=source)
    return f"git+{source.as_uri()}"


@pytest.mark.parametrize("package", [wheel, git_url])
def test_it_installs_alone_and_serves(tmp_path, package):
    source, home, env = tmp_path / "source", tmp_path / "home", tmp_path / "env"
    shutil.copytree(ROOT / "minimcp", source / "minimcp")
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, source)
    home.mkdir()
    shutil.copy(ROOT / "examples" / "hello.py", home)
    venv.create(env, symlinks=os.name == "posix")
    programs = env / ("bin" if os.name == "posix" else "Scripts")
    python, minimcp = (shutil.which(name, path=programs) for name in ("python", "minimcp"))
    assert minimcp is None

    pip = [sys.executable, "-m", "pip", "--python", python]
    run(*pip, "install", package(source), cwd=home)
    shutil.rmtree(source / "minimcp")
    installed = json.loads(run(*pip, "list", "--format=json", cwd=home))
    assert [each["name"].replace("_", "-") for each in installed] == ["minimcp-stdlib"]
    assert len([*env.rglob("minimcp/py.typed"), *env.rglob("minimcp/__init__.pyi")]) >= 2

    minimcp = programs / "minimcp"
    assert run(minimcp, "call", "hello.py", "add", "a=2", "b=3", cwd=home) == "5\n"
    entry = json.loads(run(minimcp, "config", "hello.py", cwd=home))["mcpServers"]["hello"]
    assert os.path.dirname(entry["command"]) == str(programs) and "env" not in entry
    run(minimcp, "vendor", "-o", "copy_of_it.py", cwd=home)
    assert run(python, "-S", "-c", "from copy_of_it import Client; print(1)", cwd=home) == "1\n"
