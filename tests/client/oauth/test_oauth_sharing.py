"""Logins that several users of one storage share, and logins that fail."""

import concurrent.futures
import contextlib
import json
import subprocess
import sys
import threading
import time
import types
import webbrowser

import pytest
from clientsupport import fails
from mock_login import Mock, visit

from minimcp import Client, FileTokenStorage, Hub, MCPError, OAuth

LOGIN_FAILED = -31007


@pytest.fixture
def mock():
    with Mock() as server:
        yield server
        server.shutdown()


def ping(mock, auth):
    with Client(mock.url, auth=auth) as client:
        return client.call_tool("ping", {}).text


def expire_for(mock, count):
    """End the access token. All `count` clients are refused before any of them can refresh."""
    mock.valid.clear()
    answer, refused = mock.answer, threading.Barrier(count, timeout=30)

    def slow_answer(path, authorization, body):
        reply = answer(path, authorization, body)
        if reply[0] == 401 and authorization == "Bearer SECRET-a1":
            refused.wait()
        elif path == "/token":
            time.sleep(0.1)
        return reply

    mock.answer = slow_answer


CALLER = """
import sys
from minimcp import Client, FileTokenStorage, OAuth
auth = OAuth(storage=FileTokenStorage(sys.argv[2]), interactive=False)
with Client(sys.argv[1], auth=auth) as client:
    print(client.call_tool("ping").text)
"""


def test_processes_refresh_once_between_them(mock, tmp_path):
    path = tmp_path / "tokens.json"
    ping(mock, mock.auth(storage=FileTokenStorage(path)))
    expire_for(mock, 3)
    command = [sys.executable, "-c", CALLER, mock.url, path]
    with concurrent.futures.ThreadPoolExecutor(3) as pool:
        said = list(pool.map(subprocess.check_output, [command] * 3))
    assert [text.strip() for text in said] == [b"pong"] * 3
    assert mock.grants == ["authorization_code", "refresh_token"]


class OwnStorage:
    """Has only what the docs ask for, and keeps copies, as a database would."""

    def __init__(self):
        self.rows = {}

    def get(self, url):
        return json.loads(self.rows.get(url, "null"))

    def __setitem__(self, url, login):
        self.rows[url] = json.dumps(login)


@pytest.mark.parametrize("kind", ["dict", "own", "one file object", "file objects"])
def test_objects_in_one_process_refresh_once_between_them(mock, tmp_path, kind):
    files = [FileTokenStorage(tmp_path / "tokens.json") for _ in range(4)]
    shared = {"dict": [{}] * 4, "own": [OwnStorage()] * 4, "one file object": files[:1] * 4}
    storages = shared.get(kind, files)
    ping(mock, mock.auth(storage=storages[0]))
    expire_for(mock, 4)
    logins = [OAuth(storage=storage, interactive=False) for storage in storages]
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert list(pool.map(ping, [mock] * 4, logins)) == ["pong"] * 4
    assert mock.grants == ["authorization_code", "refresh_token"]


def test_a_lock_that_is_never_given_up_is_an_error(tmp_path, skip_time):
    holder, waiter = FileTokenStorage(tmp_path / "t"), FileTokenStorage(tmp_path / "t")
    with holder.locked(), concurrent.futures.ThreadPoolExecutor(1) as pool:
        saving = pool.submit(waiter.__setitem__, "a", {"access_token": "a"})
        while concurrent.futures.wait([saving], 0.02).not_done:
            skip_time(200)
    with fails(LOGIN_FAILED, "locked"):
        saving.result()


# As the first release writes it.
VERSION_1 = (
    '{"version":1,"servers":{"ROOT/mcp":{"issuer":"ROOT","resource":"ROOT/mcp","client":'
    '{"id":"made","secret":null,"method":null},"scopes":["read"],"access_token":"old",'
    '"refresh_token":"r0"},"https://é.example/mcp":{"issuer":"https://login.example","resource":'
    '"https://é.example/mcp","client":{"id":"c","secret":"s","method":"client_secret_post"},'
    '"scopes":[],"access_token":"a","refresh_token":"r","refreshed":true}}}'
)


