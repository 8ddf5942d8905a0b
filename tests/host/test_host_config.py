"""Config files, as each host's users write them."""

import json
import os
import re
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from minimcp import Hub, MCPError

REPORTER = """
import os, sys
from minimcp import MCPServer

server = MCPServer("reporter")

@server.tool()
def report() -> dict:
    return {"args": sys.argv[1:], "env": dict(os.environ), "cwd": os.getcwd()}

for name in ("erase", "erase_all"):
    server.add_tool(lambda: "erased", name)

server.run()
"""


@pytest.fixture
def script(tmp_path):
    (tmp_path / "reporter.py").write_text(REPORTER)
    return str(tmp_path / "reporter.py")


def report(config, **options):
    with Hub.from_config(config, **options) as hub:
        assert hub.errors == {}
        return json.loads(hub.call_tool("report").text)


@pytest.mark.parametrize("name", [".vscode/mcp.json", ".cursor/mcp.json", ".mcp.json"])
def test_a_projects_file_with_comments_a_bom_and_crlf(tmp_path, script, monkeypatch, name):
    monkeypatch.setenv("GREETING", "héllo ${NOT_AGAIN}")
    monkeypatch.setenv("MCP_INPUT_API_KEY", "k")
    text = """// It's "mine"
    {
      "inputs": [{"type": "promptString", "id": "api-key"},],
      "servers": { /* one
        server */
        "a": {
          "type": "stdio",
          "command": PYTHON,
          "args": ["reporter.py", "http://x/*y*/,]", "${workspaceFolder}${/}${env:GREETING}",
                   "${workspaceFolderBasename}", "${userHome}", "你好", ], // the end
          "env": {"KEY": "${input:api-key}", "PORT": 80, "ON": true, "GONE": null},
        },
      },
    }"""
    path = tmp_path / name
    path.parent.mkdir(exist_ok=True)
    text = text.replace("PYTHON", json.dumps(sys.executable)).replace("\n", "\r\n")
    path.write_bytes(text.encode("utf-8-sig"))
    seen = report(path, env={"PYTHONPATH": os.environ["PYTHONPATH"]})
    assert seen["args"] == [
        "http://x/*y*/,]",
        str(tmp_path / "héllo ${NOT_AGAIN}"),
        tmp_path.name,
        os.path.expanduser("~"),
        "你好",
    ]
    assert [seen["env"].get(key) for key in ("KEY", "PORT", "ON", "GONE", "GREETING")] == [
        "k",
        "80",
        "true",
        None,
        None,
    ]
    assert os.path.samefile(seen["cwd"], tmp_path)


def test_claude_variables_cwd_and_disabled(tmp_path, script, monkeypatch):
    monkeypatch.setenv("SET", "yes")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "inner").mkdir()
    entry = {
        "command": sys.executable,
        "args": [
            script,
            "${SET}",
            "${SET:-no}",
            "${UNSET:-a:b}",
            "${UNSET:-}",
            "$SET",
            "${OWN}",
            5,
        ],
        "env": {"PYTHONPATH": "${PYTHONPATH}", "OWN": "secret"},
        "cwd": "inner",
        "url": None,
        "alwaysAllow": ["another host's setting"],
    }
    off = {"disabled": True, "args": "${UNSET}"}
    seen = report({"mcpServers": {"a": entry, "off": off}})
    assert seen["args"] == ["yes", "yes", "a:b", "", "$SET", "${OWN}", "5"]
    assert os.path.samefile(seen["cwd"], tmp_path / "inner")


@pytest.mark.parametrize(
    "entry, problem",
    [
        ("npx", ": expected an object"),
        ({"comand": "x"}, ".command is missing"),
        ({"command": ["x"]}, ": command: expected a string"),
        ({"command": "x", "args": "-y z"}, ": args: expected an array"),
        ({"command": "x", "args": ["a", {}]}, ": args[1]: expected a string"),
        ({"command": "x", "disabled": "true"}, ": disabled: expected"),
        ({"command": "x", "env": {"K": "${K}"}}, ".env.K needs the environment variable K"),
        ({"command": "x", "args": ["${env:K}/"]}, ".args[0] needs the environment variable K"),
        ({"command": "${input:my-id}"}, ".command needs the environment variable MCP_INPUT_MY_ID"),
        ({"command": "x", "disabledTools": "erase"}, ": disabledTools: expected an array"),
        ({"command": "x", "envFile": ".env"}, ".envFile is not supported"),
        ({"command": "x", "sandboxEnabled": True}, ".sandboxEnabled is not supported"),
        ({"type": "ws", "url": "ws://localhost"}, ": type: expected"),
        ({"type": "http", "command": "x"}, ".url is missing"),
        ({"url": "localhost:8000"}, ".url is missing or malformed"),
    ],
)
def test_a_mistake_in_an_entry_is_reported_with_its_place(tmp_path, entry, problem):
    path = tmp_path / "servers.json"
    path.write_text(json.dumps({"mcpServers": {"bad": entry}}))
    with Hub.from_config(str(path)) as hub:
        assert hub.clients == {}
        assert str(hub.errors["bad"]).startswith(f"{path}: mcpServers.bad{problem}")


