"""A response that is read at the reader's own pace."""

import asyncio

from gateway.wire.pool import Connection, Pool
from gateway.wire.transport import BadFraming, Upload

_AHEAD = 256 << 10  # bytes that may wait for the reader before the peer has to wait too


class Download:
    """`send`, `head`, then `read` or `whole`, and always `close`. They raise what the transport reports."""

    status = 0
    headers: dict[bytes, bytes]
    ended = False  # whether the whole body has arrived, read or not
    _connection: Connection | None = None
    _failure: Exception | None = None
    _waiter: asyncio.Future[None] | None = None
    _waiting = 0

    def __init__(self) -> None:
        self._chunks: list[bytes] = []

    async def send(self, to: Pool, verb: bytes, target: bytes, headers: bytes, body: bytes | Upload) -> None:
        if isinstance(body, bytes):
            self._connection = await to.request(verb, target, headers, body, self)
        else:
            self._connection = await to.stream(verb, target, headers, body, self)

    async def head(self) -> None:
        while not self.status:
            await self._news()

    async def read(self) -> bytes:
        """All that has arrived since the last read. Empty only at the end."""
        while not (self._chunks or self.ended):
            await self._news()
        chunks, self._chunks = self._chunks, []
        self._resume()
        return b"".join(chunks)

    async def whole(self, limit: int) -> bytes:
        body = await self.read()
        if not self.ended:
            announced, gathered = self.headers.get(b"content-length", b""), bytearray(body)
            size = int(announced[:20]) if announced.isdigit() else 0
            while not self.ended and max(size, len(gathered)) <= limit:
                gathered += await self.read()
            body = bytes(gathered)
        if not self.ended or len(body) > limit:
            raise BadFraming(f"sent a body over the limit of {limit >> 20} MiB")
        return body

    def close(self) -> None:
        if self._connection is not None:
            self._connection.leave(self, satisfied=False)
        self.on_failure(ConnectionAbortedError())

    def on_head(self, status: int, headers: dict[bytes, bytes]) -> None:
        if not 200 <= status <= 599:
            raise BadFraming(f"sent the status {status}")
        self.status, self.headers = status, headers.copy()  # the original gains the trailers
        self._wake()

    def on_data(self, chunk: bytes) -> None:
        if chunk:
            self._chunks.append(chunk)
            self._waiting += len(chunk)
            if self._waiting > _AHEAD and self._connection is not None:
                self._connection.pause()
            self._wake()

    def on_end(self) -> None:
        self._resume()
        self.ended, self._connection = True, None
        self._wake()

    def on_failure(self, error: Exception) -> None:
        self._failure, self._connection = self._failure or error, None
        self._wake()

    def _resume(self) -> None:
        if self._waiting > _AHEAD and self._connection is not None:
            self._connection.resume()
        self._waiting = 0

    async def _news(self) -> None:
        if self._failure is not None:
            raise self._failure
        self._waiter = asyncio.get_running_loop().create_future()
        await self._waiter

    def _wake(self) -> None:
        if self._waiter is not None and not self._waiter.done():
            self._waiter.set_result(None)
