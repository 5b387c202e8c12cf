"""MCP apps that answer at once, as cheaply as Python can, so that the front is what gets measured.

    python -m tests.bench.apps http COUNTS FILE     the apps of a file of specs, each on a Unix socket and a TCP port
    python -m tests.bench.apps stdio COUNTS SPEC    one app on stdin and stdout

A spec is a JSON object with `name`, `slot`, `legacy`, `hung` and, for HTTP, `socket`, `dress` (a key of `PROTOCOLS`)
and `pem` (a certificate and key for the TCP port).
"""

import asyncio
import functools
import json
import os
import secrets
import ssl
import sys
from pathlib import Path

import httptools
import msgspec
import uvloop

from tests.bench import counts, payloads
from tests.puppet import zap

encode = msgspec.json.encode


class Arguments(msgspec.Struct, gc=False):
    size: int = 100


class Params(msgspec.Struct, gc=False):
    name: str = ""
    uri: str = ""
    arguments: Arguments | None = None


class Request(msgspec.Struct, gc=False):
    method: str = ""
    id: msgspec.Raw = msgspec.Raw()
    params: Params | None = None


decode = msgspec.json.Decoder(Request).decode


def error_member(code, message):
    return b'"error":' + encode({"code": code, "message": message})


def result_member(legacy, **fields):
    return b'"result":' + encode(fields if legacy else {"resultType": "complete", **fields})


@functools.cache
def call_member(legacy, method, size):
    block = {"type": "text", "text": payloads.result_text(size)}
    if method == "prompts/get":
        return result_member(legacy, messages=[{"role": "user", "content": block}])
    if method == "resources/read":
        contents = [{"uri": payloads.RESOURCE, "text": block["text"]}]
        return result_member(legacy, contents=contents, ttlMs=0, cacheScope="private")
    return result_member(legacy, content=[block], isError=False)


class App:
    """Answers one request with one JSON-RPC message, whatever the transport."""

    def __init__(self, spec, counters):
        name, self.legacy, self.hung = spec["name"], spec["legacy"], spec["hung"]
        self.served = counters[spec["slot"]]
        self.sessions = set()
        self.names = frozenset(payloads.tool_names(name))
        hints = {} if self.legacy else {"ttlMs": 0, "cacheScope": "private"}
        self.listing = result_member(self.legacy, tools=payloads.tools(name), **hints)
        info, offer = {"name": name, "version": "1"}, {"capabilities": {"tools": {}}, **hints}
        if self.legacy:
            hello = result_member(True, protocolVersion=payloads.LEGACY_REVISION, serverInfo=info, **offer)
            self.fixed = {"initialize": hello, "ping": result_member(True)}
        else:
            meta = {"io.modelcontextprotocol/serverInfo": info}
            hello = result_member(False, supportedVersions=[payloads.REVISION], _meta=meta, **offer)
            self.fixed = {"server/discover": hello}
        self.fixed["prompts/list"] = result_member(self.legacy, prompts=[{"name": each} for each in self.names])
        self.fixed["resources/list"] = result_member(self.legacy, resources=[{"uri": payloads.RESOURCE, "name": "one"}])

    def answer(self, request):
        """None means never: a hung app completes the handshake and answers no list."""
        method = request.method
        if method == "tools/call" and request.params.name in self.names:
            self.served[counts.CALLS] += 1
            member = call_member(self.legacy, method, request.params.arguments.size)
        elif method in ("prompts/get", "resources/read"):
            self.served[counts.CALLS] += 1
            member = call_member(self.legacy, method, 100)
        elif method == "tools/call":
            member = error_member(-32602, "Unknown tool")
        elif method == "tools/list":
            if self.hung:
                return None
            self.served[counts.LISTS] += 1
            member = self.listing
        else:
            member = self.fixed.get(method) or error_member(-32601, "Method not found")
        return b'{"jsonrpc":"2.0","id":%b,%b}' % (request.id, member)


JSON_HEAD = b"HTTP/1.1 %b\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n"
EMPTY_REPLY = b"HTTP/1.1 %b\r\ncontent-length: 0\r\n\r\n"
SSE_REPLY = (
    b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ncache-control: no-cache\r\nmcp-session-id: %b\r\n"
    b"transfer-encoding: chunked\r\n\r\n%x\r\n%b\r\n0\r\n\r\n"
)