@pytest.mark.parametrize(
    "content, problem",
    [
        (b'/* a\n b */ {"servers": {\n /* c */ "a": {} "b": {}}}', "line 3 column 18"),
        (b'{"servers": {"a": {"command": "C:\\Users"}}}', "escape: line 1 column 34"),
        ('{"servers": {}}'.encode("utf-16"), "UTF-8"),
        (b"", "line 1 column 1"),
        (b"[" * 100_000, "as JSON"),
        (b"null", '"mcpServers" or "servers"'),
        (b'{"mcpServers": []}', '"mcpServers" or "servers"'),
        (None, "No such file"),
    ],
    ids=range(8),
)
def test_a_file_that_cannot_be_used(tmp_path, content, problem):
    if content is not None:
        (tmp_path / "c.json").write_bytes(content)
    with pytest.raises(MCPError, match=r"c\.json.*" + re.escape(problem)):
        Hub.from_config(tmp_path / "c.json")


@given(name=st.text('/*",]}\\\n a'), remark=st.text('/",]}\\ a'))
def test_comments_and_strings_do_not_disturb_each_other(tmp_path_factory, name, remark):
    path = tmp_path_factory.getbasetemp() / "commented.json"
    entry = f"/*{remark}*/{json.dumps(name)}: 1, //{remark}\n"
    path.write_text('{"servers": {' + entry + "}}")
    assert list(Hub.from_config(path).errors) == [name]


def test_an_argument_never_takes_the_parents_value_in_place_of_the_entrys(script, monkeypatch):
    monkeypatch.setenv("KEY", "of the parent")
    monkeypatch.setenv("PASSED_ON", "shared")
    entry = {
        "command": sys.executable,
        "args": [script, "Bearer ${KEY}", "${env:KEY}", "${KEY:-none}", "${PASSED_ON}"],
        "env": {"PYTHONPATH": "${PYTHONPATH}", "KEY": "of the entry", "PASSED_ON": "${PASSED_ON}"},
    }
    seen = report({"mcpServers": {"a": entry}})
    assert seen["args"] == ["Bearer ${KEY}", "${KEY}", "${KEY}", "shared"]
    assert seen["env"]["KEY"] == "of the entry"


@pytest.mark.parametrize(
    "fields, offered",
    [
        ({"disabledTools": ["erase"]}, ["report", "erase_all"]),
        ({"excludeTools": ["erase*"]}, ["report"]),
        ({"disabledTools": ["erase"], "excludeTools": ["report"]}, ["erase_all"]),
        ({"includeTools": ["report"], "disabledTools": None}, ["report"]),
        ({"includeTools": ["erase", "report"], "excludeTools": ["erase"]}, ["report"]),
        ({"includeTools": []}, []),
    ],
)
def test_a_tool_that_an_entry_switches_off_is_neither_listed_nor_called(script, fields, offered):
    entry = {"command": sys.executable, "args": [script], "env": {"PYTHONPATH": "${PYTHONPATH}"}}
    with Hub.from_config({"mcpServers": {"a": {**entry, **fields}}}) as hub:
        assert [tool.name for tool in hub.list_tools()] == offered
        with pytest.raises(MCPError, match="no tool"):
            hub.call_tool("erase")
        with pytest.raises(MCPError, match="switches off"):
            hub.clients["a"].call_tool("erase")


def test_a_tilde_in_cwd_is_the_home_folder(tmp_path, script, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    entry = {"command": sys.executable, "args": [script], "cwd": "~"}
    seen = report({"servers": {"a": entry}}, env={"PYTHONPATH": os.environ["PYTHONPATH"]})
    assert os.path.samefile(seen["cwd"], tmp_path)
