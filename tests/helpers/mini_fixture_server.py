"""As much of spec/fixture_server.py as a MiniServer can offer."""

from minimcp import (
    Audio,
    EmbeddedResource,
    Image,
    MiniServer,
    ResourceContents,
    ResourceLink,
    ToolError,
)

BYTES = b"\x00\xfb\xff"
server = MiniServer("fixture", version="1", title="Fixture")


@server.tool(title="Add", annotations={"readOnlyHint": True}, icons=[{"src": "data:,"}])
def add(a: int, b: int) -> int:
    return a + b


@server.tool
def echo(text: str) -> str:
    print("This is no message.")
    return text


@server.tool
def fail():
    raise ToolError("It failed.")


@server.tool
def media():
    return [Image(data=BYTES), Audio(data=BYTES), ResourceLink(uri="test://text", name="text")]


@server.tool
def work():
    return "done"


@server.resource("test://text", mime_type="text/plain")
def text():
    return "words"


@server.resource("test://binary", mime_type="image/png")
def binary():
    return BYTES


@server.resource("file:///notes/{name}")
def note(name: str):
    return name


@server.prompt
def greet(name: str):
    return f"Greet {name}"


@server.prompt
def show():
    contents = ResourceContents(uri="test://text", mime_type="text/plain", text="words")
    return [Image(data=BYTES), Audio(data=BYTES), EmbeddedResource(resource=contents)]


@server.completion
def suggest(ref, argument, context):
    return [name for name in ("ada", "alan", "grace") if name.startswith(argument.value)]


server.run()