def test_a_file_of_version_1_opens_whole_and_stays_version_1(mock, tmp_path):
    path, text = tmp_path / "tokens.json", VERSION_1.replace("ROOT", mock.root)
    path.write_text(text, "utf-8")
    storage, expected = FileTokenStorage(path), json.loads(text)
    assert {url: storage.get(url) for url in expected["servers"]} == expected["servers"]
    mock.refresh["r0"] = "read"
    assert ping(mock, OAuth(storage=storage, interactive=False)) == "pong"
    renewed = {"access_token": "SECRET-a1", "refresh_token": "SECRET-r1", "refreshed": True}
    expected["servers"][mock.url].update(renewed)
    assert json.loads(path.read_bytes()) == expected


@pytest.mark.parametrize(
    "answer, tokens, cause",
    [
        ({"error": "access_denied"}, None, "access_denied"),
        ({"state": "other"}, None, "login"),
        ({}, (400, {"error": "invalid_client"}, {}), "token|login"),
        ({}, (200, {"access_token": "useless"}, {}), "401"),
        ({}, (200, {"access_token": "useless", "refresh_token": "r"}, {}), "401"),
    ],
)
def test_a_failed_login_is_not_begun_again_until_reset(mock, answer, tokens, cause):
    answer = dict(answer)
    auth = mock.auth(answer)
    if tokens:
        mock.routes["/token"] = tokens
    for _ in range(4):
        with pytest.raises(MCPError, match=cause):
            ping(mock, auth)
    assert len(mock.logins) == 1
    answer.clear()
    mock.routes.pop("/token", None)
    auth.reset()
    assert ping(mock, auth) == "pong"


def test_a_login_that_nobody_finishes_is_shown_once(mock):
    pages = []
    auth = OAuth(redirect_handler=pages.append, timeout=0.05)
    for _ in range(3):
        with fails(LOGIN_FAILED, "not finished"):
            ping(mock, auth)
    assert len(pages) == 1
    ping(mock, mock.auth(storage=auth.storage))  # as `minimcp login` would
    assert ping(mock, auth) == "pong"


def test_a_failure_before_the_page_is_shown_does_not_count(mock):
    auth, registered = mock.auth(), mock.routes["/register"]
    mock.routes["/register"] = 503, {}, {}
    with fails(LOGIN_FAILED, "503"):
        ping(mock, auth)
    mock.routes["/register"] = registered
    assert ping(mock, auth) == "pong"


def test_a_declined_scope_is_not_asked_for_again_and_costs_no_other_login(mock):
    answer = {"code": "SECRET-code"}
    auth = mock.auth(answer)
    ping(mock, auth)
    mock.needs, answer["error"] = {"write"}, "access_denied"
    for _ in range(3):
        with fails(LOGIN_FAILED, "access_denied"):
            ping(mock, auth)
    assert len(mock.logins) == 2
    del answer["error"]
    for granted in (mock.needs, mock.valid, mock.refresh):
        granted.clear()
    assert ping(mock, auth) == "pong"


def test_the_hub_opens_the_browser_once_for_a_login_that_is_declined(mock, monkeypatch):
    answer = {}
    monkeypatch.setattr(webbrowser, "open", lambda page: visit(mock.approve(page, **answer)))
    monkeypatch.setattr(sys, "stdin", types.SimpleNamespace(isatty=lambda: True))
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    with Hub({"a": mock.url}) as hub:
        answer["error"] = "access_denied"
        mock.valid.clear()
        mock.refresh.clear()
        for _ in range(4):
            hub.list_tools()
            with contextlib.suppress(MCPError):
                hub.call_tool("ping")
        assert "access_denied" in str(hub.errors["a"])
    assert len(mock.logins) == 2


@pytest.mark.parametrize("option", ["client_id", "client_name", "scope", "redirect_uri"])
def test_an_option_with_a_lone_surrogate_is_refused(option):
    with pytest.raises(ValueError, match="lone surrogate"):
        OAuth(**{option: "a\udce9"})
