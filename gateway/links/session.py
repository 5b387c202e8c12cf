"""The life of one legacy session with an app: its handshake, its stream of strays, and its end."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from time import monotonic

from msgspec import Raw

from gateway.links.channel import Channel, Hear
from gateway.links.hop import Hop
from gateway.protocol import headers, jsonrpc, names
from gateway.protocol.calls import NOBODY, Call, Fields, Outcome
from gateway.protocol.faults import AppError, Code, Fault, Outage, Reason
from gateway.protocol.jsonrpc import peek
from gateway.runtime.sweep import Deadline

_STREAM_WAIT = 0.5  # some servers send a GET's headers only with its first event
_STREAM_RETRY = 5.0


class Session:
    def __init__(self, channel: Channel, hop: Hop, capabilities: Raw, hear: Hear) -> None:
        self.channel = channel
        self._hop = hop
        self._capabilities = capabilities
        self._hear = hear
        self._opening = asyncio.Lock()
        self._lines = b""
        self._attend_after = 0.0
        self.last_call = Call(names.DISCOVER, NOBODY)  # whose headers go on what we send of our own accord
        self.generation = 0
        self._greeted = False
        self.has_id = False
        self.verbose = False
        self.stream: asyncio.Task[Outage] | None = None

    @property
    def is_open(self) -> bool:
        return self._greeted and not self.channel.cut

    def headers(self, call: Call) -> bytes:
        return self._lines + self._hop.headers(call)

    async def open(self, call: Call) -> None:
        async with self._opening:
            if self.is_open:
                return
            if self.channel.shared:  # what is left of the last one
                self.expire(self.generation)
            self._lines, self.has_id, self.verbose, self._attend_after = b"", False, False, 0
            self.last_call, generation = background(call), self.generation
            await self.channel.begin_session(self.last_call, self.headers(self.last_call))
            if self._hop.app.wire != "zap":  # ZAP apps need no handshake
                await self._shake_hands(self.last_call)
            if generation != self.generation:
                raise Outage(Reason.UNREACHABLE, "lost its session")
            self._greeted = True

    async def greet_again(self, call: Call) -> None:
        """An app that keeps no session may have been replaced unnoticed."""
        async with self._opening:
            if self.is_open and not (self.has_id or self.channel.shared):
                await self._shake_hands(background(call))

    async def _shake_hands(self, call: Call) -> None:
        params = {"protocolVersion": names.LEGACY[0], "capabilities": self._capabilities, "clientInfo": names.DOOR_INFO}
        try:
            greeting, session_id = await self._ask(call, "initialize", params)
        except AppError as error:
            if error.kind is not Code.NO_METHOD:
                raise
            return  # a plain JSON-RPC app, which takes requests as they come
        version = peek(greeting.get("protocolVersion"), str, "")
        if version not in (*names.LEGACY, names.MODERN, "2024-10-07"):
            raise Outage(Reason.GARBAGE, f"speaks the unknown protocol revision {version[:40]!r}")
        self._lines = headers.line(b"MCP-Protocol-Version", version.encode())
        if session_id:
            self.has_id = True
            self._lines += headers.line(b"Mcp-Session-Id", session_id)
        self._hop.learn(greeting, call)
        if self.channel.shared:
            await self.attend()
        try:
            await self.tell(jsonrpc.notification("notifications/initialized", {}))
        except Outage as outage:
            if self.has_id or not outage.app_status:  # an app that keeps no session may refuse notifications
                raise

    async def _ask(self, call: Call, method: str, params: object) -> tuple[Fields, bytes]:
        exchange = self.channel.open(call, self._hear)
        try:
            await exchange.send(jsonrpc.request(exchange.id, method, params), self.headers(call))
            return exchange.outcome(await exchange.first()).fields, exchange.session_id
        except Outage as outage:
            outage.delivered = False  # the caller's own request has not left
            raise
        finally:
            exchange.close()

    async def ask(self, method: str, params: object) -> Outcome:
        """A request of the door's own."""
        return Outcome((await self._ask(self.last_call, method, params))[0])

    async def tell(self, body: bytes) -> None:
        await self.channel.tell(self.last_call, body, self.headers(self.last_call))

    def later(self, work: Callable[[], Awaitable[object]]) -> None:
        """For what nobody waits for, such as a cancellation."""

        async def bounded() -> None:
            with suppress(Fault, TimeoutError), Deadline(self._hop.app.list_timeout):
                await work()

        if len(self._hop.chores) < 10_000:
            self._hop.chores.start(bounded())

    @property
    def may_attend(self) -> bool:
        return self._attend_after < monotonic() and (self.stream is None or self.stream.done())

    async def attend(self) -> "asyncio.Task[Outage]":
        """Opens the stream of messages that belong to no request. The task ends with it."""
        if self.stream is None or (self.stream.done() and self._attend_after != float("inf")):
            self._attend_after = monotonic() + _STREAM_RETRY
            opened = asyncio.Event()
            self.stream = self._hop.chores.start(self._attend(opened))
            with suppress(TimeoutError), Deadline(_STREAM_WAIT):
                await opened.wait()
            if self.stream is None:
                raise Outage(Reason.UNREACHABLE, "lost its session")
        return self.stream

    async def _attend(self, opened: asyncio.Event) -> Outage:
        generation = self.generation
        try:
            await self.channel.attend(self.last_call, self.headers(self.last_call), self._hear, opened.set)
        except Outage as outage:
            if outage.app_status and outage.app_status < 500 and outage.app_status != 429:
                self._attend_after = float("inf")  # the app has no such stream: accepted once
            elif self.channel.shared or (outage.reason is Reason.UNREACHABLE and not outage.delivered):
                self.expire(generation)
            return outage
        finally:
            opened.set()

    def expire(self, generation: int) -> None:
        """The app has forgotten the session. Calls that learn of it together cause one new handshake."""
        if generation == self.generation:
            self.generation += 1
            self._greeted = False
            stream, self.stream = self.stream, None
            if stream is not None and stream is not asyncio.current_task():
                stream.cancel()

    def close(self) -> None:
        if self.has_id or self.channel.shared:
            lines = self.headers(self.last_call)
            self.later(lambda: self.channel.end_session(self.last_call, lines))
        self.expire(self.generation)


def background(call: Call) -> Call:
    """The caller of a call, without the call."""
    return Call(names.DISCOVER, call.caller, headers=call.headers, via=call.via, authorization=call.authorization)
