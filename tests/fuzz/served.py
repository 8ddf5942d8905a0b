"""A server with one of everything, for the JSON-RPC target and the property tests."""

from minimcp import MCPServer


def make_server():
    server = MCPServer("fuzzed", "Title", version="1", page_size=2)

    @server.tool
    def add(a: int, b: float = 0, c: list[str] = ()) -> int:
        return a

    server.add_tool(lambda value=None: value, "echo")
    server.add_tool(lambda: None, "nothing")
    server.add_prompt(lambda topic="": f"On {topic}", "echo")
    server.add_resource(lambda name: name, "notes://{name}")
    server.completion(lambda ref, argument, context: ["one"])
    return server
