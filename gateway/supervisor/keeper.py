"""Keeps one app running: one start however many want it, and restarts with backoff."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from enum import StrEnum
from time import monotonic
from typing import Generic, TypeVar

from gateway.runtime.chores import Backoff, Chores
from gateway.runtime.log import log
from gateway.supervisor.children import Child, Nursery, StartFailed

T = TypeVar("T")

Start = Callable[[AsyncExitStack], Awaitable[tuple[Child, T]]]
"""Launches the process within the stack, and returns once it is ready, with the means to talk to it."""

_SOUND_AFTER = 10.0


class State(StrEnum):
    IDLE = "idle"
    STARTING = "starting"
    UP = "up"
    DOWN = "down"


class Keeper(Generic[T]):
    closed = False  # for good: nothing wakes it again
    was_missed = False  # whether someone has given up waiting for this launch

    def __init__(
        self,
        nursery: Nursery,
        start: Start[T],
        changed: Callable[[State, str], None],
        *,
        start_wait: float,
        start_timeout: float,
        restart: bool = True,
    ) -> None:
        self._nursery = nursery
        self._start = start
        self._changed = changed
        self._start_wait = start_wait
        self._start_timeout = start_timeout
        self._restart = restart
        self._chores = Chores()
        self._ending = Chores()
        self._settled = asyncio.Event()
        self.state = State.IDLE
        self.detail = ""
        self.restarts = 0
        self.contact: T | None = None

    def launch(self) -> None:
        if self.state is State.IDLE and not self.closed:
            self.was_missed = False
            self._settled = settled = asyncio.Event()
            asyncio.get_running_loop().call_later(self._start_wait, settled.set)
            self._become(State.STARTING, "is still starting")
            self._chores.start(self._keep())

    @property
    def settled(self) -> bool:
        """Whether nobody is kept waiting for a first start."""
        return self.state is State.IDLE or self._settled.is_set()

    async def wake(self) -> T | None:
        """Launches the app if need be, and waits for its first start until `start_wait` after the launch."""
        self.launch()
        if not self.closed:
            await self._settled.wait()
        self.was_missed |= self.contact is None
        return self.contact

    async def _keep(self) -> None:
        backoff = Backoff(0.2, 30)
        await self._ending.settle()  # the last process may still hold a socket or a lock
        while True:
            async with AsyncExitStack() as stack:
                try:
                    async with self._nursery.turn(), asyncio.timeout(self._start_timeout):
                        child, self.contact = await self._start(stack)
                    self._become(State.UP, "")
                    since = monotonic()
                    detail = await child.exit()
                    if monotonic() - since > _SOUND_AFTER:
                        backoff.reset()
                except StartFailed as error:
                    detail = str(error)
                except TimeoutError:
                    detail = f"did not start within {self._start_timeout:g} s"
                except Exception:
                    log.exception("a start failed unexpectedly")
                    detail = "could not be started; the door's log has the cause"
                finally:
                    self.contact = None
                self._become(State.DOWN, detail)
            if not self._restart:
                return
            await backoff.pause()
            self.restarts += 1

    def _become(self, state: State, detail: str) -> None:
        news = (state, detail) != (self.state, self.detail)
        self.state, self.detail = state, detail
        if news:
            self._changed(state, detail)
        if state is not State.STARTING:
            self._settled.set()

    async def stop(self) -> None:
        """Stops the app until it is next woken."""
        chores, self._chores = self._chores, Chores()
        self.contact = None
        self._become(State.IDLE, "")
        self._ending.start(chores.close())
        await self._ending.settle()
