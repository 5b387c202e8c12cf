"""Streamable HTTP: a POST for each message, answered in JSON or as an event stream."""

import asyncio
from collections.abc import Callable, Mapping
from functools import partial
from typing import NoReturn
from urllib.parse import urlsplit

from gateway.links.channel import Exchange, Hear
from gateway.protocol import jsonrpc
from gateway.protocol.calls import Call
from gateway.protocol.faults import Outage, Reason
from gateway.protocol.headers import line
from gateway.protocol.jsonrpc import MAX_MESSAGE, UNREADABLE, Message
from gateway.wire.dialling import to_origin
from gateway.wire.http1 import Http1
from gateway.wire.pool import Connection, Pool
from gateway.wire.sse import Events
from gateway.wire.transport import BadFraming, NotSent

_POSTING = b"Content-Type: application/json\r\nAccept: application/json, text/event-stream\r\n"
_STREAMING = b"Accept: text/event-stream\r\n"
_VISIBLE = bytes(range(0x21, 0x7F))


def refusal(status: int, detail: str = "", *, delivered: bool = False) -> Outage:
    reason = Reason.UNAUTHORIZED if status in (401, 403) else Reason.REFUSED
    return Outage(reason, f"answered HTTP {status}{detail}", delivered=delivered, app_status=status)


def _refusal(status: int, explanation: str = "") -> Outage:
    return refusal(status, explanation and f": {explanation}", delivered=500 <= status != 508)


def outage_of(error: Exception) -> Outage:
    """For what a transport reports."""
    if isinstance(error, NotSent):
        return Outage(Reason.UNREACHABLE, str(error))
    if isinstance(error, BadFraming):
        return Outage(Reason.GARBAGE, str(error), delivered=True)
    return Outage(Reason.UNREACHABLE, "closed the connection before it answered", delivered=True)


def pool_to(url: str) -> tuple[Pool, str]:
    """A pool to the URL's origin, and that origin's Host."""
    parts = urlsplit(url)
    name, colon, port = parts.netloc.partition(":")
    host = name.encode("idna").decode() + colon + port
    return Pool(partial(to_origin, urlsplit(f"{parts.scheme}://{host}")), Http1), host


def fixed_lines(host: str, configured: Mapping[str, str]) -> bytes:
    """The headers that go on every request to an app. A configured Host wins."""
    fixed = {"host": ("Host", host)} | {name.lower(): (name, value) for name, value in configured.items()}
    return b"".join(line(name.encode(), value.strip().encode()) for name, value in fixed.values())


class HttpExchange(Exchange):
    _channel: "HttpChannel"
    _connection: Connection | None = None
    _events: Events | None = None
    _body: bytes | bytearray = b""

    async def send(self, body: bytes, headers: bytes, verb: bytes = b"POST", target: bytes = b"") -> None:
        channel = self._channel
        headers = (channel.posting if body else channel.streaming) + headers
        try:
            self._connection = await channel.pool.request(verb, target or channel.target, headers, body, self)
        except NotSent as error:
            self.on_failure(error)
        else:
            self.call.delivered = True

    def close(self) -> None:
        if self._connection is not None:
            self._connection.leave(self, satisfied=self.settled)

    def on_head(self, status: int, headers: dict[bytes, bytes]) -> None:
        self.status = status
        if b"mcp-session-id" in headers:
            self.session_id = headers[b"mcp-session-id"].strip()
            if self.session_id.translate(None, _VISIBLE):  # ZAP would carry a line break
                raise BadFraming("sent a session id that is not visible ASCII")
        if status >= 300:
            self._channel.follow(status, headers.get(b"location", b""))
        elif headers.get(b"content-type", b"")[:17].lower() == b"text/event-stream":
            self._events = Events(MAX_MESSAGE)

    def on_data(self, chunk: bytes) -> None:
        if self._events is not None:
            for name, data in self._events.feed(chunk):
                self.on_event(name, data)
            return
        if not self._body:
            self._body = chunk  # most bodies come in one piece
            return
        if isinstance(self._body, bytes):
            self._body = bytearray(self._body)
        self._body += chunk
        if len(self._body) > MAX_MESSAGE:
            raise BadFraming(f"sent a message over the limit of {MAX_MESSAGE >> 20} MiB")

    def on_event(self, name: bytes, data: bytes) -> None:
        if data and name == b"message":  # an empty event only primes a client to resume
            try:
                self.on_message(jsonrpc.decode_from_app(data))
            except UNREADABLE:
                raise BadFraming("sent an event that is not a JSON-RPC message") from None

    def on_message(self, message: Message) -> None:
        if message.method is not None:
            self.take(message)
        elif message.id == self.id or message.error is not None:
            self.settle(message)
        else:
            self.settle(Outage(Reason.GARBAGE, "answered another request than the one it was sent", delivered=True))

    def on_end(self) -> None:
        self._connection = None
        if self.settled:
            return
        body, self._body = self._body, b""
        try:
            message = jsonrpc.decode_from_app(body)
        except UNREADABLE:
            message = None
        if self.status >= 300:
            error = message and message.error
            if message and error and message.id == self.id and self.status not in (401, 403, 429, 508):
                self.settle(message)
            else:
                self.settle(_refusal(self.status, error.message if error else ""))
        elif message is not None and message.method is None:
            self.on_message(message)
        elif self._events is not None:
            self.settle(Outage(Reason.UNREACHABLE, "ended its stream before it answered", delivered=True))
        else:
            problem = "sent a body that is not a JSON-RPC reply"
            self.settle(Outage(Reason.GARBAGE, problem, delivered=True, app_status=self.status))

    def on_failure(self, error: Exception) -> None:
        self._connection, self._body = None, b""
        self.settle(outage_of(error))


