"""Every example, as a real process."""

import concurrent.futures
import json
import os
import shutil
import subprocess
import sys
import urllib.parse

import pytest
from clisupport import COMMAND, EXAMPLES, HELLO, environment, scripted_model, serving, web_api
from support import ROOT, free_port, node, npm_path

from minimcp import Client, MCPError


def example(name, *words):
    command = [sys.executable, str(EXAMPLES / name), *map(str, words)]
    return Client(command, env={"PYTHONPATH": os.environ["PYTHONPATH"]})


def value(client, tool, **arguments):
    result = client.call_tool(tool, arguments)
    assert not result.is_error, result.text
    data = result.structured_content
    return result.text if data is None else data.get("result", data)


def refusal(client, tool, **arguments):
    result = client.call_tool(tool, arguments)
    assert result.is_error, result.text
    return result.text


def output(*command, cwd=ROOT, env=None):
    command = [*map(str, command)]
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_page_of_examples_names_each():
    page = (EXAMPLES / "README.md").read_text()
    files = [path.name for path in EXAMPLES.iterdir() if path.is_file() and path.suffix != ".md"]
    assert not [name for name in files if f"({name})" not in page]


def test_demo_needs_nothing_installed():
    text = output(sys.executable, "-S", "-E", "-m", "examples.demo")
    assert '"method":"tools/call"' in text and "\n=> 5\n" in text
    assert " microseconds here" in text.splitlines()[-1]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    top = tmp_path_factory.mktemp("files")
    for folder in ("data/notes", "data-old"):
        (top / folder).mkdir(parents=True)
    (top / "data-old" / "secret.txt").write_text("needle outside")
    data = top / "data"
    (data / "notes" / "a.txt").write_bytes("\ufeffone\r\nNeedle 你好\r\n".encode())
    (data / "huge.txt").write_text("needle " * 100_000)
    (data / "picture.png").write_bytes(b"\x89PNG needle")
    (data / "zeros").write_bytes(b"needle\0")
    (data / "link").symlink_to(top / "data-old" / "secret.txt")
    (data / "door").symlink_to(top / "data-old")
    (data / "loop").symlink_to(data / "loop")
    with example("files.py", data) as client:
        yield client, top


def test_files_lists_reads_and_searches(files):
    client, _ = files
    assert value(client, "list_files", path="notes") == ["a.txt"]
    assert "notes/" in value(client, "list_files")
    assert value(client, "read_file", path="notes/a.txt") == "one\nNeedle 你好\n"
    assert value(client, "search_files", text="needle") == ["notes/a.txt:2: Needle 你好"]
    causes = {"huge.txt": "too large", "picture.png": "binary", "zeros": "binary"}
    causes.update({"notes": "not a file", "absent": "not exist", "a\0b": "not exist"})
    for path, cause in causes.items():
        assert cause in refusal(client, "read_file", path=path)


def test_files_cannot_leave_the_folder(files):
    client, top = files
    for folder in ("../data-old", "notes/../../data-old", top / "data-old", "door", "loop/../door"):
        causes = [
            refusal(client, "read_file", path=f"{folder}/secret.txt"),
            refusal(client, "list_files", path=str(folder)),
            refusal(client, "search_files", text="needle", path=str(folder)),
        ]
        assert all("outside" in cause or "loop" in cause for cause in causes)
    assert "outside" in refusal(client, "read_file", path="link")


def use_todo(client):
    with concurrent.futures.ThreadPoolExecutor(16) as pool:
        tasks = list(pool.map(lambda n: value(client, "add_task", title=f"t'{n}"), range(50)))
        assert sorted(task["id"] for task in tasks) == list(range(1, 51))
        finished = pool.map(lambda _: client.call_tool("finish_task", {"id": 7}), range(16))
        assert sum(not result.is_error for result in finished) == 1
    title = next(task["title"] for task in tasks if task["id"] == 7)
    assert client.read_resource("todo://done").text == f"- #7 {title}"
    assert client.get_prompt("plan_day", {"hours": "2"}).text.count("\n- #") == 49
    assert "no open task" in refusal(client, "finish_task", id=2**70)


def test_todo_on_stdio_keeps_its_list(tmp_path):
    with example("todo.py", tmp_path / "todo.db") as client:
        use_todo(client)
    with example("todo.py", tmp_path / "todo.db") as client:
        assert len(value(client, "list_tasks")) == 49


def test_todo_on_http():
    command = [*COMMAND, "run", EXAMPLES / "todo.py", "--transport", "http", "--port", 0]
    with serving(*command, env=environment()) as url, Client(url) as client:
        use_todo(client)


def test_weather():
    def answer(path, headers, body):
        city = urllib.parse.parse_qs(urllib.parse.urlsplit(path).query)["city"][0]
        known = {"Zürich & co": (200, {"celsius": 20, "sky": "clear"})}
        return {**known, "Down": (503, {}), "Odd": (200, [])}.get(city, (404, {}))

    with web_api(answer) as url, example("weather.py", url) as client:
        report = value(client, "get_weather", city="Zürich & co", unit="fahrenheit")
        assert (report["temperature"], report["sky"]) == (68, "clear")
        for city, cause in {"Atlantis": "No city", "Down": "503", "Odd": "other than"}.items():
            assert cause in refusal(client, "get_weather", city=city)
        assert value(client, "convert", value=32, source="fahrenheit", target="kelvin") == 273.15
        assert "absolute zero" in refusal(
            client, "convert", value=-1, source="kelvin", target="celsius"
        )
    with example("weather.py", url) as client:
        assert "cannot be reached" in refusal(client, "get_weather", city="Vienna")


