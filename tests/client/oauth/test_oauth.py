"""OAuth against a local mock of a protected server and its authorization server."""

import base64
import concurrent.futures
import contextlib
import json
import os
import socket
import stat
import subprocess
import sys
import traceback
import urllib.parse
import webbrowser

import pytest
from mock_login import ISSUER_METADATA, RESOURCE_METADATA, Mock, visit
from support import ROOT

from minimcp import Client, FileTokenStorage, MCPError, OAuth

PUBLIC = "93.184.216.34"  # only a label: `network` turns it into the mock's port on loopback


@pytest.fixture
def start():
    mocks = []
    yield lambda name=None: mocks.append(Mock(name)) or mocks[-1]
    for each in mocks:
        each.shutdown()
        each.server_close()


@pytest.fixture
def mock(start):
    return start()


def ping(mock, auth):
    with Client(mock.url, auth=auth) as client:
        return client.call_tool("ping", {}).text


def test_default_login_opens_the_browser_and_ignores_other_visitors(mock, monkeypatch, capsys):
    statuses, pages = [], []

    def browser(page):
        pages.append(page)
        back = mock.approve(page)
        with socket.create_connection(("127.0.0.1", urllib.parse.urlsplit(back).port)):  # idle
            statuses.append(visit(back.replace("state=", "state=forged")))
            visit(back)

    monkeypatch.setattr(webbrowser, "open", browser)
    assert ping(mock, OAuth()) == "pong"
    assert statuses == [400] and pages[0] in capsys.readouterr().err
    assert mock.logins[0]["resource"] == mock.url and "scope" not in mock.logins[0]


def test_login_times_out(mock):
    with pytest.raises(MCPError, match="not finished within 0.1 s"):
        ping(mock, OAuth(redirect_handler=lambda page: None, timeout=0.1))


def test_a_failing_redirect_handler_ends_the_wait(mock):
    with pytest.raises(ZeroDivisionError):
        mock.challenge(OAuth(redirect_handler=lambda page: 1 / 0))


def test_many_calls_share_one_refresh(mock):
    with Client(mock.url, auth=mock.auth()) as client:
        assert client.call_tool("ping", {}).text == "pong"
        mock.valid.clear()
        with concurrent.futures.ThreadPoolExecutor(16) as pool:
            texts = list(pool.map(lambda _: client.call_tool("ping", {}).text, range(16)))
    assert texts == ["pong"] * 16
    assert mock.grants == ["authorization_code", "refresh_token"]


def test_waiting_calls_share_a_refusal(mock):
    auth = mock.auth({"error": "access_denied"})
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        calls = [pool.submit(mock.challenge, auth) for _ in range(4)]
    assert all("access_denied" in str(call.exception()) for call in calls)
    assert len(mock.logins) == 1


def test_a_dead_refresh_token_leads_to_a_login_but_an_outage_does_not(mock):
    auth = mock.auth()
    ping(mock, auth)
    mock.valid.clear()
    mock.routes["/token"] = 503, {"error_description": "cannot look up SECRET-r1"}, {}
    with pytest.raises(MCPError, match=r"503, cannot look up \[hidden\]"):
        ping(mock, auth)
    del mock.routes["/token"]
    mock.refresh.clear()
    assert len(mock.logins) == 1
    assert ping(mock, auth) == "pong"
    assert mock.grants == ["authorization_code", "refresh_token", "authorization_code"]


def test_a_server_that_refuses_every_token_costs_one_login(mock):
    mock.routes["/token"] = 200, {"access_token": "useless"}, {}
    with pytest.raises(MCPError, match="401"):
        ping(mock, mock.auth())
    assert len(mock.logins) == 1


def test_step_up_keeps_earlier_scopes_and_asks_once(mock):
    mock.resource["scopes_supported"] = ["read"]
    with Client(mock.url, auth=mock.auth()) as client:
        client.call_tool("ping", {})
        mock.needs = {"write"}
        assert client.call_tool("ping", {}).text == "pong"
        mock.needs = {"admin"}
        mock.routes["/token"] = 200, {"access_token": "SECRET-a2"}, {}  # not granted
        for _ in range(2):
            with pytest.raises(MCPError, match="403"):
                client.call_tool("ping", {})
    assert [login["scope"] for login in mock.logins] == ["read", "read write", "read write admin"]


def test_server_of_2025_03_26_without_any_metadata(mock):
    mock.hint = None
    del mock.routes[RESOURCE_METADATA], mock.routes[ISSUER_METADATA]
    assert ping(mock, mock.auth()) == "pong"


def test_client_credentials(mock):
    auth = OAuth(grant="client_credentials", client_id="a:b", client_secret="c d", issuer=mock.root)
    assert ping(mock, auth) == "pong"
    (sent,) = [header for path, header, _ in mock.requests if path == "/token"]
    assert base64.b64decode(sent.removeprefix("Basic ")) == b"a%3Ab:c%20d"
    assert "c d" not in str(auth.storage)


