"""The ways to time a subject.

`turn(count)` makes about that many calls and checks each reply once the clock has stopped. It
returns the samples, and the CPU seconds that the subject's processes spent on one call.
"""

import contextlib
import select
import threading
import time

from minimcp.cli.measure import RawSocket

from .cases import REVISION, WrongReply, case_named
from .machine import children, cpu_seconds, peak_memory


@contextlib.contextmanager
def watchdog(peers):
    timer = threading.Timer(60, lambda: [peer.abort() for peer in peers])
    timer.start()
    try:
        yield
    finally:
        timer.cancel()


class Probe:
    calls = None  # in a turn; None is as many as fit into the time allowed

    def __init__(self, stage, row, subject, era):
        self.stage, self.row, self.subject, self.era = stage, row, subject, era
        self.case = case_named(row.case)
        self.sockets = []
        self.open()

    def open(self):
        row = self.row
        if row.interface == "stdio":
            self.peer = self.stage.pipe(self.subject, self.case.toolset, self.era, row.pinned)
            self.pid = self.peer.process.pid
            return
        url, self.pid = self.stage.server(self.subject, row.interface, self.case, row.pinned)
        for _ in range(row.connections):
            self.peer = RawSocket(url)
            self.sockets.append(self.peer)
            self.peer.greet(REVISION[self.era])
            self.round_trips(self.peer, 1)

    def requests(self, peer, count):
        """By id. A request's id is also the number that its arguments are made from."""
        numbers = range(peer.last_id + 1, peer.last_id + 1 + count)
        meta = {"_meta": {"progressToken": "p"}} if self.case.progress else {}
        return {n: peer.request(self.case.method, {**self.case.params(n), **meta}) for n in numbers}

    def check(self, peer, requests, replies):
        unanswered = set(requests)
        for raw in replies:
            *notices, reply = peer.messages(raw)
            if self.subject == "bare":  # It knows no MCP, and has one answer.
                if reply != {"result": {}}:
                    raise WrongReply(f"the echo answered {reply}")
                unanswered.pop()
            elif reply.get("id") in unanswered:
                unanswered.remove(reply["id"])
                self.case.check(reply["id"], reply, len(notices))
            else:
                raise WrongReply(f"nothing asked for {str(reply)[:300]}")
        if unanswered:
            raise WrongReply(f"{len(unanswered)} requests got no reply")

    def round_trips(self, peer, count):
        requests = self.requests(peer, count)
        self.check(peer, requests, peer.time(requests.values(), 60)[1])

    def cpu_meter(self):
        pids = [self.pid, *children(self.pid)]
        start = cpu_seconds(pids)
        return lambda: cpu_seconds(pids) - start

    def close(self):
        for peer in self.sockets:
            peer.close()


class RoundTrip(Probe):
    pause = 0

    def turn(self, count):
        requests, cpu = self.requests(self.peer, count), self.cpu_meter()
        times, replies = self.peer.time(requests.values(), 60, self.pause)
        spent = cpu()
        self.check(self.peer, requests, replies)
        return times, spent / count


class AfterPause(RoundTrip):
    calls, pause = 3, 0.1

    def open(self):
        super().open()
        self.round_trips(self.peer, 50)


class Pipelined(Probe):
    """One sample is the time for 1,000 calls written at once, over 1,000."""

    calls = 1000

    def turn(self, count):
        count = max(count, 20)
        peer, requests = self.peer, self.requests(self.peer, count)
        writer = threading.Thread(target=peer.send, args=(b"".join(requests.values()),))
        with watchdog([peer]):
            cpu, start = self.cpu_meter(), time.perf_counter()
            writer.start()
            replies = [peer.receive() for _ in requests]
            elapsed, spent = time.perf_counter() - start, cpu()
            writer.join()
        self.check(peer, requests, replies)
        return [elapsed / count], spent / count


class Busy(Probe):
    """Each connection sends again when it is answered. One sample is the time over the calls."""

    def turn(self, count):
        each = max(count // len(self.sockets), 2)
        work, ready = {}, select.poll()
        asked = [self.requests(peer, each) for peer in self.sockets]
        for peer, requests in zip(self.sockets, asked):
            work[peer.socket.fileno()] = peer, list(requests.values()), []
            ready.register(peer.socket, select.POLLIN)
        calls = left = each * len(work)
        with watchdog(self.sockets):
            cpu, start = self.cpu_meter(), time.perf_counter()
            for peer, requests, _ in work.values():
                peer.send(requests[0])
            while left:
                for descriptor, _ in ready.poll():
                    peer, requests, replies = work[descriptor]
                    replies.append(peer.receive())
                    left -= 1
                    if len(replies) < each:
                        peer.send(requests[len(replies)])
            elapsed, spent = time.perf_counter() - start, cpu()
        for requests, (peer, _, replies) in zip(asked, work.values()):
            self.check(peer, requests, replies)
        return [elapsed / calls], spent / calls


class Launch(Probe):
    """From starting the process to its first result, with the handshake if the era has one."""

    calls = 1

    def open(self):
        pass

    def turn(self, count):
        start = time.perf_counter()
        with contextlib.closing(self.stage.launch(self.subject, self.case.toolset)) as peer:
            peer.greet(REVISION[self.era])
            requests = self.requests(peer, 1)
            replies = peer.time(requests.values())[1]
            elapsed, spent = time.perf_counter() - start, cpu_seconds([peer.process.pid])
            peer.abort()  # A tidy exit takes some subjects a long time, and is not measured.
        self.check(peer, requests, replies)
        return [elapsed], spent


class Memory(Probe):
    """The process's peak resident size in bytes, with 100 more calls each turn."""

    calls = 1

    def turn(self, count):
        self.round_trips(self.peer, 100)
        return [peak_memory(self.pid)], 0


class InWorker(Probe):
    """A client, or a part of a server, timed inside the subject's own interpreter."""

    def open(self):
        self.peer = self.stage.worker(self.subject)
        kind, _, transport = self.row.interface.partition("-")
        self.order = {"kind": kind, "case": self.row.case, "era": self.era, "pids": []}
        if transport in ("http", "sse"):
            url, pid = self.stage.server(self.subject, transport, self.case, True)
            self.order.update(target=url, pids=[pid])
        elif transport == "stdio":
            self.order["target"] = self.stage.command(self.subject, "stdio", self.case.toolset)

    def turn(self, count):
        request = self.peer.request("turn", {**self.order, "count": count})
        reply = self.peer.messages(self.peer.time([request])[1][0])[-1]
        if "error" in reply:
            raise WrongReply(reply["error"])
        return reply["result"]
