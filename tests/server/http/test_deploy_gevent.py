"""wsgi_app() under gevent, where all our threads are greenlets of one."""

from peers.deployment import web_server
from rawclient import LEGACY, WebClient
from ways import outcome
from wirecheck import NEWEST


def test_progress_questions_and_reads():
    def answer(question):
        return {"roots": [{"uri": "file:///work"}]}

    with web_server("gunicorn scheduled_server:wsgi() -k gevent") as server:
        for revision in (NEWEST, LEGACY):
            with WebClient(f"{server.url}/mcp", revision) as client:
                # From the second on, the event loop is running beside the `def` tool.
                for name in ("ask_def", "ask_async", "ask_def"):
                    assert outcome(client.converse(name, answer)) == "file:///work leaf"
                for name in ("ask_def", "ask_async"):
                    client.begin("tools/call", {"name": name, "_meta": {"progressToken": name}})
                    assert client.notice("progress")["params"]["progressToken"] == name
                    assert "roots/list" in str(client.take())
        assert "Traceback" not in server.output()
