"""A server inside a program that has its own main loop, as a game or an editor does.

    python embedded.py [PORT]

Handlers run only inside `pump`, between frames, so the program's state needs no lock.
"""

import sys
import time

from minimcp import MCPServer

server = MCPServer("ball", serial=True)
world = {"frame": 0, "position": 0.0, "speed": 0.0, "running": True}


@server.tool()
def look() -> dict:
    """The state of the world."""
    return world


@server.tool()
def push(speed: float) -> None:
    """Set the ball's speed, in metres a frame."""
    world["speed"] = speed


@server.tool()
def quit() -> None:
    """End the program."""
    world["running"] = False


if __name__ == "__main__":
    with server.start("http", port=int(sys.argv[1]) if len(sys.argv) > 1 else 8000) as service:
        print(service.url, flush=True)
        while world["running"]:
            world["frame"] += 1
            world["position"] += world["speed"]
            server.pump()
            time.sleep(1 / 60)
