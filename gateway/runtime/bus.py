"""Requests between the processes of one door: its workers, or its replicas. Each is a *node*."""

import asyncio
import itertools
import math
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from enum import IntEnum
from typing import Protocol

import msgspec

from gateway.runtime.chores import Chores

EVERYONE = ""
_PING_EVERY = 1.0
_UNANSWERED_PINGS = 5  # counted and not timed, so that a node that stood still does not blame the others
_BROADCAST_WAIT = 1.0

Note = Callable[[bytes], None]
Server = Callable[[bytes, Note], Awaitable[bytes]]


class Gone(Exception):
    """The node, or the way to it. `reached` says whether the request may have arrived first."""

    def __init__(self, *, reached: bool) -> None:
        self.reached = reached


class Carrier(Protocol):
    def post(self, to: str, data: bytes) -> "asyncio.Future[int]":
        """Messages arrive in order. The result is the number of other nodes reached, or -1 if that is unknown."""


class _Kind(IntEnum):
    ASK, TELL, NOTE, DONE, FAILED, CANCEL, PING, PONG = range(8)


class _Envelope(msgspec.Struct, array_like=True, gc=False):
    sender: str
    kind: _Kind
    id: int = 0
    topic: str = ""
    payload: bytes = b""


_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(_Envelope).decode


@dataclass(slots=True)
class _Asked:
    node: str
    hear: Note | None
    done: "asyncio.Future[None]"
    replies: list[bytes]
    missing: int | None = 1  # unknown, for a broadcast, until it has been posted
    failed: bool = False


class Bus:
    def __init__(self, node: str, carrier: Carrier, largest: float = math.inf) -> None:
        self.node = node
        self.largest = largest  # in bytes, of a payload that the carrier takes
        self._carrier = carrier
        self._loop = asyncio.get_running_loop()
        self._ids = itertools.count(1)
        self._servers: dict[str, Server] = {}
        self._asked: dict[int, _Asked] = {}
        self._serving: dict[tuple[str, int], asyncio.Task[None]] = {}
        self._topics_in_hand: Counter[str] = Counter()
        self._unanswered: dict[str, int] = {}
        self._chores = Chores()
        self._chores.start(self._ping())

    def serve(self, topic: str, server: Server) -> None:
        """A topic that a node does not serve gets an empty reply."""
        self._servers[topic] = server

    def is_serving(self, topic: str) -> bool:
        return self._topics_in_hand[topic] > 0

    def _post(self, to: str, kind: _Kind, number: int, topic: str = "", payload: bytes = b"") -> "asyncio.Future[int]":
        return self._carrier.post(to, _encode(_Envelope(self.node, kind, number, topic, payload)))

    def tell(self, topic: str, payload: bytes, node: str = EVERYONE) -> None:
        self._post(node, _Kind.TELL, 0, topic, payload)

    async def ask(self, node: str, topic: str, payload: bytes, hear: Note | None = None) -> bytes:
        number = next(self._ids)
        asked = self._asked[number] = _Asked(node, hear, self._loop.create_future(), [])
        try:
            if (reached := await self._post(node, _Kind.ASK, number, topic, payload)) <= 0:
                raise Gone(reached=reached < 0)
            await asked.done
        except asyncio.CancelledError:
            self._post(node, _Kind.CANCEL, number)
            raise
        finally:
            del self._asked[number]
        if asked.failed:
            raise Gone(reached=True)
        return asked.replies[0]

    async def everyone(self, topic: str, payload: bytes) -> list[bytes] | None:
        """The replies that are not empty, of the other nodes that give one in time. None if the bus is down."""
        number = next(self._ids)
        asked = self._asked[number] = _Asked(EVERYONE, None, self._loop.create_future(), [], None)
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(_BROADCAST_WAIT):
                    asked.missing = await self._post(EVERYONE, _Kind.ASK, number, topic, payload) - len(asked.replies)
                    if asked.missing > 0:
                        await asked.done
        finally:
            del self._asked[number]
        is_down = asked.missing is None or (asked.missing < 0 and not asked.replies)
        return None if is_down else [reply for reply in asked.replies if reply]

    def receive(self, data: bytes) -> None:
        message = _decode(data)
        sender, kind, key = message.sender, message.kind, (message.sender, message.id)
        if sender == self.node:
            return
        if kind is _Kind.ASK:
            task = self._serving[key] = self._chores.start(self._answer(message))
            task.add_done_callback(lambda _: self._serving.pop(key))
        elif kind is _Kind.TELL:
            self._chores.start(self._run(message, lambda note: None))
        elif kind is _Kind.CANCEL:
            if key in self._serving:
                self._serving[key].cancel()
        elif kind is _Kind.PING:  # a request or its reply may have been lost with a connection
            for number in msgspec.msgpack.decode(message.payload, type=list[int]):
                if (sender, number) not in self._serving:
                    self._post(sender, _Kind.FAILED, number)
            self._post(sender, _Kind.PONG, 0)
        elif kind is _Kind.PONG:
            self._unanswered[sender] = 0
        elif asked := self._asked.get(message.id):
            self._take(asked, message)

    def _take(self, asked: _Asked, message: _Envelope) -> None:
        if asked.done.done():
            return
        if message.kind is _Kind.NOTE:
            if asked.hear is not None:
                asked.hear(message.payload)
            return
        asked.failed = message.kind is _Kind.FAILED
        asked.replies.append(message.payload)
        if asked.missing is not None:
            asked.missing -= 1
            if not asked.missing:
                asked.done.set_result(None)

    async def _run(self, message: _Envelope, note: Note) -> bytes:
        server = self._servers.get(message.topic)
        return await server(message.payload, note) if server else b""

    async def _answer(self, message: _Envelope) -> None:
        def note(payload: bytes) -> None:
            self._post(message.sender, _Kind.NOTE, message.id, "", payload)

        kind, reply = _Kind.FAILED, b""
        self._topics_in_hand[message.topic] += 1
        try:
            kind, reply = _Kind.DONE, await self._run(message, note)
        finally:
            self._topics_in_hand[message.topic] -= 1
            self._post(message.sender, kind, message.id, "", reply)

    def gone(self, node: str) -> None:
        for asked in self._asked.values():
            if asked.node == node:
                self._take(asked, _Envelope(node, _Kind.FAILED))
        for (sender, _), task in self._serving.items():
            if sender == node:
                task.cancel()

    def give_up(self) -> None:
        """This node is ending: what it has asked of any one other is cancelled there, and fails here."""
        for number, asked in self._asked.items():
            if asked.node != EVERYONE:
                self._post(asked.node, _Kind.CANCEL, number)
                self._take(asked, _Envelope(asked.node, _Kind.FAILED))

    async def _ping(self) -> None:
        while True:
            await asyncio.sleep(_PING_EVERY)
            waiting: dict[str, list[int]] = {}
            for number, asked in self._asked.items():
                if asked.node != EVERYONE:
                    waiting.setdefault(asked.node, []).append(number)
            self._unanswered = {node: self._unanswered.get(node, 0) for node in waiting}
            for node, numbers in waiting.items():
                self._unanswered[node] += 1
                if self._unanswered[node] > _UNANSWERED_PINGS:
                    self.gone(node)
                else:
                    self._chores.start(self._ping_node(node, numbers))

    async def _ping_node(self, node: str, numbers: list[int]) -> None:
        if await self._post(node, _Kind.PING, 0, "", _encode(numbers)) == 0:
            self.gone(node)

    async def close(self) -> None:
        await self._chores.close()
