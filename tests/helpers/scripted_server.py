"""A server whose replies a test of the hub writes."""

import json
import types


class Scripted:
    """A server in process whose tools may have any name. A call says where it arrived."""

    def __init__(self, label, *tools):
        self.label, self.tools, self.calls, self.closed = label, list(tools), [], False
        self.before_list = lambda: None

    def connect(self, send, loop=None):
        def answer(data):
            message = json.loads(data)
            method, params = message["method"], message.get("params")
            reply = {"error": {"code": -32601, "message": "Method not found"}}
            if method == "initialize":
                reply = {"result": {"protocolVersion": "2025-11-25", "capabilities": {}}}
            elif method == "tools/list" and self.tools:
                tools = [it if isinstance(it, dict) else {"name": it} for it in self.tools]
                reply = self.before_list() or {"result": {"tools": tools}}
            elif method == "tools/call":
                self.calls.append((params["name"], params["arguments"]))
                text = f"{self.label} {params['name']}"
                reply = {"result": {"content": [{"type": "text", "text": text}]}}
            if "id" in message:
                send(json.dumps({"jsonrpc": "2.0", "id": message["id"], **reply}).encode())

        return types.SimpleNamespace(receive=answer, close=lambda: setattr(self, "closed", True))
