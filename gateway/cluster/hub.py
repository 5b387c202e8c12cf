"""The bus between a parent and its workers: a socket to each, with the parent passing on what is for another."""

import asyncio
import socket
from collections.abc import Callable
from functools import cache
from typing import cast

import msgspec

from gateway.runtime.bus import EVERYONE, Bus
from gateway.wire.cork import Cork

_ROSTER = "*"  # the address of the message that lists the nodes
_MAX_UNREAD = 512 << 20

_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(tuple[str, bytes]).decode


class _Line(asyncio.Protocol):
    def __init__(self, take: Callable[[str, bytes], None], lost: Callable[[], None]) -> None:
        self._take = take
        self._lost = lost
        self._buffer = bytearray()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, Cork(transport))

    def send(self, to: str, data: bytes) -> None:
        if self.transport.get_write_buffer_size() > _MAX_UNREAD:
            self.transport.abort()  # a worker that has lost its line ends, and is replaced
        frame = _encode((to, data))
        self.transport.write(len(frame).to_bytes(4) + frame)

    def data_received(self, data: bytes) -> None:
        buffer, at = self._buffer, 0
        buffer += data
        while len(buffer) - at >= 4 and (end := at + 4 + int.from_bytes(buffer[at : at + 4])) <= len(buffer):
            self._take(*_decode(buffer[at + 4 : end]))
            at = end
        del buffer[:at]

    def connection_lost(self, exc: Exception | None) -> None:
        self._lost()


@cache  # a future that is done can be awaited any number of times
def _counted(nodes: int) -> "asyncio.Future[int]":
    future: asyncio.Future[int] = asyncio.get_running_loop().create_future()
    future.set_result(nodes)
    return future


class Hub:
    def __init__(self, node: str) -> None:
        self._lines: dict[str, _Line] = {}
        self.bus = Bus(node, self)

    async def add(self, node: str, connection: socket.socket) -> None:
        def lost() -> None:
            del self._lines[node]
            self.bus.gone(node)
            self._send_roster()

        line = _Line(lambda to, data: self._pass_on(node, to, data), lost)

        def connected() -> _Line:
            self._lines[node] = line
            return line

        await asyncio.get_running_loop().connect_accepted_socket(connected, connection)
        self._send_roster()

    def _send_roster(self) -> None:
        self._deliver("", _ROSTER, _encode([self.bus.node, *self._lines]))

    def _deliver(self, sender: str, to: str, data: bytes) -> int:
        if to in self._lines:
            self._lines[to].send(to, data)
            return 1
        others = self._lines.items() if to in (EVERYONE, _ROSTER) else ()
        reached = [line for node, line in others if node != sender and hasattr(line, "transport")]
        for line in reached:
            line.send(to, data)
        return len(reached)

    def _pass_on(self, sender: str, to: str, data: bytes) -> None:
        if to != self.bus.node:
            self._deliver(sender, to, data)
        if to in (self.bus.node, EVERYONE):
            self.bus.receive(data)

    def post(self, to: str, data: bytes) -> "asyncio.Future[int]":
        return _counted(self._deliver("", to, data))


class Spoke:
    """A worker's end."""

    def __init__(self, node: str, parent: str, orphaned: Callable[[], None]) -> None:
        self.bus = Bus(node, self)
        self._others = {parent}
        self._orphaned = orphaned
        self._line = _Line(self._take, self._lost)

    async def connect(self, connection: socket.socket) -> None:
        await asyncio.get_running_loop().connect_accepted_socket(lambda: self._line, connection)

    def _take(self, to: str, data: bytes) -> None:
        if to == _ROSTER:
            self._meet(msgspec.msgpack.decode(data, type=set[str]) - {self.bus.node})
        else:
            self.bus.receive(data)

    def _meet(self, others: set[str]) -> None:
        for node in self._others - others:
            self.bus.gone(node)
        self._others = others

    def _lost(self) -> None:
        self._meet(set())
        self._orphaned()

    def post(self, to: str, data: bytes) -> "asyncio.Future[int]":
        reached = len(self._others) if to == EVERYONE else int(to in self._others)
        if reached:
            self._line.send(to, data)
        return _counted(reached)
