"""minimcp, with its default settings and plain `def` handlers."""

import sys

from minimcp import MCPServer

from . import tools

BOOKING = {
    "type": "object",
    "properties": {
        "guest": {"type": "string", "minLength": 1, "pattern": "^[a-z0-9]+$"},
        "nights": {"type": "integer", "minimum": 1, "maximum": 30},
        "room": {"enum": ["single", "double"]},
        "extras": {"type": "array", "items": {"type": "string"}, "maxItems": 5},
    },
    "required": ["guest", "nights", "room", "extras"],
}


def build(toolset, style=""):
    server = MCPServer("bench", page_size=2000)  # Every list is one page, as the peers send it.
    for function in tools.tools_of(toolset):
        server.add_tool(function)
    if toolset == "all":
        add_the_rest(server)
    return server


def add_the_rest(server):
    from minimcp import Context, Image, ToolError

    @server.tool()
    def picture() -> Image:
        return Image(data=tools.PICTURE, format="png")

    @server.tool()
    def refuse(reason: str) -> str:
        raise ToolError(reason)

    @server.tool()
    def work(label: str, ctx: Context) -> str:
        for step in range(tools.PROGRESS_STEPS):
            ctx.report_progress(step + 1, tools.PROGRESS_STEPS)
        return label

    @server.tool(input_schema=BOOKING)
    def book(guest, nights, room, extras) -> str:
        return guest

    server.add_tool(tools.make_forecast())
    server.add_prompt(tools.review)
    server.add_resource(tools.settings, "config://settings")
    for number in range(tools.TEMPLATES):
        server.add_resource(tools.note, f"notes://shelf{number}/{{name}}", name=f"shelf{number}")


def wsgi(toolset):
    return build(toolset).wsgi_app()


def main():
    transport, toolset, _, port = sys.argv[1:]
    server = build(toolset)
    if transport == "stdio":
        server.run()
    elif transport == "asgi":
        tools.run_uvicorn(server.asgi_app(), port)
    else:
        server.run(transport, port=int(port))
