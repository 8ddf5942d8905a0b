"""However odd the exception that a tool raises, its caller gets a reply."""

import pytest
from rawclient import PipeClient
from scripts import script

TOOLS = """
    import asyncio
    server = {kind}(expose_errors=True)

    class Bare(MCPError):
        def __init__(self):
            pass

    @server.tool
    def fail(n: int):
        time.sleep(0.001)  # so that MCPServer gives it to a worker
        raise [Bare, asyncio.CancelledError, GeneratorExit, SystemExit][n]
"""


@pytest.mark.parametrize("kind", ["MiniServer", "MCPServer"])
def test_the_call_fails_and_the_server_goes_on(kind):
    with PipeClient(script(TOOLS.format(kind=kind))) as client:
        for n in range(4):
            assert client.call("fail", n=n)["isError"]
