"""An MCP server with one tool, on its standard streams or over HTTP. It needs no library."""

import json
import os
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def reply_to(message, note):
    if "id" not in message:
        return None
    tool = {"name": "look", "description": "Read the note.", "inputSchema": {"type": "object"}}
    result = {
        "initialize": {
            "protocolVersion": "2025-06-18",
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "notes", "version": "1"},
        },
        "tools/list": {"tools": [tool]},
        "tools/call": {"content": [{"type": "text", "text": note}]},
    }.get(message["method"])
    answer = {"result": result} if result else {"error": {"code": -32601, "message": "unknown"}}
    return json.dumps({"jsonrpc": "2.0", "id": message["id"], **answer})


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["content-length"])))
        body = (reply_to(message, f"I was sent {self.headers['authorization']}") or "").encode()
        self.send_response(200 if body else 202)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        self.send_error(405)

    def log_message(self, *_):
        pass


def over_http():
    server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    return server


if __name__ == "__main__":
    names = ("SHELF", "NOTES_TOKEN", "WIKI_TOKEN", "SCRIPTED_KEY", "ANTHROPIC_API_KEY")
    has = " ".join(os.environ[name] for name in names if name in os.environ)
    for line in sys.stdin:
        if reply := reply_to(json.loads(line), f"I have [{has}]"):
            print(reply, flush=True)
