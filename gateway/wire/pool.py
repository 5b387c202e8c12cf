"""Kept-open connections to one address, each with one exchange at a time."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator
from time import monotonic
from typing import cast

from gateway.runtime.chores import Chores
from gateway.wire.transport import BadFraming, Flight, NotSent, Receiver, Upload

# A call that meets a connection just as the app closes it may have run, and cannot be sent again. So we close first:
# gunicorn waits 2 s, uvicorn and Node 5 s.
IDLE_LIFE = 1.0
_TIDY_EVERY = 0.5
_LINGER = 1.0


class Connection(asyncio.Protocol, ABC):
    """A framing fills in `frame`, `frame_upload` and `parse`, and calls `finish` at the end of each response."""

    def __init__(self, pool: "Pool") -> None:
        self.pool = pool
        self.receiver: Receiver | None = None
        self.idle_since = 0.0
        self._reusable = False
        self._uploading: asyncio.Task[None] | None = None
        self._drained: asyncio.Event | None = None  # while the peer reads more slowly than we write

    @abstractmethod
    def frame_upload(self, verb: bytes, target: bytes, headers: bytes, body: Upload) -> AsyncIterator[bytes]: ...

    @abstractmethod
    def frame(self, verb: bytes, target: bytes, headers: bytes, body: bytes) -> bytes: ...

    @abstractmethod
    def parse(self, data: bytes) -> None:
        """Raises `BadFraming`."""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self.pool.open.add(self)

    def data_received(self, data: bytes) -> None:
        try:
            if self.receiver is None:
                raise BadFraming("sent bytes that nobody asked for")
            self.parse(data)
        except BadFraming as error:
            self._drop(error)
            return
        if self._reusable:  # only now: bytes after the response's end would have spoilt it
            self._reusable = False
            self.pool.rest(self)

    def finish(self, reusable: bool) -> None:
        receiver, self.receiver = self.receiver, None
        # An app may answer before it has read the request, and the rest would then precede the next one.
        self._reusable = reusable and self._uploading is None and not self.transport.get_write_buffer_size()
        if not self._reusable:
            self.transport.abort()
        if receiver is not None:
            receiver.on_end()

    def connection_lost(self, exc: Exception | None) -> None:
        self.pool.open.discard(self)
        self._drop(exc or ConnectionResetError())

    def leave(self, receiver: Receiver, *, satisfied: bool) -> None:
        if self.receiver is not receiver:
            return
        if satisfied:  # the end of an event stream often trails its last event
            asyncio.get_running_loop().call_later(_LINGER, lambda: self.leave(receiver, satisfied=False))
        else:
            self._drop(ConnectionAbortedError())

    def pause(self) -> None:
        self.transport.pause_reading()

    def resume(self) -> None:
        self.transport.resume_reading()

    def pause_writing(self) -> None:
        self._drained = asyncio.Event()

    def resume_writing(self) -> None:
        drained, self._drained = self._drained, None
        if drained is not None:
            drained.set()

    def upload(self, parts: AsyncIterator[bytes]) -> None:
        self._uploading = self.pool.uploads.start(self._upload(parts))

    async def _upload(self, parts: AsyncIterator[bytes]) -> None:
        try:
            async for part in parts:
                if self.transport.is_closing():
                    return
                self.transport.write(part)
                if self._drained is not None:
                    await self._drained.wait()
        except OSError as error:
            self._drop(error)
        self._uploading = None

    def _drop(self, error: Exception) -> None:
        if self._uploading is not None:
            self._uploading.cancel()
        receiver, self.receiver = self.receiver, None
        self.pool.idle.pop(self, None)
        self.transport.abort()
        if receiver is not None:
            receiver.on_failure(error)


class Pool:
    def __init__(self, address: str | tuple[str, int], framing: type[Connection]) -> None:
        self._address = address
        self._framing = framing
        self._tidying = False
        self.idle: dict[Connection, None] = {}
        self.open: set[Connection] = set()
        self.uploads = Chores()

    async def request(self, verb: bytes, target: bytes, headers: bytes, body: bytes, receiver: Receiver) -> Flight:
        connection = self.idle.popitem()[0] if self.idle else await self._dial()
        if connection.transport.is_closing():
            raise NotSent("closed the connection at once")
        connection.receiver = receiver
        connection.transport.write(connection.frame(verb, target, headers, body))
        return connection

    async def stream(self, verb: bytes, target: bytes, headers: bytes, body: Upload, receiver: Receiver) -> Flight:
        connection = await self._dial()  # an idle one could be closed by the app before the first part is written
        if connection.transport.is_closing():
            raise NotSent("closed the connection at once")
        connection.receiver = receiver
        connection.upload(connection.frame_upload(verb, target, headers, body))
        return connection

    async def _dial(self) -> Connection:
        loop, address = asyncio.get_running_loop(), self._address
        while True:
            try:
                if isinstance(address, str):
                    return (await loop.create_unix_connection(lambda: self._framing(self), address))[1]
                return (await loop.create_connection(lambda: self._framing(self), *address))[1]
            except BlockingIOError:  # a Unix socket's backlog is full: the app is busy, not down
                await asyncio.sleep(0.005)
            except OSError as error:
                raise NotSent.after(error) from None

    def rest(self, connection: Connection) -> None:
        connection.idle_since = monotonic()
        self.idle[connection] = None
        if not self._tidying:
            self._tidying = True
            asyncio.get_running_loop().call_later(_TIDY_EVERY, self._tidy)

    def _tidy(self) -> None:
        oldest = monotonic() - IDLE_LIFE
        for connection in [connection for connection in self.idle if connection.idle_since < oldest]:
            del self.idle[connection]
            connection.transport.close()
        self._tidying = bool(self.idle)
        if self._tidying:
            asyncio.get_running_loop().call_later(_TIDY_EVERY, self._tidy)

    async def close(self) -> None:
        self.idle.clear()
        for connection in list(self.open):
            connection.transport.abort()
        await self.uploads.close()