def test_a_secret_goes_only_to_its_issuer(start):
    mock, honest = start(), start()
    with pytest.raises(ValueError, match="issuer"):
        OAuth(client_id="a", client_secret="SECRET")
    with pytest.raises(MCPError, match="expected the issuer"):
        ping(mock, mock.auth(client_id="a", client_secret="SECRET", issuer=honest.root))
    assert "SECRET" not in str(mock.requests) and not mock.grants


def test_tokens_stay_with_their_resource_and_issuer(start):
    first, second = start(), start()
    auth = first.auth()
    ping(first, auth)
    assert auth.authorization(second.url) is auth.authorization(first.root + "/other") is None
    first.valid.clear()
    first.resource["authorization_servers"] = [second.root]
    second.routes["/token"] = 400, {}, {}
    with pytest.raises(MCPError, match="gave no token"):
        ping(first, auth)
    assert "SECRET-r1" not in str(second.requests) and "SECRET-a1" not in str(second.requests)


@pytest.mark.parametrize(
    "where, change, message",
    [
        ("resource", {"resource": "https://other.test/mcp"}, "another resource"),
        ("resource", {"resource": "{url}x"}, "another resource"),
        ("resource", {"authorization_servers": 5}, "expected the issuer"),
        ("metadata", {"issuer": "{root}/"}, "another issuer"),
        ("metadata", {"code_challenge_methods_supported": ["plain"]}, "PKCE"),
        ("metadata", {"registration_endpoint": None}, "give a client_id"),
        ("metadata", {"authorization_response_iss_parameter_supported": True}, "comes from"),
        ("answer", {"state": "forged"}, "state is wrong"),
        ("answer", {"iss": "", "error": "SECRET"}, "comes from"),
        ("answer", {"error": "no\x1b[2J"}, r"failed: no\?\[2J"),
        ("routes", {"/token": (200, {"access_token": "SECRET\r\nX: y"}, {})}, "bearer"),
        ("routes", {"/token": (400, {"error": "bad SECRET-code"}, {})}, "gave no token"),
        ("routes", {"/token": (307, {}, {"Location": "/elsewhere"})}, "307"),
        ("routes", {RESOURCE_METADATA: (302, {}, {"Location": RESOURCE_METADATA})}, "no resource"),
        ("routes", {ISSUER_METADATA: (200, [], {})}, "publishes no"),
    ],
)
def test_refusals(mock, where, change, message):
    for name, value in change.items() if where != "answer" else ():
        value = value.format(**vars(mock)) if isinstance(value, str) else value
        getattr(mock, where)[name] = value
    with pytest.raises(MCPError, match=message) as caught:
        mock.challenge(mock.auth(change if where == "answer" else None))
    assert "SECRET" not in "".join(traceback.format_exception(None, caught.value, None))
    assert not mock.grants


@pytest.mark.parametrize(
    "page",
    ["file:///etc/hosts", "javascript:alert(1)", "http://other.test/", "--flag", ["x"]]
    + ["http://other.test\\@127.0.0.1/", "https://other.test/\x1b[2J", "https://[/"],
)
def test_only_web_addresses_reach_the_browser(mock, page):
    mock.metadata["authorization_endpoint"] = page
    with pytest.raises(MCPError, match="refused"):
        mock.challenge(mock.auth())
    assert not mock.logins


@pytest.fixture
def network(start, monkeypatch):
    """A mock named mcp.test, and a resolver. Every connection really goes to that mock."""
    mock = start("mcp.test")
    mock.names, mock.dialled = {"mcp.test": PUBLIC}, []
    real_connect = socket.socket.connect

    def resolve(host, port, *arguments, **options):
        address = mock.names.get(host, host)
        address = address() if callable(address) else address
        return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", (address, port))]

    def connect(self, address):
        mock.dialled.append(address[0])
        real_connect(self, ("127.0.0.1", mock.server_port))

    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    monkeypatch.setattr(socket.socket, "connect", connect)
    monkeypatch.setattr(socket.socket, "connect_ex", connect)
    return mock


def steer(mock, step, root):
    if step == "hint":
        mock.hint = root + RESOURCE_METADATA
    elif step == "redirect":
        mock.routes[RESOURCE_METADATA] = 302, {}, {"Location": root + "/moved"}
        mock.routes["/moved"] = 200, mock.resource, {}
    elif step == "issuer":
        mock.resource["authorization_servers"] = [root]
        mock.metadata["issuer"] = root
    else:
        mock.metadata[step] = mock.metadata[step].replace(mock.root, root)


