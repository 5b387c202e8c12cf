"""An HTTP+SSE app whose reply to `initialize` is lost, or whose stream ends at a bad moment."""

import json
import queue
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.door import eventually

RESULTS = {
    "initialize": {"protocolVersion": "2024-11-05", "capabilities": {"tools": {}}, "serverInfo": {"name": "old"}},
    "tools/list": {"tools": [{"name": "t", "inputSchema": {"type": "object"}}]},
    "tools/call": {"content": [{"type": "text", "text": "done"}]},
}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.streams.append(events := queue.Queue())
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        self.wfile.write(b"event: endpoint\ndata: /%d\n\n" % self.server.streams.index(events))
        while message := events.get():
            self.wfile.write(b"event: message\ndata: %b\n\n" % json.dumps(message).encode())

    def do_POST(self):
        request, greeted = json.loads(self.rfile.read(int(self.headers["Content-Length"]))), self.server.greeted
        self.send_response(202)
        self.send_header("Content-Length", "0")
        self.end_headers()
        reply = {"result": RESULTS.get(request["method"], {})}
        if request["method"] == "initialize":
            if self.path in greeted:
                reply = {"error": {"code": -32600, "message": "Already initialized"}}
            greeted.append(self.path)
        elif self.path not in greeted:
            reply = {"error": {"code": -32600, "message": "Send initialize first"}}
        events = self.server.streams[int(self.path[1:])]
        if request["method"] == "ping":
            events.put(None)
        elif "id" in request and len(greeted) > self.server.greetings_to_lose and "hang" not in str(request):
            events.put({"jsonrpc": "2.0", "id": request["id"]} | reply)

    def log_message(self, *_):
        pass


@pytest.fixture
def forgetful():
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.streams, server.greeted, server.greetings_to_lose = [], [], 2  # the door's own, and a caller's
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server
        server.shutdown()
        for events in server.streams:
            events.put(None)


def test_the_next_handshake_is_on_a_new_stream(forgetful, door_for):
    app = {"url": f"http://127.0.0.1:{forgetful.server_port}/sse", "type": "sse"}
    door = door_for({"old": app}, server={"list_timeout": 1})
    assert list(eventually(door.names)) == ["t"]
    assert len(set(forgetful.greeted)) == len(forgetful.greeted) > 1


def test_a_call_whose_stream_ends_just_before_it_is_sent_gets_a_new_handshake(forgetful, door_for):
    forgetful.greetings_to_lose = 0
    app = {"url": f"http://127.0.0.1:{forgetful.server_port}/sse", "type": "sse", "call_timeout": 1}
    client = door_for({"old": app}).client(capabilities={"elicitation": {}})
    assert client.call("t", {"hang": True})["isError"]  # so the door pings before the next call, which ends the stream
    assert client.call("t")["content"] == RESULTS["tools/call"]["content"]
