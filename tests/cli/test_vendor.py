"""The single file: what it holds, and the places where it must work."""

import json
import os
import subprocess
import sys
import textwrap
import zipfile

import pytest
from support import ROOT

HEAVY = {"asyncio", "dataclasses", "http", "inspect", "logging", "selectors"}
HEAVY |= {"socket", "ssl", "subprocess", "urllib", "webbrowser"}
META = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {},
}
PARAMS = {"name": "add", "arguments": {"a": 2, "b": 3}, "_meta": META}
CALL = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": PARAMS})
HELLO = (ROOT / "examples" / "hello.py").read_text()


def vendor(*options, path=ROOT):
    command = [sys.executable, "-m", "minimcp", "vendor", *map(str, options)]
    env = {**os.environ, "PYTHONPATH": str(path)}
    return subprocess.run(command, env=env, cwd=ROOT.parent, stdout=subprocess.PIPE, check=True)


@pytest.fixture(scope="module")
def copy(tmp_path_factory):
    """The folder that holds a minimcp.py of these parts."""
    made = {}

    def folder(*parts):
        if parts not in made:
            made[parts] = tmp_path_factory.mktemp("copy")
            vendor("-o", made[parts] / "minimcp.py", *(f"--only={part}" for part in parts))
        return made[parts]

    return folder


def isolated(path, code, given=""):
    """Runs with no site-packages and no environment, so that only `path` can hold minimcp."""
    code = f"import sys; sys.path.insert(0, {str(path)!r})\n{textwrap.dedent(code)}"
    command = [sys.executable, "-S", "-I", "-W", "error", "-c", code]
    done = subprocess.run(command, input=given, capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stderr
    return done.stdout


def total(reply):
    return json.loads(reply)["result"]["structuredContent"]["result"]


def test_it_begins_with_the_version_and_licence_and_keeps_comments_and_types(copy):
    from minimcp import __version__

    text = (copy() / "minimcp.py").read_text(encoding="utf-8")
    assert text.startswith(f'"""minimcp {__version__}:')
    licence = (ROOT / "LICENSE").read_text().splitlines()
    assert "\n".join(f"# {line}".strip() for line in licence) in text[:2000]
    for line in (ROOT / "minimcp" / "core" / "lifecycle.py").read_text().splitlines():
        if line.lstrip().startswith(("#", "def ")):
            assert line in text
    assert not [line for line in text.splitlines() if line.lstrip().startswith("from .")]


def test_it_has_every_public_name(copy):
    code = "from minimcp import *; import minimcp; print(sorted(minimcp.__all__))"
    assert isolated(copy(), code) == isolated(ROOT, code)


@pytest.mark.parametrize("parts", [(), ("stdio",)])
def test_a_stdio_server_loads_no_heavy_module(copy, parts):
    output = isolated(copy(*parts), HELLO + "print(*sys.modules)", CALL + "\n")
    reply, modules = output.splitlines()
    assert total(reply) == 5
    assert not HEAVY & set(modules.split())


def test_it_works_renamed_in_a_package_in_a_zip_beside_a_second_copy(copy, tmp_path):
    with zipfile.ZipFile(tmp_path / "plugin.zip", "w") as archive:
        archive.writestr("plugin/__init__.py", "")
        archive.write(copy("stdio") / "minimcp.py", "plugin/first.py")
        archive.write(copy("client") / "minimcp.py", "plugin/second.py")
    code = """
        from plugin import first, second
        server = first.MCPServer("one")

        @server.tool()
        async def where(ctx: first.Context) -> str:
            return type(ctx).__module__

        with second.Client(server) as client:
            print(client.call_tool("where").text, first.MCPError is second.MCPError)
        print("minimcp" in sys.modules)
    """
    assert isolated(tmp_path / "plugin.zip", code).split() == ["plugin.first", "False", "False"]


def test_the_whole_file_serves_and_calls_over_http(copy):
    code = HELLO.replace("__main__", "") + textwrap.dedent("""
        from minimcp import Client
        with server.start("http", port=0) as service, Client(service.url) as client:
            print(client.call_tool("add", {"a": 2, "b": 3}).text)
    """)
    assert isolated(copy(), code) == "5\n"


def test_handle_needs_no_thread_socket_or_subprocess(copy):
    code = textwrap.dedent("""
        import _thread
        for name in [name for name in dir(_thread) if name.startswith("start_")]:
            setattr(_thread, name, None)
        for name in "socket _socket select selectors ssl subprocess signal ctypes".split():
            sys.modules[name] = None
    """)
    code += HELLO.replace("__main__", "") + "print(server.handle(input()).decode())"
    assert total(isolated(copy(), code, CALL)) == 5


def test_the_core_alone_runs_its_example(copy):
    example = (ROOT / "examples" / "core_only.py").read_text()
    call = CALL.replace('"add"', '"shout"').replace('"a": 2', '"text": "hi"')
    assert json.loads(isolated(copy("core"), example, call))["result"]["content"][0]["text"] == "HI"


@pytest.mark.parametrize(
    "part, use",
    [
        ("core", "from minimcp import MCPServer"),
        ("client", "minimcp.MCPServer"),
        ("stdio", "from minimcp import Client"),
        ("stdio", "minimcp.MCPServer().run('http')"),
        ("stdio", "minimcp.MCPServer().asgi_app()"),
    ],
)
def test_a_part_that_was_left_out_says_so(copy, part, use):
    code = f"""
        import minimcp
        assert not hasattr(minimcp, "Nothing")
        try:
            {use}
        except ImportError as error:
            print(error)
    """
    assert "was left out of this copy" in isolated(copy(part), code)


def test_parts_add_up(copy):
    code = "import minimcp as m; print(m.Client(m.MCPServer()).list_tools())"
    assert isolated(copy("stdio", "client"), code) == "[]\n"


def test_a_zip_of_the_package_with_crlf_gives_the_same_file(copy, tmp_path):
    with zipfile.ZipFile(tmp_path / "package.zip", "w") as archive:
        for path in (ROOT / "minimcp").rglob("*.py"):
            source = path.read_bytes().replace(b"\r\n", b"\n").replace(b"\n", b"\r\n")
            archive.writestr(path.relative_to(ROOT).as_posix(), source)
    written = vendor("--only=core", path=tmp_path / "package.zip").stdout
    assert written == (copy("core") / "minimcp.py").read_bytes()


@pytest.mark.peers
def test_every_form_passes_strict_mypy_and_has_no_undefined_name(copy, tmp_path):
    for parts in [(), ("core",), ("stdio",), ("client",)]:
        source = (copy(*parts) / "minimcp.py").read_bytes()
        (tmp_path / f"copy_{''.join(parts)}.py").write_bytes(source)
    tools = "mypy --strict --no-site-packages", "ruff check --isolated --ignore-noqa --select F821"
    for tool in tools:
        command = [sys.executable, "-m", *tool.split(), "."]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