STEPS = ["hint", "redirect", "issuer", "registration_endpoint", "token_endpoint"]


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize("address", ["127.0.0.1", "10.0.0.1", "::ffff:10.0.0.1", "64:ff9b::a00:1"])
def test_a_public_server_cannot_steer_to_a_name_that_resolves_inward(network, step, address):
    network.names["other.test"] = address
    steer(network, step, "https://other.test")
    with pytest.raises(MCPError, match="local or private address"):
        network.challenge(network.auth())
    assert set(network.dialled) == {PUBLIC}


@pytest.mark.parametrize("host", ["localhost", "a.localhost.", "2130706433", "[::1]", "0.0.0.0"])
def test_a_public_server_cannot_send_the_browser_to_loopback(network, host):
    steer(network, "authorization_endpoint", f"http://{host}")
    with pytest.raises(MCPError, match="local or private address"):
        network.challenge(network.auth())
    assert not network.logins


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize("address", [PUBLIC, "10.0.0.1"])
def test_a_server_may_point_within_its_own_zone(network, step, address):
    network.names.update({"mcp.test": address, "other.test": address})
    steer(network, step, "https://other.test")
    assert network.challenge(network.auth())


def test_a_name_that_turns_private_midway_does_not_widen_the_servers_reach(network):
    answers = iter([PUBLIC])
    network.names.update({"mcp.test": lambda: next(answers, "10.0.0.1"), "other.test": "10.0.0.2"})
    steer(network, "token_endpoint", "https://other.test")
    with pytest.raises(MCPError, match="local or private address"):
        network.challenge(network.auth())
    assert set(network.dialled) == {PUBLIC}


def test_an_issuer_that_the_user_named_may_be_private(network):
    network.names["other.test"] = "10.0.0.1"
    steer(network, "issuer", "https://other.test")
    assert network.challenge(network.auth(issuer="https://other.test"))


def test_no_login_to_a_plain_http_server(network):
    with pytest.raises(MCPError, match="https"):
        network.auth().challenged("http://mcp.test/mcp", 401, "Bearer", None, 0)
    assert not network.dialled


def test_a_stored_login_serves_and_refreshes_with_nobody_there(mock, tmp_path):
    path = tmp_path / "new" / "tokens.json"
    unattended = OAuth(storage=FileTokenStorage(path), interactive=False)
    with pytest.raises(MCPError, match="needs a login"):
        ping(mock, unattended)
    ping(mock, mock.auth(storage=FileTokenStorage(path)))
    mock.valid.clear()
    assert ping(mock, unattended) == "pong"
    assert mock.grants == ["authorization_code", "refresh_token"]
    assert json.loads(path.read_bytes())["version"] == 1
    if os.name == "posix":
        assert [stat.S_IMODE(each.stat().st_mode) for each in (path, path.parent)] == [0o600, 0o700]


def test_logout(tmp_path):
    storage = FileTokenStorage(tmp_path / "tokens.json")
    assert storage.logout() == [] and not list(tmp_path.iterdir())
    for url in "abc":
        storage[url] = {"access_token": url}
    assert storage.logout("b") == ["b"] and storage.logout("b") == []
    assert storage.get("a") == {"access_token": "a"} and storage.get("b") is None
    assert storage.logout() == ["a", "c"] and storage.get("a") is None


@pytest.mark.parametrize("content", ['{"version": 2, "servers": {}}', "[]", '{"SECRET'])
def test_a_file_that_is_not_understood_is_left_alone(tmp_path, content):
    path = tmp_path / "tokens.json"
    path.write_text(content)
    with pytest.raises(MCPError, match="format version 2|not a token file"):
        FileTokenStorage(path)["a"] = {"access_token": "a"}
    assert path.read_text() == content


def test_a_failed_save_keeps_the_old_file(tmp_path, monkeypatch):
    storage = FileTokenStorage(tmp_path / "tokens.json")
    storage["a"] = {"access_token": "old"}
    monkeypatch.setattr(os, "fsync", lambda descriptor: os.fstat(-1))
    with pytest.raises(MCPError, match="cannot save"):
        storage["a"] = {"access_token": "new"}
    assert storage.get("a") == {"access_token": "old"} and len(list(tmp_path.iterdir())) == 2


def test_processes_that_save_at_once_lose_nothing(tmp_path):
    path = tmp_path / "tokens.json"
    script = (
        "import sys, minimcp\nstorage = minimcp.FileTokenStorage(sys.argv[1])\n"
        "for n in range(30): storage[f'{sys.argv[2]}{n}'] = {'access_token': 'x'}"
    )
    with contextlib.ExitStack() as stack:
        for name in "abc":
            stack.enter_context(
                subprocess.Popen([sys.executable, "-c", script, path, name], cwd=ROOT)
            )
    assert len(FileTokenStorage(path).logout()) == 90
