"""Channels on which all exchanges share one stream each way: stdio, and the HTTP+SSE transport of 2024-11-05."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NoReturn
from urllib.parse import quote, urljoin, urlsplit

from gateway.links.channel import Exchange, Hear
from gateway.links.http import EventStream, HttpChannel
from gateway.protocol import jsonrpc
from gateway.protocol.calls import Call
from gateway.protocol.faults import Outage, Reason
from gateway.protocol.jsonrpc import MAX_MESSAGE, UNREADABLE, Message, members, peek
from gateway.protocol.names import CANCELLED, LISTEN, PROGRESS_KEY, SUBSCRIPTION_KEY
from gateway.runtime.chores import Chores, first_of
from gateway.wire.cork import Cork
from gateway.wire.lines import Lines


class _SharedExchange(Exchange):
    _channel: "SharedStream"

    async def send(self, body: bytes, headers: bytes) -> None:
        self._channel.pending[self.id] = self
        try:
            await self._channel.tell(self.call, body, headers)
        except Outage as outage:
            self.settle(outage)

    def close(self) -> None:
        self._channel.pending.pop(self.id, None)


class SharedStream(ABC):
    shared, cut = True, False

    def __init__(self, noise: Callable[[bytes], None]) -> None:
        self.loop = asyncio.get_running_loop()
        self.pending: dict[object, Exchange] = {}
        self.strays: Hear = lambda exchange, message: None
        self._noise = noise
        self._ended: asyncio.Future[Outage] = self.loop.create_future()

    def open(self, call: Call, hear: Hear) -> Exchange:
        return _SharedExchange(self, call, hear)

    @abstractmethod
    async def tell(self, call: Call, body: bytes, headers: bytes) -> None: ...

    async def attend(self, call: Call, headers: bytes, hear: Hear, opened: Callable[[], None]) -> NoReturn:
        self.strays = hear
        opened()
        ended = await asyncio.shield(self._ended)
        raise Outage(ended.reason, ended.message)

    async def begin_session(self, call: Call, headers: bytes) -> None:  # noqa: B027 (it begins with the stream)
        pass

    async def end_session(self, call: Call, headers: bytes) -> None:  # noqa: B027 (the session ends with the stream)
        pass

    def receive(self, data: bytes) -> None:
        if data[:1] != b"{" and data.lstrip()[:1] != b"{":
            self._noise(data)
            return
        try:
            message = jsonrpc.decode_from_app(data)
        except UNREADABLE:
            if not self._fail_reply(data[:256], data[-256:], "sent a reply that is not a JSON-RPC message"):
                self._noise(data)
            return
        if message.method is None:
            if exchange := self.pending.get(message.id):
                exchange.settle(message)
        elif (exchange := self._addressee(message)) is None:
            self.strays(None, message)
        elif message.method == CANCELLED:
            exchange.settle(Outage(Reason.UNREACHABLE, "ended the subscription"))
        else:
            exchange.take(message)

    def _addressee(self, message: Message) -> Exchange | None:
        params = message.params or {}
        if message.method == CANCELLED:  # a modern app ends a subscription so; a legacy one names its own question
            exchange = self.pending.get(peek(params.get("requestId"), int, 0))
            return exchange if exchange and exchange.call.method == LISTEN else None
        token = params.get(PROGRESS_KEY) or members(params.get("_meta")).get(SUBSCRIPTION_KEY)
        return self.pending.get(peek(token, int, 0))

    def _fail_reply(self, start: bytes, end: bytes, problem: str) -> bool:
        is_reply = b'"jsonrpc"' in start + end and b'"method"' not in start[:64]
        if is_reply and (exchange := self.pending.get(jsonrpc.id_at_either_end(start, end))):
            exchange.settle(Outage(Reason.GARBAGE, problem, delivered=True))
            return True
        return False

    def too_long(self, start: bytes, end: bytes) -> None:
        problem = f"sent a message over the limit of {MAX_MESSAGE >> 20} MiB"
        if not self._fail_reply(start, end, problem):
            self._noise(problem.encode())

    def end(self, reason: Reason, detail: str) -> None:
        if not self._ended.done():
            self._ended.set_result(Outage(reason, detail))
        for exchange in self.pending.values():
            exchange.settle(Outage(reason, detail, delivered=True))


class StdioChannel(SharedStream):
    stdin: Cork

    def __init__(self, noise: Callable[[bytes], None]) -> None:
        super().__init__(noise)
        self.feed = Lines(MAX_MESSAGE, self.receive, self.too_long).feed

    async def tell(self, call: Call, body: bytes, headers: bytes) -> None:
        if self._ended.done() or self.stdin.is_closing():
            raise Outage(Reason.EXITED, "has exited")
        if self.stdin.get_write_buffer_size() > MAX_MESSAGE:
            raise Outage(Reason.OVERLOADED, "is not reading its stdin")
        self.stdin.write(jsonrpc.one_line(body) + b"\n")
        call.delivered = True


class SseChannel(SharedStream):
    """A GET stream whose first event names the address to POST to. Each session has a stream of its own."""

    def __init__(self, http: HttpChannel, origin: str, noise: Callable[[bytes], None]) -> None:
        super().__init__(noise)
        self._http = http
        self._origin = origin
        self._reading = Chores()
        self._endpoint, self.cut = b"", True

    async def begin_session(self, call: Call, headers: bytes) -> None:
        await self._reading.close()
        endpoint, self._ended = self.loop.create_future(), self.loop.create_future()
        self._reading.start(self._read(call, headers, endpoint))
        await first_of(endpoint, self._ended)
        if self._ended.done():
            raise self._ended.result()
        self._endpoint, self.cut = endpoint.result(), False

    async def tell(self, call: Call, body: bytes, headers: bytes) -> None:
        if self.cut:
            raise Outage(Reason.UNREACHABLE, "lost its event stream")
        await self._http.tell(call, body, headers, target=self._endpoint)

    async def _read(self, call: Call, headers: bytes, endpoint: "asyncio.Future[bytes]") -> None:
        def event(name: bytes, data: bytes) -> None:
            if name == b"message":
                self.receive(data)
            elif name == b"endpoint" and not endpoint.done():
                endpoint.set_result(self._target(data))

        end = Outage(Reason.UNREACHABLE, "lost its event stream")
        try:
            await EventStream(self._http, Call(call.method, call.caller), event, lambda: None).read(headers)
        except Outage as outage:
            end = outage
        finally:
            self.cut = True
            self.end(end.reason, end.message)

    def _target(self, address: bytes) -> bytes:
        """Only the path and query count: the app cannot send its credentials to another host."""
        url = urlsplit(urljoin(self._origin + self._http.target.decode(), address.decode(errors="replace")))
        return request_target(url.path, url.query)

    async def end_session(self, call: Call, headers: bytes) -> None:
        await self._reading.close()


def request_target(path: str, query: str) -> bytes:
    return quote((path or "/") + (f"?{query}" if query else ""), safe="%/?:@!$&'()*+,;=[]~").encode()
