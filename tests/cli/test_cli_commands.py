"""Each command, run as a process against real servers."""

import json
import os
import subprocess
import sys

import pytest
from clisupport import COMMAND, HELLO, cli, environment, failure, scripted_model, serving, web_api
from support import node, npm_path, peer_python

ESCAPES = "\x1b]0;title\x07\x1b[2J\x9b1m\rover\u202e"
SERVER = rf"""
import os, sys
from minimcp import Context, Image, MCPServer, ToolError

print("a banner", flush=True)
server = MCPServer("sample")
ESCAPES = {ESCAPES!a}
PROPERTIES = {{
    "text": {{"type": "string"}},
    "code": {{"$ref": "#/$defs/code"}},
    "maybe": {{"anyOf": [{{"type": "string"}}, {{"type": "null"}}]}},
    "number": {{"type": "integer"}},
    "flag": {{"type": "boolean"}},
    "items": {{"type": "array"}},
}}
SCHEMA = {{"type": "object", "properties": PROPERTIES, "$defs": {{"code": {{"enum": ["7"]}}}}}}

@server.tool(input_schema=SCHEMA)
def echo(**arguments):
    return arguments

@server.tool(description=ESCAPES)
def loud(ctx: Context, fail: bool = False):
    ctx.report_progress(1, 2, ESCAPES)
    if fail:
        raise ToolError(ESCAPES)
    return [ESCAPES + "你好", Image(data=b"png")]

@server.tool()
def variable(name: str) -> str:
    return os.environ.get(name, "unset")

@server.tool()
def count(file: str, fail: bool = False):
    with open(file, "a") as out:
        out.write("x")
    if fail:
        raise ToolError("no")

@server.resource("sample://bytes")
def raw() -> bytes:
    return bytes(range(256))

@server.resource("sample://say/{{word}}")
def say(word: str) -> str:
    return word

@server.prompt()
def greet(name: str, tone: str = "") -> str:
    return f"Greet {{name}}"

if __name__ == "__main__":
    server.run()
"""


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    path = tmp_path_factory.mktemp("a folder") / "sample.py"
    path.write_text(SERVER, encoding="utf-8")
    return path


@pytest.fixture
def config(tmp_path, sample):
    def entry(path):
        return {"command": sys.executable, "args": [str(path)], "env": {"PYTHONPATH": folder}}

    folder = os.environ["PYTHONPATH"]
    servers = {"hello": entry(HELLO), "sample": entry(sample), "gone": {"command": "no-such-thing"}}
    (tmp_path / "servers.json").write_text(json.dumps({"mcpServers": servers}))
    return tmp_path / "servers.json"


def is_inert(done):
    return all(char.isprintable() for char in (done.stdout + done.stderr).replace("\n", ""))


def test_list_shows_how_to_use_each_thing(sample):
    done = cli("list", sample)
    for line in (
        "count file=string [fail=boolean]",
        "sample://say/{word}",
        "greet name=... [tone=...]",
    ):
        assert f"  {line}\n" in done.stdout
    assert "[maybe=string|null]" in done.stdout
    assert is_inert(done) and r"\x1b[2J" in done.stdout
    listed = json.loads(cli("list", "--json", sample).stdout)
    assert listed["tools"][1]["description"] == ESCAPES
    assert listed["resource_templates"][0]["uriTemplate"] == "sample://say/{word}"


def test_values_are_converted_by_the_schema(sample):
    words = f"text=007 code=7 maybe=12 number={2**70} flag=true items=[1,2] a=5 b=x=y c= d=1e999"
    result = json.loads(cli("call", sample, "echo", "--json", *words.split(), 'e="5"').stdout)
    assert result["structuredContent"] == {
        **{"text": "007", "code": "7", "maybe": "12", "number": 2**70, "flag": True},
        **{"items": [1, 2], "a": 5, "b": "x=y", "c": "", "d": "1e999", "e": "5"},
    }


