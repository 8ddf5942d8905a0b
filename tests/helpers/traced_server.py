"""A stdio server that notes how much of minimcp runs from one call of `add` to the next."""

import os
import sys
import threading

import minimcp

PACKAGE = os.path.dirname(minimcp.__file__)
server = getattr(minimcp, sys.argv[1])()
laps = []
local = threading.local()


class Lap:
    """The end of one call and the start of the next, on one thread, which add up to a call."""

    def __init__(self):
        self.functions = set()
        self.lines = 0
        self.parsed = False  # If not, another thread has done a part of the work.


@server.tool
def add(a: int, b: int) -> int:
    return a + b


@server.tool
def cheapest_lap():
    """Those before it include the warm-up, and any that a busy machine disturbed."""
    whole = [lap for lap in laps[1:] if lap.parsed]
    laps.clear()
    functions = min((lap.functions for lap in whole), key=len)
    names = [f"{os.path.basename(code.co_filename)}:{code.co_name}" for code in functions]
    return {"functions": sorted(names), "lines": min(lap.lines for lap in whole)}


if sys.argv[1] == "MCPServer":
    import asyncio

    @server.tool
    async def stay_open():
        await asyncio.sleep(600)


def count_line(frame, event, value):
    local.lap.lines += event == "line"
    return count_line


def trace(frame, event, value):
    code = frame.f_code
    if not hasattr(local, "lap"):
        local.lap = Lap()
    if code is add.__code__:
        laps.append(local.lap)
        local.lap = Lap()
    elif code.co_name == "raw_decode":
        local.lap.parsed = True
    elif code.co_filename.startswith(PACKAGE):
        local.lap.functions.add(code)
        return count_line
    return None


threading.settrace(trace)
sys.settrace(trace)
server.run(**({"shutdown_timeout": 0} if sys.argv[1] == "MCPServer" else {}))
