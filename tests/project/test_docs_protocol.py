"""Produces the transcripts of docs/protocol.md. With REWRITE_DOCS=1, it also saves them."""

import contextlib
import http.client
import os
import queue
import re

from support import ROOT

PAGE = ROOT / "docs" / "protocol.md"
UNSHOWN_HEADERS = ("Date", "Content-Length", "Transfer-Encoding")


class Guide:
    def __init__(self, page):
        self.names = {}
        exec(re.search(r"```python\n(.*?)```", page, re.S)[1], self.names)
        self.server = self.names["server"]
        self.inbox = queue.Queue()
        self.stand_ins = {"META": re.search(r"```json\n(.*)\n", page)[1]}

    def expanded(self, text):
        for name, value in self.stand_ins.items():
            text = text.replace(name, value)
        return text

    def masked(self, text):
        for name, pattern in ("TOKEN", r"waiting:\w+"), ("SESSION", r"(?<=Session-Id: ).*"):
            for value in re.findall(pattern, text):
                self.stand_ins[name] = value
                text = text.replace(value, name)
        return text

    def replay_wire(self, block, connection):
        """Send each `>` line, run each `!` line, and read a message for each `<` line."""
        for line in block.splitlines():
            if line.startswith(">"):
                connection.receive(self.expanded(line[2:]).encode())
            elif line.startswith("!"):
                exec(line[2:], self.names)
            else:
                line = "< " + self.masked(self.inbox.get(timeout=20).decode())
            yield line

    def replay_http(self, block, port):
        sent = [line for line in block.splitlines() if line.startswith(">")]
        first, *headers, _, body = [self.expanded(line[2:]) for line in sent]
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as web:
            web.request(*first.split()[:2], body, dict(line.split(": ") for line in headers))
            response = web.getresponse()
            lines = [f"HTTP/1.1 {response.status} {response.reason}"]
            lines += [f"{k}: {v}" for k, v in response.getheaders() if k not in UNSHOWN_HEADERS]
            lines += ["", *response.read().decode().strip().split("\n")]
        return sent + [f"< {self.masked(line)}".strip() for line in lines]


def test_the_guide_shows_what_the_server_says():
    page = PAGE.read_text("utf-8")
    guide = Guide(page)

    def replay(block):
        if block[1] == "wire":
            lines = guide.replay_wire(block[2], connection)
        else:
            lines = guide.replay_http(block[2], service.port)
        return "\n".join([f"```{block[1]}", *lines, "```"])

    with guide.server.start("http", port=0) as service:
        with contextlib.closing(guide.server.connect(guide.inbox.put)) as connection:
            produced = re.sub(r"```(wire|http)\n(.*?)```", replay, page, flags=re.S)
    if os.environ.get("REWRITE_DOCS"):
        PAGE.write_text(produced, "utf-8")
    assert produced == page
    assert guide.inbox.empty()
