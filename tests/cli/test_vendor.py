"""The single file: what it holds, and the places where it must work."""

import ast
import json
import os
import re
import subprocess
import sys
import textwrap
import zipfile

import pytest
from codesize import size_of
from copies import BARE_HOST, copy, isolated, vendor
from support import ROOT, peer_python

from minimcp.cli.parts import PARTS

HEAVY = {"asyncio", "dataclasses", "http", "inspect", "logging", "selectors"}
HEAVY |= {"socket", "ssl", "subprocess", "urllib", "webbrowser"}
META = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {},
}
PARAMS = {"name": "add", "arguments": {"a": 2, "b": 3}, "_meta": META}
CALL = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": PARAMS})
HELLO = (ROOT / "examples" / "hello.py").read_text()
MINI_HELLO = HELLO.replace("MCPServer", "MiniServer")
FORMS = [(), *((part,) for part in PARTS), ("mini", "client"), ("types", "field", "validator")]


def text_of(*parts):
    return (copy(*parts) / "minimcp.py").read_text("utf-8")


def total(reply):
    return json.loads(reply)["result"]["structuredContent"]["result"]


def test_it_begins_with_the_version_and_licence_and_keeps_comments_and_types():
    from minimcp import __version__

    text = text_of()
    assert text.startswith(f'"""minimcp {__version__}:')
    licence = (ROOT / "LICENSE").read_text().splitlines()
    assert "\n".join(f"# {line}".strip() for line in licence) in text[:2000]
    for line in (ROOT / "minimcp" / "core" / "lifecycle.py").read_text().splitlines():
        if line.lstrip().startswith(("#", "def ")):
            assert line in text
    assert not [line for line in text.splitlines() if line.lstrip().startswith("from .")]


def test_it_has_every_public_name():
    code = "from minimcp import *; import minimcp; print(sorted(minimcp.__all__))"
    assert isolated(copy(), code) == isolated(ROOT, code)


@pytest.mark.parametrize("parts", FORMS, ids="+".join)
def test_every_form_loads_under_another_name_and_has_what_it_exports(parts, tmp_path):
    (tmp_path / "other.py").write_text(text_of(*parts), "utf-8")
    modules = isolated(tmp_path, "from other import *; print(*sys.modules)").split()
    assert not {"minimcp", *HEAVY} & set(modules)


@pytest.mark.parametrize(
    "parts, program",
    [
        ((), HELLO),
        (("stdio",), HELLO),
        (("server",), HELLO),
        (("mini",), MINI_HELLO),
        (("types", "field", "pydantic"), MINI_HELLO),
    ],
    ids=["whole", "stdio", "server", "mini", "mini with parts"],
)
def test_a_stdio_server_loads_no_heavy_module(parts, program):
    output = isolated(copy(*parts), program + "print(*sys.modules)", CALL + "\n")
    reply, modules = output.splitlines()
    assert total(reply) == 5
    assert not HEAVY & set(modules.split())


def test_it_works_renamed_in_a_package_in_a_zip_beside_a_second_copy(tmp_path):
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


def test_the_whole_file_serves_and_calls_over_http():
    code = HELLO.replace("__main__", "") + textwrap.dedent("""
        from minimcp import Client
        with server.start("http", port=0) as service, Client(service.url) as client:
            print(client.call_tool("add", {"a": 2, "b": 3}).text)
    """)
    assert isolated(copy(), code) == "5\n"


def test_the_server_part_serves_http_to_the_client_part(tmp_path):
    (tmp_path / "minimcp.py").write_text(text_of("server"), "utf-8")
    (tmp_path / "calling.py").write_text(text_of("client"), "utf-8")
    code = HELLO.replace("__main__", "") + textwrap.dedent("""
        from calling import Client
        with server.start("http", port=0) as service, Client(service.url) as client:
            print(client.call_tool("add", {"a": 2, "b": 3}).text)
        print(callable(server.asgi_app()), callable(server.wsgi_app()))
    """)
    assert isolated(tmp_path, code).split() == ["5", "True", "True"]


def test_handle_needs_no_thread_socket_or_subprocess():
    code = BARE_HOST + "sys.modules['signal'] = None\n"
    code += HELLO.replace("__main__", "") + "print(server.handle(input()).decode())"
    assert total(isolated(copy(), code, CALL)) == 5


def test_the_core_alone_runs_its_example():
    example = (ROOT / "examples" / "core_only.py").read_text()
    call = CALL.replace('"add"', '"shout"').replace('"a": 2', '"text": "hi"')
    assert json.loads(isolated(copy("core"), example, call))["result"]["content"][0]["text"] == "HI"


TRY = """
import dataclasses, datetime, functools, minimcp
from typing import *

def register(hint, returns=None, **options):
    def tool(x): pass
    tool.__annotations__ = {{"x": hint, "return": returns}}
    minimcp.MiniServer().add_tool(tool, **options)

T = TypeVar("T")

@dataclasses.dataclass
class Box(Generic[T]):
    item: T

assert not hasattr(minimcp, "Nothing")
try:
    {use}
except ImportError as error:
    print(error)
"""


