"""The floor: a loop that parses a call with the json module and answers it, checking nothing."""

import json
import sys

parse = json.JSONDecoder().raw_decode
write = json.JSONEncoder(check_circular=False).encode
TOOLS = {
    "add": lambda a, b: a + b,
    "add_async": lambda a, b: a + b,
    "echo": lambda text: text,
    "total": lambda rows: sum(row["id"] for row in rows),
}


def answer(data):
    request = parse(data.decode())[0]
    if "id" not in request:
        return b""
    params = request["params"]
    if request["method"] == "initialize":
        result = {"protocolVersion": params["protocolVersion"]}
    else:
        value = TOOLS[params["name"]](**params["arguments"])
        result = {"content": [{"type": "text", "text": str(value)}]}
    return write({"jsonrpc": "2.0", "id": request["id"], "result": result}).encode()


def serve_stdio():
    with open(0, "rb", 65536) as requests, open(1, "wb") as replies:
        for line in requests:
            if reply := answer(line):
                replies.write(reply + b"\n")
                replies.flush()


def serve_http(port):
    import select
    import socket

    listener = socket.create_server(("127.0.0.1", port), backlog=512)
    ready, peers = select.poll(), {}
    ready.register(listener, select.POLLIN)
    head = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%b"
    while True:
        for descriptor, _ in ready.poll():
            peer = peers.get(descriptor)
            if peer is None:
                peer = listener.accept()[0]
                peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                ready.register(peer, select.POLLIN)
                peers[peer.fileno()] = peer
            elif data := peer.recv(65536):  # It is sent small requests only, which come whole.
                reply = answer(data.partition(b"\r\n\r\n")[2])
                peer.sendall(head % (len(reply), reply))
            else:
                ready.unregister(descriptor)
                peers.pop(descriptor).close()


def main():
    transport, _, _, port = sys.argv[1:]
    serve_stdio() if transport == "stdio" else serve_http(int(port))
