"""OAuth at the command line, against a local mock. The test plays the browser."""

import json
import os
import subprocess
import sys

import pytest
from clisupport import COMMAND, cli, environment, failure, web_api
from mock_login import Handler, Mock, visit


@pytest.fixture
def protected():
    assert Handler.protocol_version == "HTTP/1.0"  # `bench` must connect anew for each request.
    with Mock() as mock:
        yield mock
        mock.shutdown()


@pytest.fixture
def home(tmp_path):
    return {"XDG_CONFIG_HOME": str(tmp_path), "BROWSER": f'"{sys.executable}" -c pass %s'}


def approve(mock, lines):
    page = next(word for line in lines for word in line.split() if "/authorize?" in word)
    assert visit(mock.approve(page)) == 200


def test_log_in_call_refresh_and_log_out(protected, home, tmp_path):
    call = ("call", protected.url, "ping")
    assert f"minimcp login {protected.url}" in failure(*call, env=home)
    assert {path for path, _, _ in protected.requests} == {"/mcp"}

    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    login = [*COMMAND, "login", protected.url]
    with subprocess.Popen(login, env=environment(**home), **pipes) as process:
        approve(protected, process.stderr)
        assert process.communicate()[0] == "Logged in\n"
    tokens = tmp_path / "minimcp" / "tokens.json"
    assert os.name != "posix" or tokens.stat().st_mode & 0o777 == 0o600

    protected.valid.clear()
    done = cli(*call, "--trace", env=home)
    assert done.stdout == "pong\n" and "SECRET" not in done.stderr
    assert protected.grants == ["authorization_code", "refresh_token"]
    assert json.loads(cli("bench", protected.url, "--json", "--count", 2, env=home).stdout)

    protected.valid.clear()
    protected.refresh.clear()
    assert "minimcp login" in failure(*call, env=home)
    assert cli("logout", env=home).stdout == f"Logged out of {protected.url}\n"
    assert "SECRET" not in tokens.read_text()
    assert cli("logout", protected.url, env=home).stdout == "Not logged in\n"


if os.name == "posix":

    def test_at_a_terminal_a_call_logs_in_by_itself(protected, home):
        ours, theirs = os.openpty()
        command = [*COMMAND, "call", protected.url, "ping"]
        pipes = {"stdin": theirs, "stderr": theirs, "stdout": subprocess.PIPE}
        with (
            open(ours) as screen,
            subprocess.Popen(command, env=environment(**home), **pipes) as it,
        ):
            os.close(theirs)
            approve(protected, screen)
            assert it.communicate()[0] == b"pong\n"


@pytest.mark.parametrize("token", ["sesame1", "ey" + "J" * 900])
def test_a_token_that_the_server_repeats_stays_hidden(home, token):
    with web_api(lambda path, headers, body: (500, f"{headers['Authorization']} {path}")) as url:
        words = ("list", f"{url}/mcp?key=opensesame", "--header", f"Authorization: Bearer {token}")
        done = cli(*words, "--trace", env=home, code=1)
    assert "Bearer [hidden]" in done.stderr
    assert token[:7] not in done.stderr and "opensesame" not in done.stderr
