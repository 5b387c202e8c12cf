"""The parts of a running hoziron, and the chores that go on beside its tools."""

import logging
import threading
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anyio

from subsystems.hoziron import registry
from subsystems.hoziron.agents import Agents
from subsystems.hoziron.answers import Answers
from subsystems.hoziron.definitions import Definitions
from subsystems.hoziron.door import Door
from subsystems.hoziron.failure import Failure
from subsystems.hoziron.node import Node
from subsystems.hoziron.notices import Notices
from subsystems.hoziron.store import Store
from subsystems.hoziron.workflows import Workflows

_DAY, _HOUR = 86_400, 3600

log = logging.getLogger(__name__)


class Parts:
    def __init__(self, definitions: Definitions, store: Store, node: Node, door: Door, stopping: threading.Event):
        self.definitions, self.door = definitions, door
        self.agents = Agents(definitions)
        self.answers = Answers(store, node, self.agents)
        self.notices = Notices(store)
        self.workflows = Workflows(definitions, store, node, door, self.agents, stopping)
        self._store, self._node = store, node.name

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with anyio.create_task_group() as chores:
            for chore in (self.workflows.keep_running, self._record_changes, self._forget_the_old):
                chores.start_soon(chore)
            yield
            await self.workflows.drain()
            chores.cancel_scope.cancel()

    async def _record_changes(self) -> None:
        pause = 0.1
        while True:
            try:
                return await registry.record_changes(self.definitions, self._store, self._node, self.door)
            except Failure as failure:
                if pause > 1:  # the door may still be starting
                    log.warning("Changes to hoziron.toml are not in the audit log yet: %s", failure)
            await anyio.sleep(pause := min(pause * 2, 60))

    async def _forget_the_old(self) -> None:
        while True:
            moment = time.time() - self.definitions.limits.retention_days * _DAY
            for table in (self.answers, self.notices, self.workflows):
                try:
                    await anyio.to_thread.run_sync(table.forget_before, moment)
                except Exception as error:
                    log.warning("Old records were not removed: %s", error)
            await anyio.sleep(_HOUR)
