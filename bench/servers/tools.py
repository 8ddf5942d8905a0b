"""The functions that every Python subject serves.

A server is started with a set of them: "one" or "few" for timing a launch, a number for that many
tools, or "all". This module imports nothing, since it is part of the time to launch.
"""

TEMPLATES = 200
PROGRESS_STEPS = 100
PICTURE = b"\x89PNG\r\n\x1a\n" + bytes(range(256)) * 400


def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


async def add_async(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


def echo(text: str) -> str:
    """Return the text."""
    return text


def make_total():
    try:
        from typing_extensions import TypedDict  # pydantic wants this one before Python 3.12
    except ImportError:
        from typing import TypedDict

    class Row(TypedDict):
        id: int
        name: str
        score: float

    def total(rows: list[Row]) -> int:
        """Sum the ids."""
        return sum(row["id"] for row in rows)

    return total


def make_search(number):
    def search(query: str, limit: int = 10, exact: bool = False) -> str:
        """Search one collection of documents."""
        return query

    search.__name__ = search.__qualname__ = f"search_{number}"
    return search


def make_forecast():
    import dataclasses

    @dataclasses.dataclass
    class Forecast:
        city: str
        high: float
        hours: list[int]

    def forecast(city: str) -> Forecast:
        """Tomorrow's weather."""
        return Forecast(city, 21.5, [6, 12, 18])

    return forecast


def settings() -> str:
    return "colour = blue"


def note(name: str) -> str:
    return f"note {name}"


def review(code: str) -> str:
    """Ask for a review."""
    return f"Review this: {code}"


def tools_of(toolset):
    if toolset == "few":
        return [add_async, echo]
    if toolset == "all":
        return [add, add_async, echo, make_total()]
    return [add, *map(make_search, range(1, 1 if toolset == "one" else int(toolset)))]


def as_coroutine(function):
    """The same function as `async def`, which the SDK and FastMCP call without a thread."""
    import functools
    import inspect

    if inspect.iscoroutinefunction(function):
        return function

    @functools.wraps(function)
    async def coroutine(**arguments):
        return function(**arguments)

    return coroutine


def run_uvicorn(app, port):
    """The same settings for every library: uvloop, httptools, and nothing optional."""
    import uvicorn

    off = dict.fromkeys(("access_log", "proxy_headers", "server_header", "date_header"), False)
    fast = {"loop": "uvloop", "http": "httptools", "log_level": "critical"}
    uvicorn.run(app, host="127.0.0.1", port=int(port), timeout_keep_alive=600, **fast, **off)