class EventStream(HttpExchange):
    """A GET whose events belong to no request."""

    def __init__(
        self, channel: "HttpChannel", call: Call, event: Callable[[bytes, bytes], None], opened: Callable[[], None]
    ) -> None:
        super().__init__(channel, call, _deaf)
        self._event = event
        self._opened = opened

    def on_head(self, status: int, headers: dict[bytes, bytes]) -> None:
        super().on_head(status, headers)
        if self._events is not None:
            self._opened()

    def on_event(self, name: bytes, data: bytes) -> None:
        self._event(name, data)

    async def read(self, headers: bytes) -> NoReturn:
        try:
            await self.send(b"", headers, b"GET")
            end = await self.first()
        finally:
            self.close()
        raise end if isinstance(end, Outage) else _refusal(self.status)


def _deaf(exchange: Exchange | None, message: Message) -> None:
    pass


class HttpChannel:
    shared = cut = False

    def __init__(self, pool: Pool, target: bytes, headers: bytes) -> None:
        self.loop = asyncio.get_running_loop()
        self.pool = pool
        self.target = target
        self.posting = headers + _POSTING
        self.streaming = headers + _STREAMING

    def open(self, call: Call, hear: Hear) -> HttpExchange:
        return HttpExchange(self, call, hear)

    async def tell(self, call: Call, body: bytes, headers: bytes, verb: bytes = b"POST", target: bytes = b"") -> None:
        exchange = HttpExchange(self, call, _deaf)
        try:
            await exchange.send(body, headers, verb, target)
            end = await exchange.first()
        finally:
            exchange.close()
        if not 200 <= exchange.status < 300:
            raise end if isinstance(end, Outage) else _refusal(exchange.status)

    async def attend(self, call: Call, headers: bytes, hear: Hear, opened: Callable[[], None]) -> NoReturn:
        def event(name: bytes, data: bytes) -> None:
            try:
                message = jsonrpc.decode_from_app(data)
            except UNREADABLE:
                return
            if message.method is not None:
                hear(None, message)

        await EventStream(self, call, event, opened).read(headers)

    async def begin_session(self, call: Call, headers: bytes) -> None:
        pass

    async def end_session(self, call: Call, headers: bytes) -> None:
        await self.tell(call, b"", headers, b"DELETE")

    def follow(self, status: int, location: bytes) -> None:
        """Python servers redirect between /mcp and /mcp/. Any other redirect could carry credentials elsewhere."""
        path, mark, query = self.target.partition(b"?")
        other = path.removesuffix(b"/") if path.endswith(b"/") else path + b"/"
        if status in (307, 308) and other and location.partition(b"?")[0].endswith(other):
            self.target = other + mark + query
