"""What is asked, and what the right answer is. Each call is made from its own number."""

import base64
import functools
import json
from typing import Any, Callable, NamedTuple

from .servers import tools

REVISION = {"modern": "2026-07-28", "legacy": "2025-11-25"}


class WrongReply(Exception):
    pass


class Case(NamedTuple):
    method: str
    params: Callable[[int], dict]
    seen: Callable[[dict], Any]  # picks what matters out of a reply
    expected: Callable[[int], Any]
    toolset: str = "all"
    progress: int = 0  # notifications that must come before the reply

    def check(self, number, reply, notices=0):
        try:
            right = self.seen(reply) == self.expected(number) and notices == self.progress
        except (LookupError, TypeError, ValueError):
            right = False
        if not right:
            raise WrongReply(f"call {number}, after {notices} notices, got {str(reply)[:300]}")


def text_of(reply):
    result = reply["result"]
    return None if result.get("isError") else result["content"][0]["text"]


def tool(name, arguments, expected, seen=text_of, **more):
    def params(number):
        return {"name": name, "arguments": arguments(number)}

    return Case("tools/call", params, seen, expected, **more)


def adding(name="add", toolset="all"):
    return tool(name, lambda n: {"a": n, "b": 2}, lambda n: str(n + 2), toolset=toolset)


def echoing(size, line="A line of ordinary prose, as a file that a model reads has many of.\n"):
    body = (line * (size // len(line.encode()) + 1)).encode()[: size - 8].decode(errors="ignore")
    return tool("echo", lambda n: {"text": f"{n:8}{body}"}, lambda n: f"{n:8}{body}")


def listing(count):
    def seen(reply):
        return {(t["name"], len(t["inputSchema"]["properties"])) for t in reply["result"]["tools"]}

    expected = {("add", 2), *((f"search_{n}", 3) for n in range(1, count))}
    return Case("tools/list", lambda n: {}, seen, lambda n: expected, str(count))


def totalling(count):
    rows = [{"id": n, "name": f"row {n}", "score": n / 4} for n in range(1, count)]
    total = sum(range(count))
    return tool(
        "total", lambda n: {"rows": [{**rows[0], "id": n}, *rows]}, lambda n: str(total + n)
    )


def reading(uri, expected):
    def seen(reply):
        return reply["result"]["contents"][0]["text"]

    return Case("resources/read", lambda n: {"uri": uri.format(n)}, seen, expected)


def picture_of(reply):
    block = reply["result"]["content"][0]
    return block["mimeType"], base64.b64decode(block["data"])


def forecast_of(reply):
    return reply["result"]["structuredContent"], json.loads(text_of(reply))


def complaint_with(words):
    def seen(reply):
        return reply["result"]["isError"] and words in reply["result"]["content"][0]["text"]

    return seen


CASES = {
    "add": adding(),
    "async": adding("add_async"),
    "only-add": adding(toolset="one"),
    "first-async": adding("add_async", "few"),
    "first-large": echoing(10_000)._replace(toolset="few"),
    "resource": reading("config://settings", lambda n: tools.settings()),
    "templates": reading(f"notes://shelf{tools.TEMPLATES - 1}/{{}}", tools.note),
    "prompt": Case(
        "prompts/get",
        lambda n: {"name": "review", "arguments": {"code": f"x = {n}"}},
        lambda reply: reply["result"]["messages"][0]["content"]["text"],
        lambda n: tools.review(f"x = {n}"),
    ),
    "image": tool("picture", lambda n: {}, lambda n: ("image/png", tools.PICTURE), picture_of),
    "dataclass": tool(
        "forecast",
        lambda n: {"city": f"city {n}"},
        lambda n: ({"city": f"city {n}", "high": 21.5, "hours": [6, 12, 18]},) * 2,
        forecast_of,
    ),
    "schema": tool(
        "book",
        lambda n: {"guest": f"guest{n}", "nights": 3, "room": "double", "extras": ["cot", "tea"]},
        lambda n: f"guest{n}",
    ),
    "tool-error": tool(
        "refuse", lambda n: {"reason": f"sold out {n}"}, lambda n: True, complaint_with("sold out")
    ),
    "bad-argument": tool(
        "add", lambda n: {"a": n, "b": "two"}, lambda n: True, complaint_with("integer")
    ),
    "rpc-error": Case(
        "resources/read",
        lambda n: {"uri": f"absent://{n}"},
        lambda reply: reply["error"]["code"] in (-32602, -32002),  # the code depends on the era
        lambda n: True,
    ),
    "progress": tool("work", lambda n: {"label": str(n)}, str, progress=tools.PROGRESS_STEPS),
    "non-ascii": echoing(10_000, "Grüße, 世界! Привет, мир. مرحبا 🙂\n"),
}
SIZED = {
    "text": echoing,
    "rows": totalling,
    "list": listing,
    "among": lambda count: adding(toolset=str(count)),
}


@functools.cache
def case_named(name):
    """One of CASES, or one of SIZED with its size, as in "text:1000"."""
    kind, _, size = name.partition(":")
    return SIZED[kind](int(size)) if size else CASES[kind]