def test_a_servers_text_stays_text_in_results_progress_errors_and_traces(sample):
    done = cli("call", sample, "loud", "--trace")
    assert is_inert(done) and done.stdout.endswith("你好\n[image image/png]\n")
    assert "progress: 1/2" in done.stderr and " ms) " in done.stderr
    assert "STRAY OUTPUT, not a message: a banner" in done.stderr
    assert is_inert(cli("call", sample, "loud", "fail=true", code=1))


def test_a_terminal_that_lacks_a_character_gets_its_code(sample):
    assert r"\u4f60" in cli("call", sample, "loud", env={"PYTHONIOENCODING": "ascii"}).stdout


def test_a_server_gets_only_the_variables_that_are_named(sample):
    words, env = ("call", sample, "variable", "name=MY_KEY"), {"MY_KEY": "k"}
    assert cli(*words, env=env).stdout == "unset\n"
    assert cli(*words, "--env", "MY_KEY", env=env).stdout == "k\n"


def test_a_tools_exception_is_named(sample, tmp_path):
    line = failure("call", sample, "count", f"file={tmp_path / 'absent' / 'file'}")
    assert "count failed" in line and "FileNotFoundError" in line


def test_vendor_makes_the_folder(tmp_path):
    cli("vendor", "--only", "core", "-o", "my_app/minimcp.py", cwd=tmp_path)
    assert "class Core" in (tmp_path / "my_app" / "minimcp.py").read_text("utf-8")


def test_read_and_prompt(sample, tmp_path):
    assert cli("read", sample, "sample://say/hi").stdout == "hi\n"
    assert cli("prompt", sample, "greet", "name=5").stdout == "user: Greet 5\n"
    with open(tmp_path / "saved", "wb") as file:
        command = [*COMMAND, "read", sample, "sample://bytes"]
        subprocess.run(command, stdout=file, env=environment(), check=True)
    assert (tmp_path / "saved").read_bytes() == bytes(range(256))


@pytest.mark.parametrize(
    "words, code, cause",
    [
        (["call", HELLO, "add", "a=1", "b=x"], 1, "b: expected an integer"),
        (["call", HELLO, "subtract"], 1, "Unknown tool: subtract"),
        (["call", HELLO, "add", "1"], 1, "name=value"),
        (["call", HELLO], 2, "call takes TARGET TOOL"),
        (["list", "absent.py"], 1, "no file absent.py"),
        (["list", "absent.json"], 1, "absent.json"),
        (["list", "no-such-thing --flag"], 1, "Cannot start no-such-thing"),
        (["list", f"'{sys.executable}' -c 'import absent'"], 1, "No module named 'absent'"),
        (["list", "localhost:8000/mcp"], 1, "begins with http://"),
        (["run", HELLO, "--port", 8000], 1, "need --transport http"),
        (["read", HELLO, "a:b", "c"], 2, "read takes TARGET URI"),
        (["call", HELLO, "add", "a=1", "a=2"], 1, "each name once"),
        (["lisp"], 2, "invalid choice"),
    ],
)
def test_a_failure_is_one_line_that_names_the_cause(words, code, cause):
    assert cause in failure(*words, code=code)


def test_a_config_file_with_one_broken_server(config):
    done = cli("list", config, "--json", code=1)
    assert list(json.loads(done.stdout)) == ["hello", "sample"]
    assert done.stderr.startswith("gone: Cannot start") and done.stderr.count("\n") == 1
    done = cli("call", config, "add", "a=2", "b=3")
    assert done.stdout == "5\n" and done.stderr.count("\n") == 1
    assert "--server: hello, sample, gone" in failure("read", config, "sample://say/hi")
    assert "--server" in failure("list", config, "--header", "Authorization: Bearer for-one")
    assert "--server" in failure("list", config, "--server", "helo")
    assert cli("read", config, "sample://say/hi", "--server", "sample").stdout == "hi\n"


def test_a_files_extension_may_be_in_capitals(config):
    script = config.with_name("HELLO.PY")
    script.write_bytes(HELLO.read_bytes())
    for target in (script, config.rename(config.with_name("MCP.JSON"))):
        assert cli("call", target, "add", "a=2", "b=3").stdout == "5\n"


