"""What one small call over stdio costs, in functions entered and lines run."""

import pytest
from rawclient import LEGACY, PipeClient
from support import ROOT
from ways import begin
from wirecheck import NEWEST

TRACED_SERVER = str(ROOT / "tests" / "helpers" / "traced_server.py")


def cost(client):
    for n in range(30):
        assert client.call("add", a=n, b=1)["structuredContent"] == {"result": n + 1}
    return client.call("cheapest_lap")["structuredContent"]


@pytest.mark.parametrize("revision", [NEWEST, LEGACY])
@pytest.mark.parametrize(("kind", "most"), [("MCPServer", 24), ("MiniServer", 16)])
def test_a_call_enters_few_functions(kind, most, revision):
    with PipeClient([TRACED_SERVER, kind], revision) as client:
        functions = cost(client)["functions"]
    assert 5 < len(functions) <= most, functions


def test_open_calls_add_nothing_to_the_cost_of_another():
    with PipeClient([TRACED_SERVER, "MCPServer"]) as client:
        alone = cost(client)
        for _ in range(1200):
            begin(client, "stay_open")
        client.result("tools/list")
        cost(client)  # The first lap here holds all of those.
        assert cost(client) == alone


def test_open_calls_add_nothing_to_the_cost_of_a_cancellation():
    def cost_with_cancellations():
        for _ in range(30):
            client.cancel("long gone")
            client.call("add", a=1, b=1)
        return client.call("cheapest_lap")["structuredContent"]["lines"]

    with PipeClient([TRACED_SERVER, "MCPServer"]) as client:
        alone = cost_with_cancellations()
        for _ in range(200):
            begin(client, "stay_open")
        cost(client)
        assert cost_with_cancellations() < alone + 20
