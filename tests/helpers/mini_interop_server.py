"""As much of tests/peers/interop_server.py as a MiniServer can offer."""

from dataclasses import dataclass
from typing import Optional

from minimcp import Image, MiniServer, ToolError

# Pages of two, so that each client has to follow cursors.
server = MiniServer("interop", version="1.0", instructions="Be brief.", page_size=2)


@dataclass
class Person:
    name: str
    age: Optional[int] = None


@server.tool
def add(a: int, b: int = 0) -> int:
    return a + b


@server.tool
def person(name: str) -> Person:
    return Person(name)


@server.tool
def picture():
    return Image(data=b"\x00\xfb\xff")


@server.tool
def fail() -> int:
    raise ToolError("No.")


@server.resource("notes://todo")
def todo() -> str:
    return "牛奶"


@server.resource("notes://bytes/{size}")
def zeros(size: int) -> bytes:
    return bytes(size)


@server.prompt
def review(code: str) -> str:
    return f"Review {code}"


@server.completion
def suggest(ref, argument, context):
    return [argument.value + "thon"]


server.run()
