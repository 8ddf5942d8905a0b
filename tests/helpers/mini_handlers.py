"""Functions that need no optional part, for any kind of server. Run it for a MiniServer."""

import enum
import sys
from dataclasses import dataclass, field
from typing import Annotated, Literal, Optional, TypedDict, Union

import minimcp


class Colour(enum.Enum):
    RED = "red"
    BLUE = "blue"


@dataclass
class Tree:
    """A node.

    Args:
        label: What it is called.
    """

    label: str
    children: list["Tree"] = field(default_factory=list)


class Point(TypedDict):
    x: float
    y: float


def add(a: int, b: Annotated[int, "What to add."] = 1) -> int:
    """Add two numbers.

    Args:
        a: Where to start.
    """
    return a + b


def echo(text: str) -> str:
    return text


def repeat(words: list[str], times: int) -> list[str]:
    return words * times


def choose(colour: Colour, size: Literal["s", "l"] = "s", note: Union[int, str, None] = None):
    return {"colour": colour, "size": size, "note": note}


def grow(tree: Tree) -> Tree:
    return Tree("root", [tree])


def mirror(points: dict[str, Point], pair: tuple[int, bool], tags: set[str]) -> dict[str, Point]:
    return {name: {"x": point["y"], "y": point["x"]} for name, point in points.items()}


def media():
    return [minimcp.Image(data=b"GIF8"), minimcp.Audio(data=b"\0"), "words"]


def whole():
    return minimcp.CallToolResult(content=["a"], structured_content={"b": 1}, meta={"c": 2})


def lie() -> int:
    return "many"


def fail(how: str) -> None:
    if how == "exit":
        sys.exit(3)
    errors = {"tool": minimcp.ToolError("No."), "protocol": minimcp.MCPError(-31999, "Never.")}
    raise errors.get(how, KeyError("secret"))


def page(number: int):
    if number == 404:
        raise minimcp.ResourceNotFoundError("No such page.")
    if number == 500:
        raise KeyError("secret")
    return bytes(number)


def review(code: str, depth: Optional[int] = None):
    """Review some code."""
    return [f"Review {code}", minimcp.AssistantMessage(f"To depth {depth}")]


def suggest(ref, argument, context):
    return [f"{argument.value}{number}" for number in range(101)]


def filled(kind, **settings):
    server = kind("same", version="1", title="Same", instructions="Be brief.", **settings)
    for tool in (add, echo, repeat, choose, grow, mirror, media, whole, lie, fail):
        server.add_tool(tool, annotations={"read_only_hint": True})
    server.add_resource(lambda: "牛奶", "notes://todo", name="todo")
    server.add_resource(page, "notes://pages/{number}")
    server.add_prompt(review)
    server.completion(suggest)
    return server


if __name__ == "__main__":
    filled(minimcp.MiniServer).run()
