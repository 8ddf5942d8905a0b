"""What must hold of each parser, for any bytes. Both the fuzzer and the property tests call these.

The first byte of an input is the size of the pieces in which the rest arrives.
"""

import contextvars
import json
import re

import h11
from fuzz.served import make_server

from minimcp import MCPServer
from minimcp.server.http.connection import HTTPConnection
from minimcp.wire.lines import LineSplitter
from minimcp.wire.raw import EDGE, id_at_the_edges
from minimcp.wire.sse import SSEParser
from minimcp.wire.templates import UriTemplate

BOM = b"\xef\xbb\xbf"


def pieces_of(data):
    size = data[0] + 1 if data else 1
    return [data[start : start + size] for start in range(1, len(data), size)]


class Wire:
    """Stands in for a connection's socket and selector, so that the real code frames the bytes."""

    def __init__(self):
        self.incoming, self.sent, self.ended, self.callback = b"", b"", False, None

    def recv(self, size):
        return self.incoming

    def send(self, data):
        self.sent += data
        return len(data)

    def shutdown(self, *how):
        self.ended = True

    def watch(self, sock, events, callback):
        self.callback = callback

    def setsockopt(self, *option):
        pass

    close, setblocking = shutdown, setsockopt


_service = MCPServer(max_message_size=100_000)._service("http", {"port": 0})
_service.release()
_service.variables = contextvars.Context()
_service.scheduler = _service.engine.lifespan.scheduler
_service.scheduler.timers.set = lambda *arguments: None


def our_requests(pieces):
    """The requests that the built-in server finds, and whether it then hung up."""
    wire, posted, found = Wire(), [], []

    def serve(exchange, method, path, *head):
        found.append((method, path, exchange.query, dict(exchange.headers), exchange.data))
        exchange.respond(200, b"")

    _service.watch, _service.post, _service.endpoint.serve = wire.watch, posted.append, serve
    connection = HTTPConnection(_service, wire)
    for wire.incoming in pieces:
        wire.callback()
        while posted:
            posted.pop(0)()
    ended = wire.ended
    connection.close()
    assert _service.buffered == 0
    return found, ended


def h11_requests(data):
    found = []
    while data := data.removeprefix(b"\r\n"):  # RFC 9112, 2.2 allows this; h11 does not.
        parser, body = h11.Connection(h11.SERVER), b""
        parser.receive_data(data)
        try:
            while not isinstance(event := parser.next_event(), h11.EndOfMessage):
                if event is h11.NEED_DATA:
                    return found, "wants more"
                if isinstance(event, h11.Request):
                    head = event
                else:
                    body += event.data
        except h11.RemoteProtocolError:
            return found, "refuses"
        headers = {}
        for name, value in head.headers.raw_items():
            headers.setdefault(name.decode().lower(), []).append(value.decode("latin-1"))
        headers = {name: ", ".join(values) for name, values in headers.items()}
        path, _, query = head.target.decode().partition("?")
        found.append((head.method.decode(), path, query, headers, body))
        data = parser.trailing_data[0]
    return found, "wants more"


def http(data):
    """We find the requests that h11 finds, up to the one at which we refuse."""
    ours, ended = our_requests(pieces_of(data))
    theirs, verdict = h11_requests(data[1:])
    for request in ours + theirs:
        request[3].pop("transfer-encoding", None)  # h11 changes its case.
    assert ours == theirs[: len(ours)], (ours, theirs, verdict)
    # h11 also takes a bare LF for a line's end. There we may wait, and then time out.
    assert len(ours) == len(theirs) or ended or re.search(rb"(?<!\r)\n", data[1:]), theirs
    return ours


def standard_events(stream):
    """The HTML standard's "Interpreting an event stream", on the whole stream at once."""
    events, name, data, id, last_id = [], b"", [], None, None
    for line in re.split(rb"\r\n|\r|\n", stream.removeprefix(BOM))[:-1]:
        field, value = re.fullmatch(rb"([^:]*)(?:: ?(.*))?", line, re.S).groups(b"")
        if not line:
            if data:
                events.append((name.decode(errors="replace") or "message", b"\n".join(data)))
            name, data, last_id = b"", [], id
        elif field == b"data":
            data.append(value)
        elif field == b"event":
            name = value
        elif field == b"id" and 0 not in value:
            id = value.decode(errors="replace")
    return events, last_id


