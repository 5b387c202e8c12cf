"""Requests as real clients send them, and the plain Python client that sends them one at a time."""

import http.client
import json
import socket

from tests.bench import BenchError, payloads

PATH = "/mcp"
_CLIENT_INFO = {"name": "bench", "version": "1"}
_HEADERS = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
_META = {
    "io.modelcontextprotocol/protocolVersion": payloads.REVISION,
    "io.modelcontextprotocol/clientInfo": _CLIENT_INFO,
    "io.modelcontextprotocol/clientCapabilities": {},
}


def modern(method, params, request_id):
    """The headers and body of a request with every `_meta` key and `Mcp-*` header that it is due."""
    headers = _HEADERS | {"MCP-Protocol-Version": payloads.REVISION, "Mcp-Method": method}
    if name := params.get("name") or params.get("uri"):
        headers["Mcp-Name"] = name
    return headers, _body(id=request_id, method=method, params=params | {"_meta": _META})


def legacy_session(port):
    """Shakes hands, and returns a function like `modern` whose requests belong to that session."""
    with Connection(port) as connection:
        hello = {"protocolVersion": payloads.LEGACY_REVISION, "capabilities": {}, "clientInfo": _CLIENT_INFO}
        response, body = connection.post(_HEADERS, _body(id=0, method="initialize", params=hello))
        if not (session := response.getheader("Mcp-Session-Id")):
            raise BenchError(f"initialize gave no session: {body[:300]!r}")
        headers = _HEADERS | {"MCP-Protocol-Version": payloads.LEGACY_REVISION, "Mcp-Session-Id": session}
        connection.post(headers, _body(method="notifications/initialized"))
    return lambda method, params, request_id: (headers, _body(id=request_id, method=method, params=params))


def _body(**members):
    return json.dumps({"jsonrpc": "2.0", **members}, separators=(",", ":")).encode()


def on_the_wire(port, headers, body):
    fields = {"Host": f"127.0.0.1:{port}", **headers, "Content-Length": len(body)}
    head = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
    return f"POST {PATH} HTTP/1.1\r\n{head}\r\n".encode() + body


class Connection(http.client.HTTPConnection):
    """The standard library's client, on one kept-open TCP connection."""

    def __init__(self, port):
        super().__init__("127.0.0.1", port, timeout=30)

    def __enter__(self):
        self.connect()
        return self

    def __exit__(self, *_):
        self.close()

    def post(self, headers, body):
        self.request("POST", PATH, body, headers)
        response = self.getresponse()
        return response, response.read()


def is_listening(port):
    socket.create_connection(("127.0.0.1", port)).close()
    return True


def is_ready(port):
    with Connection(port) as connection:
        connection.request("GET", "/readyz")
        return connection.getresponse().status == 200


def open_listener(port, request_id):
    """A `subscriptions/listen` stream that has been acknowledged."""
    request = modern("subscriptions/listen", {"notifications": {"toolsListChanged": True}}, request_id)
    stream, received = socket.create_connection(("127.0.0.1", port), timeout=10), b""
    stream.sendall(on_the_wire(port, *request))
    while b"notifications/subscriptions/acknowledged" not in received:
        received += (chunk := stream.recv(4096))
        if not chunk or b'"error"' in received:
            stream.close()
            raise BenchError(f"subscriptions/listen was not acknowledged: {received[-300:]!r}")
    return stream


def still_streams(stream):
    """False once the peer has closed the connection or sent the last chunk of its reply."""
    stream.setblocking(False)
    try:
        pending = stream.recv(1 << 16)
    except BlockingIOError:
        return True
    return bool(pending) and not (b"\r\n" + pending).endswith(b"\r\n0\r\n\r\n")
