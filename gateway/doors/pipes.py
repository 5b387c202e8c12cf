"""stdin and stdout, read and written on threads: they may be files or a terminal, which no event loop takes."""

import asyncio
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue

from gateway.doors.replies import MAX_BACKLOG
from gateway.protocol import jsonrpc


class Pipes:
    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._outgoing: SimpleQueue[bytes] = SimpleQueue()
        self._queued = self._written = self._largest = 0
        self._writer = threading.Thread(target=self._write_all, daemon=True)
        self._writer.start()

    @property
    def backlog(self) -> int:
        return self._queued - self._written

    @property
    def is_behind(self) -> bool:
        return self.backlog - self._largest > MAX_BACKLOG

    def read(self, feed: Callable[[bytes], None], ended: Callable[[], None]) -> None:
        async def take(data: bytes) -> None:
            feed(data)
            while self.backlog > jsonrpc.MAX_MESSAGE:  # take no more work from a client that does not read
                await asyncio.sleep(0.05)

        def read_all() -> None:
            with suppress(RuntimeError, asyncio.CancelledError):  # the loop has closed
                with suppress(OSError):
                    while data := os.read(0, 1 << 18):
                        asyncio.run_coroutine_threadsafe(take(data), self._loop).result()
                self._loop.call_soon_threadsafe(ended)

        threading.Thread(target=read_all, daemon=True).start()

    def write(self, message: bytes) -> None:
        line = jsonrpc.one_line(message) + b"\n"
        self._largest = max(self._largest if self.backlog else 0, len(line))
        self._queued += len(line)
        self._outgoing.put(line)

    def _write_all(self) -> None:
        while line := self._outgoing.get():
            rest = memoryview(line)
            with suppress(OSError):
                while rest:
                    rest = rest[os.write(1, rest) :]
            self._written += len(line)

    async def flush(self) -> None:
        self._outgoing.put(b"")
        await asyncio.to_thread(self._writer.join, 5)
