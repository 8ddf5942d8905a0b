"""Starts hello.py, calls it, shows every message, and times a call: python -m examples.demo"""

import statistics
import sys
import time
from pathlib import Path

from minimcp import Client

HERE = Path(__file__).resolve().parent
COMMAND = [sys.executable, str(HERE / "hello.py")]
ENV = {"PYTHONPATH": str(HERE.parent)}  # so that the server finds minimcp with nothing installed
CALLS = 2000


def show(direction: str, message: bytes) -> None:
    print(f"  {'client' if direction == '>' else 'server'}: {message.decode()}")


def main() -> None:
    print(f"The server, examples/hello.py:\n\n{(HERE / 'hello.py').read_text()}")
    print("It starts as a child process, and the client asks what it is:")
    with Client(COMMAND, env=ENV, trace=show) as client:
        print("\nclient.list_tools()")
        print("=>", [tool.name for tool in client.list_tools()])
        for arguments in ({"a": 2, "b": 3}, {"a": 2, "b": "three"}):
            print(f"\nclient.call_tool('add', {arguments})")
            result = client.call_tool("add", arguments)
            print("=>", "error: " * result.is_error + result.text)

    times = []
    with Client(COMMAND, env=ENV) as client:
        for number in range(CALLS):
            started = time.perf_counter()
            client.call_tool("add", {"a": number, "b": 1})
            times.append(time.perf_counter() - started)
    median = statistics.median(times) * 1e6
    print(f"\nOne call, there and back, takes {median:.0f} microseconds here (median of {CALLS}).")


if __name__ == "__main__":
    main()
