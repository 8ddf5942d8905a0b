"""asgi_app() and wsgi_app() on real web servers, alone and inside other applications."""

import re

import pytest
from peers.deployment import LEGACY, answering, calling, text_of, web_server

from spec import run

(OLD_SSE,) = (transcript for transcript in run.load() if transcript.name == "old-sse")


@pytest.mark.parametrize(
    ("command", "prefix"),
    [
        ("uvicorn deployed_app:asgi", ""),
        ("uvicorn deployed_app:asgi --lifespan off", ""),
        ("uvicorn deployed_app:in_starlette --factory", "/tools"),
        ("gunicorn deployed_app:wsgi --threads 4", ""),
        ("gunicorn deployed_app:wsgi --threads 4 --preload", ""),
        ("gunicorn deployed_app:in_flask() --threads 4", "/tools"),
    ],
)
def test_calls_streams_questions_and_the_lifespan(command, prefix, tmp_path):
    with web_server(command, grace=10) as server:
        url = f"{server.url}{prefix}/mcp"
        for revision in (run.MODERN, LEGACY):
            with calling(url, revision) as caller:
                worker = text_of(caller.call("process"))
                # The tool ends only after its progress has arrived, so nothing buffers the stream.
                gate = tmp_path / revision
                watched = {"arguments": {"path": str(gate)}, "_meta": {"progressToken": 1}}
                assert caller.call("await_file", **watched)["params"]["progress"] == int(worker)
                gate.touch()
                assert text_of(caller.receive(30)) == worker
                asked = caller.call("ask_and_wait")
                if revision == LEGACY:
                    caller.send(f'{{"id": "{asked["id"]}", "result": {{"roots": []}}}}')
                    assert text_of(caller.receive(30)) == "0"
                else:
                    assert text_of(caller.call("ask_and_wait", **answering(asked))) == "0"
                caller.wire.request("GET", f"{prefix}/health")
                caller.expect_document('{"status": "ok"}')
                if prefix:
                    caller.wire.request("GET", "/")
                    caller.expect_document('"home"')
        if "uvicorn" in command:  # The endpoint event must name the prefix too.
            run.play(OLD_SSE, "2024-11-05", "sse", f"{server.url}{prefix}/sse")
        server.terminate()
        server.wait(30)
        output = server.output()
    assert re.findall(r"^entered (\d+)", output, re.M) == [worker]
    if "--lifespan off" not in command:  # There, nothing tells the app of the end.
        assert re.findall(r"^left (\d+)", output, re.M) == [worker]
    assert "Traceback" not in output


def test_preloaded_workers_of_the_default_kind_each_have_a_lifespan(tmp_path):
    with web_server("gunicorn deployed_app:wsgi --preload --workers 2") as server:
        url, gate = f"{server.url}/mcp", tmp_path / "gate"
        with calling(url, LEGACY) as caller:
            # While one worker is busy, the other serves the session.
            watched = {"arguments": {"path": str(gate)}, "_meta": {"progressToken": 1}}
            busy = caller.call("await_file", **watched)["params"]["progress"]
            free = int(text_of(caller.call("process")))
            gate.touch()
            assert text_of(caller.receive(30)) == str(busy)
        entered = re.findall(r"^entered (\d+)", server.output(), re.M)
    assert sorted(map(int, entered)) == sorted({busy, free}) and busy != free


@pytest.mark.peers
@pytest.mark.parametrize(
    "command",
    [
        "uvicorn fixture_server:asgi_app --factory",
        "gunicorn fixture_server:wsgi_app() --threads 32 --preload",
    ],
)
def test_the_transcripts(command):
    with web_server(command) as server:
        for transcript in run.load():
            if transcript.name == "cancel-by-disconnect" and "wsgi" in command:
                continue  # WSGI learns of a disconnect only from a later write.
            for revision in transcript.revisions_on("http")[-2:]:
                run.play(transcript, revision, "http", f"{server.url}/mcp")
        assert "Traceback" not in server.output()
