"""Produces the transcripts of docs/protocol.md. With REWRITE_DOCS=1, it also saves them."""

import json
import os
import queue
import re

from support import ROOT


def test_the_guide_shows_what_the_server_says():
    path = ROOT / "docs" / "protocol.md"
    page, names, inbox, tokens = path.read_text("utf-8"), {}, queue.Queue(), ["TOKEN"]
    exec(re.search(r"```python\n(.*?)```", page, re.S)[1], names)
    meta = re.search(r"```json\n(.*)\n", page)[1]
    connection = names["server"].connect(inbox.put)

    def answers_to(line):
        connection.receive(line.replace("META", meta).replace("TOKEN", tokens[-1]).encode())
        waiting = "notifications/" not in line
        while waiting:
            text = inbox.get(timeout=20).decode()
            waiting = json.loads(text).get("method") == "notifications/progress"
            tokens.extend(re.findall(r"waiting:\w+", text))
            yield "< " + text.replace(tokens[-1], "TOKEN")

    def replay(block):
        sent = re.findall(r"^> (.*)", block[0], re.M)
        lines = [item for line in sent for item in ("> " + line, *answers_to(line))]
        return "\n".join(["```wire", *lines, "```"])

    produced = re.sub(r"```wire\n.*?```", replay, page, flags=re.S)
    connection.close()
    if os.environ.get("REWRITE_DOCS"):
        path.write_text(produced, "utf-8")
    assert produced == page and inbox.empty()
