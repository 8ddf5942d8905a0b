"""The client against servers that we did not write."""

import asyncio
import contextlib
import queue
import time

import pytest
from listeners import listening
from support import ROOT, free_port, node, npm_path, peer_python

from minimcp import AsyncClient, Client, MCPError

pytestmark = pytest.mark.peers


def served(command, transport, port):
    if transport == "stdio":
        return contextlib.nullcontext(command)
    return listening(command, port, "/sse" if transport == "sse" else "/mcp")


def tour(target, version, **options):
    logs, progress, changes = [], [], queue.Queue()
    client = Client(
        target,
        timeout=30,
        on_log=logs.append,
        on_change=changes.put,
        on_elicit=lambda form: {"action": "accept", "content": {"first": form.message}},
        on_sample=lambda request: request.messages[0].content.text + "!",
        roots=["file:///work"],
        **options,
    )
    with client:
        assert client.protocol_version == version
        assert (client.server_info.name, client.instructions) == ("sdk", "Be brief.")
        assert client.call_tool("add", {"a": 1, "b": 2}).structured_content == {"result": 3}
        assert client.call_tool("add", {"a": 1}).is_error
        assert client.call_tool("work", on_progress=lambda *p: progress.append(p)).text == "done"
        assert (progress, [log.data for log in logs]) == ([(1, 2, "half")], ["starting"])
        assert client.call_tool("ask").text == "Who? Smith, Hi!, file:///work"
        assert [each.uri for each in client.list_resources()] == ["notes://todo"]
        assert client.list_resource_templates()[0].uri_template == "notes://by/{name}"
        assert client.read_resource("notes://todo").contents[0].text == "milk"
        assert client.list_prompts()[0].arguments[0].required
        assert client.get_prompt("review", {"code": "x"}).messages[0].content.text == "Review x"
        ref = {"type": "ref/prompt", "name": "review"}
        assert client.complete(ref, {"name": "code", "value": "py"}) == ["python"]
        if not options:  # SDK 2 has subscriptions in the modern era only.
            client.subscribe("notes://todo")
            client.call_tool("touch")
            assert changes.get(timeout=20).uri == "notes://todo"
        before = client.call_tool("count_cancelled").text
        with pytest.raises(MCPError, match="timed out"):
            client.call_tool("hang", timeout=0.5)
        while client.call_tool("count_cancelled").text == before:
            time.sleep(0.02)


async def many_at_once(target):
    async with AsyncClient(target) as client:
        results = await asyncio.gather(
            *(client.call_tool("add", {"a": n, "b": 1}) for n in range(20))
        )
    assert [result.text for result in results] == [str(n + 1) for n in range(20)]


@pytest.mark.parametrize(
    "sdk, transport",
    [(1, "stdio"), (1, "sse"), (1, "streamable-http"), (2, "stdio"), (2, "streamable-http")],
)
def test_python_sdk(sdk, transport):
    port, script = free_port(), ROOT / "tests" / "peers" / f"sdk_server{sdk}.py"
    with served(
        [peer_python(f"sdk{sdk}"), script, transport, str(port)], transport, port
    ) as target:
        tour(target, "2025-11-25" if sdk == 1 else "2026-07-28")
        if transport != "stdio":
            asyncio.run(many_at_once(target))
        if (sdk, transport) == (2, "streamable-http"):
            tour(target, "2025-06-18", protocol_version="2025-06-18")


def npm_server(name):
    return [node(), str(npm_path(f"@modelcontextprotocol/{name}") / "dist" / "index.js")]


@pytest.mark.parametrize("transport", ["stdio", "sse", "streamableHttp"])
def test_server_everything(transport):
    progress = []
    with served([*npm_server("server-everything"), transport], transport, free_port()) as target:
        with Client(target, on_sample=lambda request: "a thought") as client:
            assert client.call_tool("echo", {"message": "héllo"}).text == "Echo: héllo"
            weather = client.call_tool("get-structured-content", {"location": "Chicago"})
            assert "temperature" in weather.structured_content
            blocks = client.call_tool("get-tiny-image").content
            assert [b.mime_type for b in blocks if b.type == "image"] == ["image/png"]
            client.call_tool(
                "trigger-long-running-operation",
                {"duration": 0.2, "steps": 2},
                on_progress=lambda done, total, message: progress.append(done),
            )
            assert progress == [1, 2]
            assert "a thought" in client.call_tool("trigger-sampling-request", {"prompt": "?"}).text
            assert client.read_resource(client.list_resources()[0].uri).text
            assert client.get_prompt("simple-prompt").text


def test_server_filesystem_takes_our_roots(tmp_path):
    (tmp_path / "é.txt").write_text("你好", encoding="utf-8")
    with Client(npm_server("server-filesystem"), roots=[tmp_path]) as client:
        while tmp_path.name not in client.call_tool("list_allowed_directories").text:
            time.sleep(0.02)
        assert client.call_tool("read_text_file", {"path": tmp_path / "é.txt"}).text == "你好"
