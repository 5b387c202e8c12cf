"""MCP's two HTTP transports, over either framing. A handler is cancelled when its client hangs up."""

import asyncio
import os
import re

from . import modern
from .legacy import Session
from .peer import Peer
from .rpc import MODERN, Exchange, Failure, decode, encode, remember

JSON = "application/json"
EVENTS = "text/event-stream"
LOCAL = r"(localhost|127\.0\.0\.1|\[::1\])"


def _refusal(status, message):
    return Failure(-32000, message, status=status)


class Response:
    """Goes out as one JSON body or as an event stream, whichever its first message calls for."""

    def __init__(self, wire, always_stream):
        self.headers = {}
        self._wire = wire
        self._always_stream = always_stream
        self._state = "new"

    def open(self):
        if self._state == "new":
            self._state = "streaming"
            self._wire.start(200, self.headers | {"Content-Type": EVENTS, "Cache-Control": "no-cache"})

    def event(self, name, data):
        self.open()
        if self._state == "streaming":
            self._wire.write(b"event: %s\ndata: %s\n\n" % (name, data))

    def send(self, message, status=200):
        if self._state == "new" and "method" not in message and (status != 200 or not self._always_stream):
            self.whole(status, encode(message))
        else:
            self.event(b"message", encode(message))

    def whole(self, status, body=b""):
        self._state = "done"
        self._wire.whole(status, self.headers | ({"Content-Type": JSON} if body else {}), body)

    def end(self):
        self.open()
        if self._state == "streaming":
            self._wire.end()
        self._state = "done"


class Endpoint:
    def __init__(self, options):
        self.options = options
        self.peers = {}

    async def __call__(self, request, wire):
        response = Response(wire, self.options.replies == "sse")
        try:
            if self.options.transport != "zap" and not re.fullmatch(LOCAL + r":\d+", request.headers.get("host", "")):
                raise _refusal(421, "Host must be a local name with a port")
            if not re.fullmatch(rf"https?://{LOCAL}(:\d+)?", request.headers.get("origin", "http://localhost")):
                raise _refusal(403, "Foreign Origin")
            await self.route(request, response)
        except Failure as failure:
            response.send(failure.reply(), failure.status)
        response.end()

    def new_peer(self):
        return Peer(Session(self.options.revision, os.urandom(16).hex()))

    def find_peer(self, session_id):
        if session_id is None:
            raise _refusal(400, "Bad Request: no session id")
        if session_id not in self.peers:
            raise _refusal(404, "Session not found")
        return self.peers[session_id]


def _demand_accept(request, *types):
    accepted = {each.partition(";")[0].strip() for each in request.headers.get("accept", "").split(",")}
    if not accepted >= set(types):
        raise _refusal(406, f"Accept must name {' and '.join(types)}")


def _read_exchange(request, send):
    if request.headers.get("content-type", "").partition(";")[0].strip() != JSON:
        raise _refusal(415, f"Content-Type must be {JSON}")
    return Exchange(decode(request.body), send, request.headers)


class Streamable(Endpoint):
    async def route(self, request, response):
        if request.target.partition("?")[0] != "/mcp":
            raise _refusal(404, "The endpoint is /mcp")
        if request.method == "POST":
            await self._post(request, response)
        elif self.options.era == "modern" or request.method not in ("GET", "DELETE"):
            raise _refusal(405, "Method not allowed")
        elif request.method == "GET":
            await self._watch(request, response)
        else:
            self.peers.pop(self._session_peer(request).session.id).close()
            response.whole(200)

    def _is_modern(self, exchange):
        if self.options.era != "both":
            return self.options.era == "modern"
        claims_modern = exchange.looks_modern or exchange.headers.get("mcp-protocol-version") == MODERN
        return claims_modern and "mcp-session-id" not in exchange.headers

    def _session_peer(self, request):
        peer = self.find_peer(request.headers.get("mcp-session-id"))
        revision = peer.session.revision
        # The header became a duty in 2025-06-18.
        if request.headers.get("mcp-protocol-version", revision if revision < "2025-06-18" else None) != revision:
            raise _refusal(400, f"MCP-Protocol-Version must be {revision}")
        return peer

    def _legacy_peer(self, request, exchange, response):
        if "mcp-session-id" not in request.headers:
            if exchange.method == "initialize":
                peer = self.new_peer()
                response.headers["Mcp-Session-Id"] = peer.session.id
                return remember(self.peers, peer.session.id, peer)
            if self.options.transport == "zap":
                return Peer(Session(self.options.revision, handshake=False))
        return self._session_peer(request)

    async def _post(self, request, response):
        _demand_accept(request, JSON, EVENTS)
        exchange = _read_exchange(request, response.send)
        if not self._is_modern(exchange):
            if call := self._legacy_peer(request, exchange, response).receive(exchange):
                await asyncio.wait([call])  # unlike a plain await, this leaves the call running after a hang-up
        elif exchange.is_request:
            status, reply = await exchange.settle(modern.answer)
            response.send(reply, status)
        elif exchange.method is None:
            raise _refusal(400, "This revision has no responses from clients")
        if not exchange.is_request:
            response.whole(202)

    async def _watch(self, request, response):
        _demand_accept(request, EVENTS)
        session = self._session_peer(request).session
        if session.watched:
            raise _refusal(409, "This session already has a stream")
        response.open()
        await session.watch_until_closed(response.send)


class OldSse(Endpoint):
    """Revision 2024-11-05's transport: everything from the server travels on one GET."""

    async def route(self, request, response):
        path, _, session_id = request.target.partition("?session=")
        if (request.method, path) == ("GET", "/sse"):
            await self._stream(request, response)
        elif (request.method, path) == ("POST", "/messages"):
            peer, stream = self.find_peer(session_id or None)
            peer.receive(_read_exchange(request, stream.send))
            response.whole(202)
        else:
            raise _refusal(405 if path == "/sse" else 404, "GET /sse names the endpoint")

    async def _stream(self, request, response):
        _demand_accept(request, EVENTS)
        peer = self.new_peer()
        self.peers[peer.session.id] = peer, response
        response.event(b"endpoint", f"/messages?session={peer.session.id}".encode())
        try:
            await peer.session.watch_until_closed(response.send)
        finally:
            del self.peers[peer.session.id]
            peer.close()