def test_no_command_uses_a_tool_that_the_config_switches_off(config, tmp_path):
    content = json.loads(config.read_text())
    del content["mcpServers"]["gone"]
    content["mcpServers"]["sample"]["disabledTools"] = ["count"]
    config.write_text(json.dumps(content))
    listed = json.loads(cli("list", config, "--json").stdout)["sample"]["tools"]
    assert [tool["name"] for tool in listed] == ["echo", "loud", "variable"]
    words = (config, "count", f"file={tmp_path / 'calls'}")
    assert "no tool 'count'" in failure("call", *words)
    for command in ("call", "bench"):
        assert "switches off" in failure(command, *words, "--server", "sample")
    with scripted_model(("count", {"file": str(tmp_path / "calls")})) as url:
        done = cli("chat", config, "--base-url", url, "--model", "m", given="go\n")
    assert "no tool 'count'" in done.stdout and not (tmp_path / "calls").exists()


def test_run_serves_a_file_that_does_not_run_itself(tmp_path):
    (tmp_path / "sibling.py").write_text("import sys\nWORD = sys.argv[1]")
    (tmp_path / "app.py").write_text(
        "from minimcp import MCPServer\nfrom sibling import WORD\nprint('noise', flush=True)\n"
        "one, two = MCPServer(), MCPServer()\ntwo.add_tool(lambda: WORD, 'word')",
        encoding="utf-8-sig",
    )
    assert "FILE.py:NAME: one, two" in cli("run", tmp_path / "app.py", "x", code=1).stderr
    target = f"'{sys.executable}' -m minimcp run '{tmp_path / 'app.py'}:two' hi"
    done = cli("call", target, "word", "--env", "PYTHONPATH", "--trace")
    assert done.stdout == "hi\n" and "STRAY" not in done.stderr
    (tmp_path / "app.py").write_text("\n1 / 0")
    assert "app.py:2: ZeroDivisionError" in failure("run", tmp_path / "app.py")


@pytest.mark.parametrize(
    "words, usage",
    [
        ([], "call    TARGET TOOL [name=value...]"),
        (["trace", "--help"], "trace [options] -- COMMAND"),
    ],
)
def test_help_shows_the_usage(words, usage):
    assert usage in cli(*words).stdout


def test_run_finds_a_server_that_has_only_run(tmp_path):
    (tmp_path / "app.py").write_text("class MiniServer:\n    run = print\nserver = MiniServer()")
    assert cli("run", tmp_path / "app.py").stdout == "stdio\n"


@pytest.mark.parametrize("transport", ["http", "sse"])
def test_run_over_http(transport):
    command = [*COMMAND, "run", HELLO, "--transport", transport, "--port", 0]
    with serving(*command, env=environment()) as url:
        assert cli("call", url, "add", "a=2", "b=3").stdout == "5\n"
        if transport == "http":
            rows = json.loads(cli("bench", url, "--json", "--count", 5).stdout)
            assert rows["server"]["timed"] == rows["bare socket"]["timed"] == 4


@pytest.mark.parametrize("host, key", [("claude", "mcpServers"), ("vscode", "servers")])
def test_the_entry_from_config_works_in_another_folder(tmp_path, host, key):
    text = cli("config", "examples/files.py", "examples", "--for", host).stdout
    assert json.loads(text)[key]["files"]["command"] == sys.executable
    (tmp_path / "host.json").write_text(text)
    assert "hello.py" in cli("call", "host.json", "list_files", cwd=tmp_path).stdout


def test_trace_passes_every_byte_and_logs_each_line():
    server = (
        "import sys; print('hello\\x1b[2J'); print('careful\\x07', file=sys.stderr); input();"
        'print(\'{"jsonrpc":"2.0","id":1,"result":{"key":"from-the-env"}}\'); sys.exit(3)'
    )
    request = '{"jsonrpc":"2.0","id":1,"method":"x","params":{"api_key":"sesame"}}\n'
    env = {"MY_TOKEN": "from-the-env"}
    done = cli("trace", "--", sys.executable, "-c", server, given=request, env=env, code=3)
    assert done.stdout == 'hello\x1b[2J\n{"jsonrpc":"2.0","id":1,"result":{"key":"from-the-env"}}\n'
    assert '> {"jsonrpc":"2.0","id":1,"method":"x","params":{"api_key":"[hidden]"}}' in done.stderr
    assert ' ms) {"jsonrpc":"2.0","id":1,"result":{"key":"[hidden]"}}' in done.stderr
    assert r"< STRAY OUTPUT, not a message: hello\x1b[2J" in done.stderr
    assert r"stderr careful\x07" in done.stderr