class ModernHttp(asyncio.Protocol):
    def __init__(self, app):
        self.app = app
        self.body = b""
        self.data_received = httptools.HttpRequestParser(self).feed_data

    def connection_made(self, transport):
        self.transport = transport

    def on_body(self, chunk):
        self.body += chunk

    def on_message_complete(self):
        body, self.body = self.body, b""
        if not body:  # a GET for a stream, or a DELETE of a session
            self.transport.write(EMPTY_REPLY % b"405 Method Not Allowed")
        elif (request := decode(body)).id:
            self.reply(request)
        else:
            self.transport.write(EMPTY_REPLY % b"202 Accepted")

    def reply(self, request):
        if message := self.app.answer(request):
            self.transport.write(JSON_HEAD % (b"200 OK", len(message)) + message)


class LegacyHttp(ModernHttp):
    """Insists on a session and replies in chunked SSE, as the 1.x SDKs do."""

    session = None

    def on_message_begin(self):
        self.session = None

    def on_header(self, name, value):
        if name.lower() == b"mcp-session-id":
            self.session = value

    def reply(self, request):
        if request.method == "initialize":
            self.session = secrets.token_hex(16).encode()
            self.app.sessions.add(self.session)
        if self.session not in self.app.sessions:
            refusal = b'{"jsonrpc":"2.0","id":null,%b}' % error_member(-32000, "No valid session")
            status = b"404 Not Found" if self.session else b"400 Bad Request"
            self.transport.write(JSON_HEAD % (status, len(refusal)) + refusal)
        elif message := self.app.answer(request):
            event = b"event: message\r\ndata: %b\r\n\r\n" % message
            self.transport.write(SSE_REPLY % (self.session, len(event), event))


class OldSse(ModernHttp):
    """The transport of 2024-11-05, for one client at a time: replies go out on the stream of the last GET."""

    def on_message_complete(self):
        if not self.body:
            self.app.stream = self.transport
            self.transport.write(
                b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n\r\nevent: endpoint\ndata: /in\n\n"
            )
        else:
            super().on_message_complete()

    def reply(self, request):
        self.transport.write(EMPTY_REPLY % b"202 Accepted")
        self.app.stream.write(b"event: message\ndata: %b\n\n" % self.app.answer(request))


class Zap(asyncio.Protocol):
    def __init__(self, app):
        self.app = app
        self.buffer = b""

    def connection_made(self, transport):
        self.transport = transport

    def data_received(self, data):
        self.buffer += data
        if len(self.buffer) >= 4 + int.from_bytes(self.buffer[:4]):
            body, self.buffer = zap.read_request(self.buffer[4:])[3], b""
            reply = self.app.answer(decode(body))
            self.transport.write(zap.response(200, [(b"Content-Type", b"application/json")], reply))


PROTOCOLS = {"modern": ModernHttp, "legacy": LegacyHttp, "sse": OldSse, "zap": Zap}


def tls_context(pem):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem)
    return context


async def serve_http(specs, counters):
    """Serves until stopped. The TCP ports go to stdout, as one JSON line, once every app listens."""
    loop, ports, servers = asyncio.get_running_loop(), {}, []  # uvloop closes a server that nothing refers to
    for spec in specs:
        protocol = functools.partial(PROTOCOLS[spec["dress"]], App(spec, counters))
        servers.append(await loop.create_unix_server(protocol, spec["socket"], backlog=2048))
        servers.append(
            await loop.create_server(
                protocol, "127.0.0.1", 0, backlog=2048, ssl=spec["pem"] and tls_context(spec["pem"])
            )
        )
        ports[spec["name"]] = servers[-1].sockets[0].getsockname()[1]
    print(json.dumps(ports), flush=True)
    await asyncio.Event().wait()


def serve_stdio(spec, counters):
    app, partial = App(spec, counters), b""
    while chunk := os.read(0, 1 << 16):
        *lines, partial = (partial + chunk).split(b"\n")
        for line in lines:
            # One write for each reply, as real servers do: batching them would flatter the door.
            if (request := decode(line)).id and (message := app.answer(request)):
                sys.stdout.buffer.write(message + b"\n")
                sys.stdout.buffer.flush()


if __name__ == "__main__":
    transport, counts_path, described = sys.argv[1:]
    if transport == "http":
        uvloop.run(serve_http(json.loads(Path(described).read_text()), counts.attach(counts_path)))
    else:
        serve_stdio(json.loads(described), counts.attach(counts_path))