@pytest.mark.parametrize(
    "part, use, what, remedy",
    [
        ("core", "from minimcp import MiniServer", "MiniServer", "mini"),
        ("client", "minimcp.MCPServer", "MCPServer", "stdio"),
        ("stdio", "from minimcp import Client", "Client", "client"),
        ("server", "minimcp.Hub", "Hub", "client"),
        ("stdio", "minimcp.MCPServer().start('http', port=0).stop()", "HTTP", "server"),
        ("stdio", "minimcp.MCPServer().asgi_app()", "ASGI", "server"),
        ("stdio", "minimcp.MCPServer().wsgi_app()", "WSGI", "server"),
        ("mini", "from minimcp import Context", "Context", "stdio"),
        ("mini", "minimcp.SamplingMessage", "SamplingMessage", "stdio"),
        ("mini", "from minimcp import Field", "Field", "field"),
        ("mini", "minimcp.validate", "validate", "validator"),
        ("mini", "register(datetime.date)", "further types", "types"),
        ("mini", "register(int, list[datetime.date])", "further types", "types"),
        ("mini", "register(dict[int, str])", "further types", "types"),
        ("mini", "register(Box[int])", "further types", "types"),
        ("mini", "minimcp.MiniServer().tool('f')(lambda x, /: x)", "callables", "types"),
        ("mini", "minimcp.MiniServer().tool(functools.partial(register))", "callables", "types"),
        ("mini", "register(Annotated[int, object()])", "markers", "field"),
        ("mini", "register(int, input_schema={'type': 'object'})", "validator", "validator"),
        ("mini", "register(int, output_schema={'type': 'object'})", "validator", "validator"),
        ("field", "register(Annotated[str, minimcp.Field(pattern='a')])", "validator", "validator"),
    ],
)
def test_what_was_left_out_names_the_option_that_adds_it(part, use, what, remedy):
    code = TRY.format(use=use)
    error = isolated(copy(part), code)
    assert what in error
    assert error.endswith(f"was left out of this copy of minimcp: add --only {remedy}\n")
    assert isolated(copy(part, remedy), code) == ""


@pytest.mark.peers
def test_pydantic_is_a_part():
    code = HELLO.replace("MCPServer", "MiniServer").replace("__main__", "")
    code += textwrap.dedent("""
        import pydantic

        class Pair(pydantic.BaseModel):
            a: int
            b: int

        server.remove_tool("add")

        @server.tool()
        def add(pair: Pair) -> int:
            return pair.a + pair.b

        print(server.handle(input()).decode())
    """)
    call = CALL.replace('{"a": 2, "b": 3}', '{"pair": {"a": 2, "b": 3}}')

    def run(part):
        command = [peer_python("sdk2"), "-c", code]
        return subprocess.run(command, cwd=copy(part), input=call, capture_output=True, text=True)

    assert run("mini").stderr.endswith("add --only pydantic\n")
    assert total(run("pydantic").stdout) == 5


def test_a_copy_holds_only_what_it_reaches():
    whole, mini = text_of(), text_of("mini")
    for absent in (
        "def handling_sigterm(",
        "_hold_sigterm_during_forks",
        "import signal",
        "# ==== wire.bulk",
        "loads_quickly",
        "_LazyModule",
    ):
        assert absent in whole
        assert absent not in mini
    assert "loads_quickly" in text_of("stdio")


@pytest.mark.parametrize("parts", FORMS, ids="+".join)
def test_every_definition_is_exported_or_used(parts):
    tree = ast.parse(text_of(*parts))
    used = {
        "__getattr__",
        *isolated(copy(*parts), "import minimcp; print(*minimcp.__all__)").split(),
    }
    used.update(node.id for node in ast.walk(tree) if isinstance(node, ast.Name))
    assert {node.name for node in tree.body if hasattr(node, "name")} <= used


def test_parts_add_up():
    code = "import minimcp as m; print(m.Client(m.MCPServer()).list_tools())"
    assert isolated(copy("stdio", "client"), code) == "[]\n"


def test_a_zip_of_the_package_with_crlf_gives_the_same_file(tmp_path):
    with zipfile.ZipFile(tmp_path / "package.zip", "w") as archive:
        for path in (ROOT / "minimcp").rglob("*.py"):
            source = path.read_bytes().replace(b"\r\n", b"\n").replace(b"\n", b"\r\n")
            archive.writestr(path.relative_to(ROOT).as_posix(), source)
    written = vendor("--only=core", path=tmp_path / "package.zip")
    assert written == (copy("core") / "minimcp.py").read_bytes()


@pytest.mark.peers
def test_every_form_passes_strict_mypy_and_has_no_undefined_name_or_unused_import(tmp_path):
    for parts in FORMS:
        (tmp_path / f"copy_{'_'.join(parts)}.py").write_text(text_of(*parts), "utf-8")
    tools = "mypy --strict --no-site-packages", "ruff check --isolated --ignore-noqa --select F"
    for tool in tools:
        command = [sys.executable, "-m", *tool.split(), "."]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr


def test_the_docs_give_the_size_of_each_choice():
    """To within 5%. With REWRITE_DOCS=1, the figures are brought up to date."""
    path = ROOT / "docs" / "vendoring.md"
    row = re.compile(r"^(\| (?:none|`--only (\w+)`) \|.*) \| ([\d,]+) \| ([\d,]+) \|$", re.M)

    def measured(match):
        return size_of(copy(*filter(None, [match[2]])))

    def rewritten(match):
        size = measured(match)
        return f"{match[1]} | {round(size.lines, -1):,} | {round(size.nodes, -2):,} |"

    if os.environ.get("REWRITE_DOCS"):
        path.write_text(row.sub(rewritten, path.read_text("utf-8")), "utf-8")
    rows = list(row.finditer(path.read_text("utf-8")))
    assert {match[2] for match in rows} == {None, *PARTS}
    for match in rows:
        stated = [int(figure.replace(",", "")) for figure in match.group(3, 4)]
        assert stated == pytest.approx(list(measured(match)), rel=0.05), match[0]
