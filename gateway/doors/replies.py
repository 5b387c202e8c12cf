"""Writing on an ASGI connection: JSON, unless something has to be streamed first."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, MutableMapping, Sequence
from time import monotonic
from typing import Any

from gateway.doors.requests import Visitor
from gateway.protocol.faults import Fault
from gateway.protocol.jsonrpc import one_line
from gateway.runtime import sweep
from gateway.wire import sse

Scope = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[MutableMapping[str, Any]]]
Send = Callable[[MutableMapping[str, Any]], Awaitable[None]]
Asgi = Callable[[Scope, Receive, Send], Awaitable[None]]
Headers = Sequence[tuple[bytes, bytes]]

MAX_BACKLOG = 4 << 20  # bytes that may wait for a slow reader, beside the largest message
_KEEP_ALIVE_EVERY = 15  # rings
_RING_EVERY = 1.0
_JSON = (b"content-type", b"application/json")
_EVENTS = [(b"content-type", b"text/event-stream"), (b"cache-control", b"no-cache"), (b"x-accel-buffering", b"no")]


async def send_json(send: Send, status: int, body: bytes, headers: Headers = ()) -> None:
    head = [_JSON, (b"content-length", b"%d" % len(body)), *headers]
    await send({"type": "http.response.start", "status": status, "headers": head if body else head[1:]})
    await send({"type": "http.response.body", "body": body})


class HttpReply:
    """Once the request is slow, its alarm watches for a disconnect, which costs a task, and for a revoked key."""

    cancelled = streaming = survives_disconnect = False
    open_ended = False  # such a stream ends when its credential expires; a call may finish
    _lapse: Fault | None = None
    _rings = 0
    _queue: deque[bytes] | None = None
    _watcher: asyncio.Task[None] | None = None
    _writer: asyncio.Task[None] | None = None
    _backlog = _largest = 0

    def __init__(self, visitor: Visitor, receive: Receive, send: Send) -> None:
        self._visitor = visitor
        self._receive = receive
        self._send = send
        self.due = monotonic() + sweep.INTERVAL
        self._task = sweep.arm(self)

    @property
    def streams(self) -> bool:
        return b"text/event-stream" in self._visitor.headers.get(b"accept", b"")

    @property
    def _is_behind(self) -> bool:
        return self._backlog - self._largest > MAX_BACKLOG

    def ring(self) -> None:
        self.due = monotonic() + _RING_EVERY
        self._rings += 1
        visitor = self._visitor
        if self._watcher is None:
            self._watcher = asyncio.create_task(self._watch())
        if visitor.lapsed is not None and (lapse := visitor.lapsed(visitor.credential, expiry=self.open_ended)):
            self._lapse = lapse
            self.cancel()
        elif self.streaming and not self._queue and not self._rings % _KEEP_ALIVE_EVERY:
            self.push(b"")

    async def _watch(self) -> None:
        while (await self._receive())["type"] != "http.disconnect":
            pass
        if not self.survives_disconnect:
            self.cancel()

    def cancel(self) -> None:
        if self._task is not None and not self.cancelled:
            self.cancelled = True
            self._task.cancel()

    def push(self, message: bytes) -> None:
        """An empty message only opens the stream, or keeps it alive."""
        if self.cancelled or self._task is None:
            return
        if self._is_behind:
            self.cancel()
            return
        if self._queue is None:
            self._queue = deque()
        self._queue.append(sse.event(one_line(message)) if message else sse.KEEP_ALIVE)
        self._largest = max(self._largest, len(self._queue[-1]))
        self._backlog += len(self._queue[-1])
        if self._writer is None:
            self._writer = asyncio.create_task(self._write(self._queue, opening=not self.streaming))
        self.streaming = True

    async def _write(self, queue: deque[bytes], *, opening: bool) -> None:
        if opening:
            await self._send({"type": "http.response.start", "status": 200, "headers": _EVENTS})
        while queue:
            events = b"".join(queue)
            queue.clear()
            self._backlog = self._largest = 0
            await self._send({"type": "http.response.body", "body": events, "more_body": True})
        self._writer = self._queue = None

    async def end_stream(self, last: bytes) -> None:
        self._backlog = 0
        self.push(last)
        if self._writer is not None:
            await self._writer
        await self._send({"type": "http.response.body", "body": b""})

    async def end_cancelled(self) -> None:
        """Ends the response with no result. A reader that fell behind is just cut off."""
        if self._lapse is not None and not self.streaming:
            raise self._lapse
        if not self._is_behind:
            if self._writer is not None:
                await asyncio.wait([self._writer], timeout=1)
            if not self.streaming:
                await self._send({"type": "http.response.start", "status": 200, "headers": _EVENTS})
            if self._writer is None:
                await self._send({"type": "http.response.body", "body": b""})

    def close(self) -> None:
        self._task = None
        sweep.clear(self)
        if self._watcher is not None:
            self._watcher.cancel()
        if self._writer is not None:
            self._writer.cancel()