def test_calculator():
    sums = {"2 + 3 * -4": "-10", "2**70": str(2**70), " sqrt(16) / cos(0)": "4.0", "7 // 2": "3"}
    faults = {"1/0": "by zero", "9**9**9": "too large", "1e308 * 10": "too large", "1 +": "Cannot"}
    faults.update(dict.fromkeys(["__import__('os')", "(1).real", "'a' * 3", "x"], "not arithmetic"))
    faults.update({"(-8) ** 0.5": "Cannot", "sqrt()": "Cannot", "1+" * 300: "longer than"})
    with example("calculator.py") as client:
        assert {text: value(client, "calculate", expression=text) for text in sums} == sums
        for text, cause in faults.items():
            assert cause in refusal(client, "calculate", expression=text)


def test_agent_uses_both_servers():
    calls = ("read_file", {"path": "hello.py"}), ("calculate", {"expression": "13 * 17"})
    env = environment(PATH=os.path.dirname(sys.executable) + os.pathsep + os.environ["PATH"])
    with scripted_model(*calls) as url:
        answer = output(sys.executable, "-m", "examples.agent", url, "model", "?", env=env)
    assert answer == f"{HELLO.read_text()} | 221\n"


def test_embedded_serves_between_frames():
    with serving(sys.executable, EXAMPLES / "embedded.py", 0) as url, Client(url) as client:
        value(client, "push", speed=2)
        first = later = value(client, "look")
        while later["frame"] == first["frame"]:
            later = value(client, "look")
        assert later["position"] - first["position"] == 2 * (later["frame"] - first["frame"])
        value(client, "quit")


def test_authenticated_callers_have_their_own_tools_and_metrics():
    env = {**os.environ, "READER_TOKEN": "one", "ADMIN_TOKEN": "two"}
    with serving(sys.executable, EXAMPLES / "authenticated.py", free_port(), env=env) as url:
        with pytest.raises(MCPError, match="401"):
            Client(url, token="three").list_tools()
        with Client(url, token="one") as reader, Client(url, token="two") as admin:
            assert [tool.name for tool in reader.list_tools()] == ["whoami"]
            with pytest.raises(MCPError, match="Unknown tool"):
                reader.call_tool("metrics")
            assert value(reader, "whoami") == "reader"
            for _ in range(100):  # A call is counted just after its reply is sent.
                if (counts := value(admin, "metrics").get("reader", {})).get("calls") == 2:
                    break
            assert (counts["calls"], counts["errors"]) == (2, 1)


def python_with_minimcp():
    """Node programs give a child few variables, so the path goes on its command line."""
    return ["env", f"PYTHONPATH={os.environ['PYTHONPATH']}", sys.executable]


@pytest.mark.peers
def test_typescript_client(tmp_path):
    shutil.copy(EXAMPLES / "client.mts", tmp_path)
    (tmp_path / "node_modules").symlink_to(npm_path("@modelcontextprotocol").parent)
    text = output(node(), "client.mts", *python_with_minimcp(), HELLO, cwd=tmp_path)
    assert text == 'tools: add\n2 + 3 = {"result":5}\n'


def inspect(home, target, *words):
    program = npm_path(".bin/mcp-inspector")
    env = {"HOME": str(home), "PATH": os.path.dirname(node()) + os.pathsep + os.environ["PATH"]}
    return json.loads(output(node(), program, "--cli", *target, "--method", *words, env=env))


@pytest.mark.peers
@pytest.mark.parametrize(
    "name, tool, arguments, answer",
    [
        ("hello.py", "add", "a=2 b=3", "5"),
        ("core_only.py", "shout", "text=hi", "HI"),
        ("files.py", "read_file", "path=LICENSE", "MIT License"),
        ("todo.py", "add_task", "title=milk", '{"id":1,"title":"milk"'),
        ("weather.py", "convert", "value=0 source=celsius target=kelvin", "273.15"),
        ("calculator.py", "calculate", "expression=6*7", "42"),
    ],
)
def test_the_inspector_lists_and_calls(tmp_path, name, tool, arguments, answer):
    target = [*python_with_minimcp(), EXAMPLES / name]
    assert tool in [each["name"] for each in inspect(tmp_path, target, "tools/list")["tools"]]
    call = ["tools/call", "--tool-name", tool, "--tool-arg", *arguments.split()]
    assert inspect(tmp_path, target, *call)["content"][0]["text"].startswith(answer)


@pytest.mark.peers
def test_the_inspector_calls_the_examples_on_http(tmp_path):
    with serving(sys.executable, EXAMPLES / "embedded.py", 0) as url:
        result = inspect(tmp_path, [url], "tools/call", "--tool-name", "look")
        assert result["structuredContent"]["speed"] == 0
    env = {**os.environ, "READER_TOKEN": "one", "ADMIN_TOKEN": "two"}
    with serving(sys.executable, EXAMPLES / "authenticated.py", free_port(), env=env) as url:
        call = ["tools/call", "--tool-name", "whoami", "--header", "Authorization: Bearer two"]
        assert inspect(tmp_path, [url], *call)["content"][0]["text"] == "admin"
