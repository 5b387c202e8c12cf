"""Workers take turns at the socket that they share.

Left to the kernel, whichever is awake takes a whole burst of connections, and then has them for as long as they are
kept alive. So each worker posts how many it holds, and one that is ahead leaves the next connection to the others.
"""

import asyncio
import mmap
import os
import socket
from collections import deque
from collections.abc import Awaitable, Callable
from functools import partial
from time import monotonic

from gateway.runtime.chores import Chores

Adopt = Callable[[socket.socket, Callable[[], None]], Awaitable[None]]

_BEAT = 0.1
# A worker that is dead or stands still is passed over after this many of our own beats. Not by the clock: after a
# pause of the whole machine, the first to wake would take the others for dead.
_BELIEVED_FOR = 5
_STEP_BACK = 0.001
_OUT_OF_DESCRIPTORS = 0.1


class Turns:
    def __init__(self, descriptor: int, processes: int, own: int) -> None:
        os.ftruncate(descriptor, 16 * processes)
        board = memoryview(mmap.mmap(descriptor, 0)).cast("d")
        self._counts, self._times = board[:processes], board[processes:]
        self._own = own
        self._held: set[socket.socket] = set()
        self._beats = deque([monotonic() - _BEAT * _BELIEVED_FOR], maxlen=_BELIEVED_FOR)
        self._adopting = Chores()

    async def accept(self, listener: socket.socket, adopt: Adopt) -> None:
        """Until it is cancelled. `adopt` gets each connection, and what to call when it closes."""
        loop, pause = asyncio.get_running_loop(), None

        async def greet(connection: socket.socket) -> None:
            try:
                await adopt(connection, partial(self._release, connection))
            except OSError:
                self._release(connection)

        def step_back(seconds: float) -> None:
            nonlocal pause
            loop.remove_reader(listener)
            pause = loop.call_later(seconds, loop.add_reader, listener, take)

        def take() -> None:
            try:
                while not self._is_ahead():
                    connection = listener.accept()[0]
                    self._held.add(connection)
                    self._post()
                    self._adopting.start(greet(connection))
                step_back(_STEP_BACK)
            except (BlockingIOError, ConnectionAbortedError):
                pass
            except OSError:
                step_back(_OUT_OF_DESCRIPTORS)

        listener.setblocking(False)
        loop.add_reader(listener, take)
        try:
            while True:
                self._beats.append(monotonic())
                self._post()
                await asyncio.sleep(_BEAT)
        finally:
            if pause is not None:
                pause.cancel()
            loop.remove_reader(listener)
            await self._adopting.close()

    def _post(self) -> None:
        self._counts[self._own], self._times[self._own] = len(self._held), monotonic()

    def _release(self, connection: socket.socket) -> None:
        self._held.discard(connection)
        self._post()

    def _is_ahead(self) -> bool:
        since, own = self._beats[0], len(self._held)
        fewest = min([count for count, at in zip(self._counts, self._times, strict=True) if at > since], default=own)
        return own > 1 + fewest * 1.125
