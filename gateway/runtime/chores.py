"""Background tasks with an owner."""

import asyncio
from collections.abc import Coroutine
from typing import Any, TypeVar

from gateway.protocol.faults import Fault
from gateway.runtime.log import log

T = TypeVar("T")


class Chores:
    """Tasks that end when their owner closes. A `Fault` ends one quietly: it is for whoever awaits the task."""

    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[Any]] = set()
        self._retired = False

    def __len__(self) -> int:
        return len(self._tasks)

    def start(self, work: Coroutine[Any, Any, T]) -> "asyncio.Task[T]":
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._finished)
        if self._retired:
            task.cancel()
        return task

    def _finished(self, task: "asyncio.Task[Any]") -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()) and not isinstance(error, Fault):
            log.error("background task failed", exc_info=error)

    def cancel(self) -> None:
        for task in self._tasks:
            task.cancel()

    def retire(self) -> None:
        """Cancels later tasks too: work that is under way for an owner that is gone may still start one."""
        self._retired = True
        self.cancel()

    async def settle(self, timeout: float | None = None) -> None:
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=timeout)

    async def close(self) -> None:
        while self._tasks:  # a task that is cancelled may leave a last chore behind
            self.cancel()
            await self.settle()


async def first_of(*futures: "asyncio.Future[Any]") -> None:
    await asyncio.wait(futures, return_when=asyncio.FIRST_COMPLETED)


class Backoff:
    """Pauses that double while something keeps failing."""

    def __init__(self, first: float, longest: float) -> None:
        self._first = self._next = first
        self._longest = longest

    def reset(self) -> None:
        self._next = self._first

    async def pause(self) -> None:
        delay, self._next = self._next, min(self._next * 2, self._longest)
        await asyncio.sleep(delay)
