"""Kept-open connections to one address, each with one exchange at a time."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator
from time import monotonic

from gateway.runtime.chores import Chores
from gateway.wire.dialling import Dial, Line
from gateway.wire.transport import BadFraming, NotSent, Receiver, Upload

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
        self._reusable = self._spoilt = False
        self._uploading: asyncio.Task[None] | None = None
        self._drained: asyncio.Event | None = None  # while the peer reads more slowly than we write

    @abstractmethod
    def frame_upload(self, verb: bytes, target: bytes, headers: bytes, body: Upload) -> AsyncIterator[bytes]: ...

    @abstractmethod
    def frame(self, verb: bytes, target: bytes, headers: bytes, body: bytes) -> bytes: ...

    @abstractmethod
    def parse(self, data: bytes) -> None:
        """Raises `BadFraming`."""

    @property
    def ends_with_connection(self) -> bool:
        """Whether that is how the response under way says that it is whole."""
        return False

    def begin(self, line: Line) -> None:
        self.transport, self.write = line
        if self._spoilt or self.transport.is_closing():
            self.transport.abort()
            raise NotSent("closed the connection at once, or spoke before it was asked")
        self.pool.open.add(self)

    def data_received(self, data: bytes) -> None:
        try:
            if self.receiver is None:
                raise BadFraming("sent bytes that nobody asked for")
            self.parse(data)
        except BadFraming as error:
            self.drop(error)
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

    def eof_received(self) -> None:
        if self.ends_with_connection:
            self.finish(reusable=False)
        self.drop(ConnectionResetError())

    def connection_lost(self, exc: Exception | None) -> None:
        self.pool.open.discard(self)
        if exc is None:  # many servers close TLS without saying so first
            self.eof_received()
        else:
            self.drop(exc)

    def leave(self, receiver: Receiver, *, satisfied: bool) -> None:
        """The receiver wants no more. Unless it is satisfied, the connection closes at once."""
        if self.receiver is not receiver:
            return
        if satisfied:  # the end of an event stream often trails its last event
            asyncio.get_running_loop().call_later(_LINGER, lambda: self.leave(receiver, satisfied=False))
        else:
            self.drop(ConnectionAbortedError())

    def pause(self) -> None:
        """Stops reading the response. Whoever pauses must resume, at the latest in `on_end`."""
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
                self.write(part)
                if self._drained is not None:
                    await self._drained.wait()
        except OSError as error:
            self.drop(error)
        self._uploading = None

    def drop(self, error: Exception) -> None:
        if self._uploading is not None:
            self._uploading.cancel()
        receiver, self.receiver = self.receiver, None
        self.pool.idle.pop(self, None)
        self._spoilt = True
        if self in self.pool.open:  # it may still be being dialled
            self.transport.abort()
        if receiver is not None:
            receiver.on_failure(error)


class Pool:
    def __init__(self, dial: Dial, framing: type[Connection]) -> None:
        self._dial = dial
        self._framing = framing
        self._tidying = False
        self.idle: dict[Connection, None] = {}
        self.open: set[Connection] = set()
        self.uploads = Chores()

    async def request(self, verb: bytes, target: bytes, headers: bytes, body: bytes, receiver: Receiver) -> Connection:
        """Sends a request and returns. `headers` is a block of lines. Raises `NotSent`."""
        connection = self.idle.popitem()[0] if self.idle else None
        if connection is None or connection.transport.is_closing():
            connection = await self._connect()
        connection.receiver = receiver
        connection.write(connection.frame(verb, target, headers, body))
        return connection

    async def stream(self, verb: bytes, target: bytes, headers: bytes, body: Upload, receiver: Receiver) -> Connection:
        """The same, and the body follows as fast as the peer reads it. ZAP must know its size."""
        connection = await self._connect()  # an idle one could be closed by the app before the first part is written
        connection.receiver = receiver
        connection.upload(connection.frame_upload(verb, target, headers, body))
        return connection

    async def _connect(self) -> Connection:
        connection = self._framing(self)
        try:
            connection.begin(await self._dial(connection))
        except OSError as error:
            raise NotSent.after(error) from None
        return connection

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
            connection.drop(ConnectionAbortedError())
        await self.uploads.close()
