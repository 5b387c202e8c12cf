"""A running door's way into the audit log: events are committed in groups."""

import asyncio
from collections import Counter
from contextlib import suppress
from time import time

from gateway.config.schema import Audit
from gateway.protocol.events import DOOR, Category, Event, event
from gateway.protocol.faults import Code, Fault
from gateway.runtime.chores import Backoff, Chores
from gateway.runtime.log import log
from gateway.store.audit import BrokenChain
from gateway.store.database import PATIENCE, StoreError
from gateway.store.state import State

MAX_UNWRITTEN = 100_000
MAX_TALLIES = 100  # different refusals that are told apart within a minute
_QUIET_TURNS, _MOST_TURNS = 3, 20


class NoJournal:
    broken = False

    def note(self, event: Event) -> None:
        pass

    def tally(self, actor: str, action: str, target: str, outcome: str) -> None:
        pass

    async def close(self) -> None:
        pass


class Journal:
    def __init__(self, state: State, settings: Audit, *, leads: bool) -> None:
        """Of a door's workers and their parent, one `leads`: it records the start and stop, and prunes."""
        self._leads = leads
        self._state = state
        self._loop = asyncio.get_running_loop()
        self._events: list[Event] = []
        self._waiters: list[asyncio.Future[None]] = []
        self._tallies: Counter[tuple[str, str, str, str]] = Counter()
        self._wake: asyncio.Future[None] | None = None
        self._chores = Chores()
        self._chores.start(self._commit_groups())
        self._chores.start(self._each_minute(settings.retention_days if leads else None))
        self.broken = False
        if leads:
            self.note(event(DOOR, Category.SYSTEM_EVENT, "door_start", ""))

    def note(self, event: Event) -> None:
        if len(self._events) < MAX_UNWRITTEN:
            self._events.append(event)
        if self._wake is not None:
            if not self._wake.done():
                self._wake.set_result(None)
            self._wake = None

    def write(self, event: Event) -> "asyncio.Future[None]":
        """Done when the event is committed. Fails with a `Fault` if it cannot be now; it is then written later."""
        self.note(event)
        self._waiters.append(waiter := self._loop.create_future())
        return waiter

    def tally(self, actor: str, action: str, target: str, outcome: str) -> None:
        key = (actor, action, target, outcome)
        if key not in self._tallies and len(self._tallies) >= MAX_TALLIES:
            key = (actor, action, "(others)", outcome)
        if key in self._tallies:
            self._tallies[key] += 1
        else:  # the first of a minute shows at once
            self._tallies[key] = 0
            self.note(event(key[0], Category.TRUST_ENFORCEMENT, *key[1:]))

    def _note_tallies(self) -> None:
        for (actor, action, target, outcome), count in self._tallies.items():
            if count:
                self.note(event(actor, Category.TRUST_ENFORCEMENT, action, target, outcome, count=count))
        self._tallies.clear()

    async def _commit_groups(self) -> None:
        backoff = Backoff(0.1, 1)
        while True:
            if not self._events:
                self._wake = self._loop.create_future()
                await self._wake
            await self._gather()
            if await self._commit():
                backoff.reset()
            else:
                await backoff.pause()

    async def _gather(self) -> None:
        """Lets the calls that are about to end join the group. An idle loop goes through these turns at once."""
        quiet = 0
        for _ in range(_MOST_TURNS):
            size = len(self._events)
            await asyncio.sleep(0)
            quiet = quiet + 1 if size == len(self._events) else 0
            if quiet == _QUIET_TURNS:
                return

    async def _commit(self) -> bool:
        events, waiters, self._events, self._waiters = self._events, self._waiters, [], []
        try:
            await self._state.database.run(lambda: self._state.audit.append(events))
        except StoreError as error:
            if not self.broken:
                log.error("the audit log cannot be written; calls are refused until it can", error=str(error))
            self.broken, self._events = True, events + self._events
            waiters, self._waiters = waiters + self._waiters, []
            for waiter in waiters:
                if not waiter.done():
                    withheld = "the audit log cannot be written, so the result is withheld. The call may have run."
                    waiter.set_exception(Fault(Code.OUT_OF_SERVICE, withheld))
            return False
        if self.broken:
            self.broken = False
            log.info("the audit log can be written again")
        for waiter in waiters:
            if not waiter.done():
                waiter.set_result(None)
        return True

    async def _each_minute(self, retention_days: float | None) -> None:
        while True:
            if retention_days is not None:
                await self._prune(int((time() - retention_days * 86400) * 1e6))
            await asyncio.sleep(60 - time() % 60)
            self._note_tallies()

    async def _prune(self, before: int) -> None:
        dropped = 0
        try:
            while batch := await self._state.database.run(lambda: self._state.audit.prune(before)):
                dropped += batch
                await asyncio.sleep(0.005)
        except (BrokenChain, StoreError) as error:
            log.error("old audit events are kept", error=str(error))
        if dropped:
            self.note(event(DOOR, Category.SYSTEM_EVENT, "audit_prune", "", count=dropped))

    async def close(self) -> None:
        self._note_tallies()
        if self._leads:
            self.note(event(DOOR, Category.SYSTEM_EVENT, "door_stop", ""))
        with suppress(TimeoutError):
            async with asyncio.timeout(PATIENCE):
                while self._events or self._wake is None:
                    await asyncio.sleep(0.005)
        if self._events:
            log.error("audit events were lost: the log could not be written", events=len(self._events))
        await self._chores.close()