def sse(data):
    parser = SSEParser(len(data))
    events = [event for piece in pieces_of(data) for event in parser.feed(piece)]
    # The standard drops a BOM from the first line only, and we from any.
    stream = data[1:]
    if not re.search(rb"[\r\n]" + BOM, stream):
        assert (events, parser.last_id) == standard_events(stream)


def strict_json(line):
    def refuse(constant):
        raise ValueError(constant)

    return json.loads(line.decode("utf-8-sig"), parse_constant=refuse)


def owed(message):
    """The reply that JSON-RPC owes a message: [] for none, [id], or [None] for an id-less error."""
    if not isinstance(message, dict):
        return [None]
    id = message.get("id")
    id = id.encode("utf-8", "replace").decode() if type(id) is str else id
    id = id if type(id) in (int, str) else None
    if message.get("jsonrpc") == "2.0":
        if "method" not in message and ("result" in message or "error" in message):
            return []
        if isinstance(message.get("method"), str) and "id" not in message:
            return []
    return [id]


def check_reply(line, reply):
    """`reply` is what the line got, as bytes or None."""
    answer = reply and strict_json(reply)
    for item in answer if isinstance(answer, list) else filter(None, [answer]):
        assert item["jsonrpc"] == "2.0" and ("result" in item) != ("error" in item), item
    try:
        message = strict_json(line.strip(b" \t\r\n"))
    except ValueError:
        assert answer["error"]["code"] == -32700, answer
        if "id" in answer:  # After a NaN the id may still be read, but not after broken syntax.
            assert owed({"id": json.loads(line)["id"]}) == [answer["id"]], answer
        return
    if isinstance(message, list) and not isinstance(answer, dict):  # a batch that was served
        wanted = [id for item in message for id in owed(item)]
        assert sorted(map(repr, wanted)) == sorted(repr(item.get("id")) for item in answer or ())
    else:
        assert owed(message) == ([answer.get("id")] if answer else []), answer


_server = make_server()
LINE_LIMIT = 400


def jsonrpc(data):
    """Each line is found however the stream is cut, and gets the one reply that it is owed."""
    splitter = LineSplitter(LINE_LIMIT)
    lines = [line for piece in [*pieces_of(data), b"\n"] for line in splitter.feed(piece)]
    whole = [line for line in data[1:].split(b"\n") if not_blank(line)]
    lines = [line for line in lines if len(line) <= LINE_LIMIT or not_blank(line)]
    assert len(lines) == len(whole)
    _server._session.revision = None  # Each input is a new client.
    for line, original in zip(lines, whole):
        if len(original) <= LINE_LIMIT:
            assert line == original
            check_reply(line, _server.handle(line))
            continue
        assert LINE_LIMIT < len(line) <= len(original)
        assert (line[:EDGE], line[-EDGE:]) == (original[:EDGE], original[-EDGE:])
        if (id := id_at_the_edges(line)) is not None:
            try:
                message = strict_json(original)
            except (ValueError, RecursionError):
                continue
            assert id == message["id"] or original.count(b'"id"') > 1 or b"\\" in original


def not_blank(line):
    """Of a line past the limit, only the edges count."""
    return (line[:EDGE] + line[-EDGE:]).strip(BOM + b" \t\r")


def uri_template(data):
    """A template is refused, or what it matches expands back to the URI."""
    text, _, uri = data.decode("utf-8", "replace").partition("\n")
    try:
        template = UriTemplate(text)
    except ValueError:
        return
    assert re.fullmatch(r"([^{}]|\{\+?[^{}?]+\})*(\{\?[^{}]+\})?", text), "a broken template"
    values = template.match(uri)
    if values is None or "%" in uri:
        return
    path, _, query = text.partition("{?")
    expanded = re.sub(r"\{\+?([^{}]+)\}", lambda found: values[found[1]], path)
    assert expanded == (uri.partition("?")[0] if query else uri), values
    assert not any("/" in values[name] for name in re.findall(r"\{([^{}+]+)\}", path))
    # The same values, with every character escaped, must come back unchanged.
    escaped = {k: "".join(f"%{byte:02X}" for byte in v.encode()) for k, v in values.items()}
    if not re.search(r"[%0-9A-F]", re.sub(r"\{[^{}]*\}", "", path)) and not query:
        uri = re.sub(r"\{\+?([^{}]+)\}", lambda found: escaped[found[1]], path)
        assert template.match(uri) == values
