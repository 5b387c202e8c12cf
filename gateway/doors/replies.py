"""Writing on an ASGI connection: JSON, unless something has to be streamed first."""

import asyncio
from collections import deque
from time import monotonic

from gateway.doors.requests import Visitor
from gateway.doors.responses import Receive, Send, when_client_leaves
from gateway.protocol.faults import Fault
from gateway.protocol.jsonrpc import one_line
from gateway.runtime import sweep
from gateway.wire import sse

MAX_BACKLOG = 4 << 20  # bytes that may wait for a slow reader, beside the largest message
_KEEP_ALIVE_EVERY = 15  # rings
_RING_EVERY = 1.0
_EVENTS = [(b"content-type", b"text/event-stream"), (b"cache-control", b"no-cache"), (b"x-accel-buffering", b"no")]


class HttpReply:
    """Once the request is slow, its alarm watches for a disconnect, and for a revoked key."""

    def __init__(self, visitor: Visitor, receive: Receive, send: Send) -> None:
        self._visitor = visitor
        self._receive = receive
        self._send = send
        self._queue: deque[bytes] | None = None
        self._writer: asyncio.Task[None] | None = None
        self._backlog = self._largest = self._rings = 0
        self.cancelled = self.streaming = self.survives_disconnect = False
        self.open_ended = False  # such a stream ends when its credential expires; a call may finish
        self.lapse: Fault | None = None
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
        if self._rings == 1:
            when_client_leaves(self._receive, self._left)
        if visitor.lapsed is not None and (lapse := visitor.lapsed(visitor.credential, expiry=self.open_ended)):
            self.lapse = lapse
            self.cancel()
        elif self.streaming and not self._queue and not self._rings % _KEEP_ALIVE_EVERY:
            self.push(b"")

    def _left(self) -> None:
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
        if self._rings:
            when_client_leaves(self._receive, None)
        if self._writer is not None:
            self._writer.cancel()