def test_a_client_works_through_trace():
    target = f"'{sys.executable}' -m minimcp trace -- '{sys.executable}' '{HELLO}'"
    assert cli("call", target, "add", "a=2", "b=3", "--env", "PYTHONPATH").stdout == "5\n"


def test_bench_calls_only_the_named_tool_and_stops_at_a_failure(sample, tmp_path):
    assert cli("bench", sample, "--count", 3).stdout.startswith("tools/list under MCP")
    words = ("bench", sample, "count", f"file={tmp_path / 'calls'}", "--count", 20)
    rows = json.loads(cli(*words, "--json").stdout)
    assert (tmp_path / "calls").read_text() == "x" * 20
    for row in (rows["server"], rows["bare pipe"]):
        assert 0 < row["p50_us"] <= row["p90_us"] <= row["p99_us"] and row["start_ms"] > 0
    assert "nothing to time" in failure(*words, "fail=true")
    assert (tmp_path / "calls").read_text() == "x" * 21


def test_chat_runs_only_the_calls_that_are_approved(sample, tmp_path):
    calls = [("count", {"file": str(tmp_path / name)}) for name in ("refused", "allowed")]
    with scripted_model(*calls, ("loud", {})) as url:
        done = cli("chat", sample, "--base-url", url, "--model", "m", given="go\n\ny\nyes\n")
    assert [path.name for path in tmp_path.iterdir()] == ["allowed"]
    assert done.stdout.count("Run it? [y/N]") == 3 and 'call: count {"file":' in done.stdout
    assert "assistant: " in done.stdout and r"\x1b[2J" in done.stdout and is_inert(done)


def test_chat_says_that_an_answer_was_cut_off():
    choice = {"message": {"role": "assistant", "content": "Ha"}, "finish_reason": "length"}
    with web_api(lambda path, headers, body: (200, {"choices": [choice]})) as url:
        done = cli("chat", HELLO, "--base-url", url, "--model", "m", given="go\n")
    assert "assistant: Ha\nThe model's reply was cut off or refused ('length')" in done.stdout


def test_chat_outlives_a_refusal_and_hides_the_key():
    with web_api(lambda path, headers, body: (401, f"bad {headers['Authorization']}")) as url:
        words = ("chat", HELLO, "--base-url", url, "--model", "m")
        done = cli(*words, given="one\ntwo\n", env={"MINIMCP_API_KEY": "sk-" + "k" * 600}, code=1)
    assert done.stderr.count("Bearer [hidden]") == 2 and "kkk" not in done.stderr


@pytest.mark.peers
def test_another_authors_server():
    target = f"'{node()}' '{npm_path('@modelcontextprotocol/server-everything')}/dist/index.js'"
    assert "get-sum a=number b=number" in cli("list", target).stdout
    assert "2 and 3.5 is 5.5" in cli("call", target, "get-sum", "a=2", "b=3.5").stdout
    rows = json.loads(cli("bench", target, "echo", "message=1", "--json", "--count", 9).stdout)
    assert rows["server"]["timed"] == 8


@pytest.mark.peers
def test_run_serves_a_file_written_for_the_official_sdk(tmp_path):
    source = HELLO.read_text().replace("from minimcp", "from mcp.server").partition("if __name")[0]
    (tmp_path / "theirs.py").write_text(source)
    target = f"'{peer_python('sdk2')}' -m minimcp run '{tmp_path / 'theirs.py'}'"
    assert cli("call", target, "add", "a=2", "b=3", "--env", "PYTHONPATH").stdout == "5\n"
