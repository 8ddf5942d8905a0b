"""Cores, CPU time and memory. Only Linux gives them; elsewhere those figures are left out."""

import os
import platform
import re
import sys
import time
from pathlib import Path

LINUX = sys.platform == "linux"
CORES = sorted(os.sched_getaffinity(0)) if LINUX else []


def pin(pinned):
    """Keep this thread, and all that it starts from now on, to one core; or free it."""
    if LINUX:
        os.sched_setaffinity(0, CORES[-1:] if pinned else CORES)


def children(pid):
    found = []
    for task in Path(f"/proc/{pid}/task").iterdir() if LINUX else ():
        try:
            found += map(int, (task / "children").read_text().split())
        except OSError:
            pass  # The thread has just ended.
    return found


def cpu_seconds(pids):
    """Of all threads of these processes. The id is what clock_getcpuclockid(3) would give."""
    return sum(time.clock_gettime(~pid << 3 | 2) for pid in pids) if LINUX else 0.0


def peak_memory(pid):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) * 1024


def describe():
    model = LINUX and re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return {
        "date": time.strftime("%Y-%m-%d"),
        "processor": model[1] if model else platform.processor() or platform.machine(),
        "cores": len(CORES) or os.cpu_count(),
        "system": f"{platform.system()} {platform.release().partition('-')[0]}",
        "load": round(os.getloadavg()[0], 1),
        "pinning": LINUX,
    }
