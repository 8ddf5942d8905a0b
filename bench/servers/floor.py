"""The floor: a loop that parses a call with the json module and answers it, checking nothing."""

import json
import sys

TOOLS = {
    "add": lambda a, b: a + b,
    "add_async": lambda a, b: a + b,
    "echo": lambda text: text,
    "total": lambda rows: sum(row["id"] for row in rows),
}


def answer(data):
    request = json.loads(data)
    if "id" not in request:
        return b""
    params = request["params"]
    if request["method"] == "initialize":
        result = {"protocolVersion": params["protocolVersion"]}
    else:
        value = TOOLS[params["name"]](**params["arguments"])
        result = {"content": [{"type": "text", "text": str(value)}]}
    return json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}).encode()


def serve_stdio():
    with open(0, "rb", 65536) as requests, open(1, "wb") as replies:
        for line in requests:
            if reply := answer(line):
                replies.write(reply + b"\n")
                replies.flush()


def serve_http(port):
    import selectors
    import socket

    listener = socket.create_server(("127.0.0.1", port), backlog=512)
    selector = selectors.DefaultSelector()
    selector.register(listener, selectors.EVENT_READ)
    head = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%b"
    while True:
        for key, _ in selector.select():
            peer = key.fileobj
            if peer is listener:
                peer = listener.accept()[0]
                peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                selector.register(peer, selectors.EVENT_READ)
            elif data := peer.recv(65536):
                fields, _, body = data.partition(b"\r\n\r\n")
                length = int(fields.partition(b"Content-Length: ")[2].partition(b"\r")[0])
                if len(body) < length:
                    body += peer.recv(length - len(body), socket.MSG_WAITALL)
                reply = answer(body)
                peer.sendall(head % (len(reply), reply))
            else:
                selector.unregister(peer)
                peer.close()


def main():
    transport, _, _, port = sys.argv[1:]
    serve_stdio() if transport == "stdio" else serve_http(int(port))
