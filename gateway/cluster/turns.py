"""Workers take turns at the socket that they share.

Left to the kernel, whichever is awake takes a whole burst of connections, and then has them for as long as they are
kept alive. So each worker posts how many it holds, and one that is ahead leaves the next connection to the others.
"""

import asyncio
import mmap
import os
import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress
from time import monotonic

from gateway.runtime.chores import Chores

_POST_EVERY = 0.1
_BELIEVED_FOR = 0.25  # nobody waits longer for a worker that is dead or stands still
_STEP_BACK = 0.001
_OUT_OF_DESCRIPTORS = 0.1


class Turns:
    def __init__(self, descriptor: int, processes: int, own: int) -> None:
        os.ftruncate(descriptor, 16 * processes)
        board = memoryview(mmap.mmap(descriptor, 0)).cast("d")
        self._counts, self._times = board[:processes], board[processes:]
        self._own = own
        self._adopting = Chores()

    async def accept(
        self, listener: socket.socket, adopt: Callable[[socket.socket], Awaitable[None]], held: Callable[[], int]
    ) -> None:
        """Until it is cancelled. `held` counts the connections that have been adopted and are still open."""
        loop, pause = asyncio.get_running_loop(), None

        def post() -> None:
            self._counts[self._own], self._times[self._own] = held() + len(self._adopting), monotonic()

        async def greet(connection: socket.socket) -> None:
            with suppress(OSError):  # a TLS handshake that fails
                await adopt(connection)

        def step_back(seconds: float) -> None:
            nonlocal pause
            loop.remove_reader(listener)
            pause = loop.call_later(seconds, loop.add_reader, listener, take)

        def take() -> None:
            try:
                post()
                while not self._is_ahead():
                    self._adopting.start(greet(listener.accept()[0]))
                    post()
                step_back(_STEP_BACK)
            except (BlockingIOError, ConnectionAbortedError):
                pass
            except OSError:
                step_back(_OUT_OF_DESCRIPTORS)

        listener.setblocking(False)
        loop.add_reader(listener, take)
        try:
            while True:
                post()
                await asyncio.sleep(_POST_EVERY)
        finally:
            if pause is not None:
                pause.cancel()
            loop.remove_reader(listener)
            await self._adopting.close()

    def _is_ahead(self) -> bool:
        since, own = monotonic() - _BELIEVED_FOR, self._counts[self._own]
        fewest = min([count for count, at in zip(self._counts, self._times, strict=True) if at > since], default=own)
        return own > 1 + fewest * 1.125
