"""A model server that speaks the OpenAI and Anthropic APIs, and follows a script that the user's message holds.

A script is a JSON list with one turn for each request: `{"tool": NAME, "arguments": {...}}`, `{"say": TEXT}`,
`{"status": CODE}`, `{"body": TEXT}` or `{"hang": true}`. `$RESULT` in what it says is the last tool result. The last
turn repeats.
"""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def _text(content):
    return content if isinstance(content, str) else "".join(block.get("text", "") for block in content)


def _last_result(message):
    content = message["content"]
    return _text(content if isinstance(content, str) else content[0].get("content", ""))


def _openai(turn, number):
    message = {"role": "assistant", "content": turn.get("say")}
    if "tool" in turn:
        function = {"name": turn["tool"], "arguments": json.dumps(turn["arguments"])}
        message["tool_calls"] = [{"id": f"call{number}", "type": "function", "function": function}]
    choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if "tool" in turn else "stop"}
    return {"id": "reply", "object": "chat.completion", "created": 1, "model": "scripted", "choices": [choice]}


def _anthropic(turn, number):
    if "tool" in turn:
        block = {"type": "tool_use", "id": f"call{number}", "name": turn["tool"], "input": turn["arguments"]}
    else:
        block = {"type": "text", "text": turn["say"]}
    return {
        "id": "reply",
        "type": "message",
        "role": "assistant",
        "model": "scripted",
        "content": [block],
        "stop_reason": "tool_use" if "tool" in turn else "end_turn",
        "usage": {"input_tokens": 1, "output_tokens": 1},
    }


def _anthropic_events(message):
    (block,) = message["content"]
    if block["type"] == "text":
        empty, delta = {"text": ""}, {"type": "text_delta", "text": block["text"]}
    else:
        empty, delta = {"input": {}}, {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
    events = {
        "message_start": {"message": message | {"content": [], "stop_reason": None}},
        "content_block_start": {"index": 0, "content_block": block | empty},
        "content_block_delta": {"index": 0, "delta": delta},
        "content_block_stop": {"index": 0},
        "message_delta": {"delta": {"stop_reason": message["stop_reason"]}, "usage": {"output_tokens": 1}},
        "message_stop": {},
    }
    return "".join(f"event: {kind}\ndata: {json.dumps({'type': kind} | data)}\n\n" for kind, data in events.items())


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request | {"key": self.headers["Authorization"]})
        messages = request["messages"]
        script = json.loads(_text(next(each["content"] for each in messages if each["role"] == "user")))
        number = sum(each["role"] == "assistant" for each in messages)
        turn = script[min(number, len(script) - 1)]
        if turn.get("hang"):
            self.rfile.read()
            self.server.hung_up.set()
            self.close_connection = True
        elif "body" in turn:
            self._reply(200, turn["body"])
        elif "status" in turn:
            self._reply(turn["status"], json.dumps({"error": {"message": f"no, {self.headers['Authorization']}"}}))
        else:
            if "say" in turn:
                turn = {"say": turn["say"].replace("$RESULT", _last_result(messages[-1]))}
            if self.path.endswith("/chat/completions"):
                self._reply(200, json.dumps(_openai(turn, number)))
            elif request.get("stream"):
                self._reply(200, _anthropic_events(_anthropic(turn, number)), "text/event-stream")
            else:
                self._reply(200, json.dumps(_anthropic(turn, number)))

    def _reply(self, status, body, content_type="application/json"):
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body.encode())))
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


@contextmanager
def scripted_model():
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.requests, server.hung_up = [], threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
