"""One app as a `Handler`: its start, its deadlines, and the watch for its changes."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from time import monotonic, time
from typing import Any, Protocol

from msgspec import Raw
from msgspec.structs import replace

from gateway.config.schema import Config
from gateway.links import pages
from gateway.links.hop import Door, Hop
from gateway.links.http_peer import HttpPeer
from gateway.links.parent import WATCH, ParentsProcess
from gateway.links.stdio_peer import StdioPeer
from gateway.links.watch import watch
from gateway.protocol import names
from gateway.protocol.calls import NOBODY, Call, Handler, Outcome
from gateway.protocol.faults import AppError, Code, Fault, Outage, Reason
from gateway.protocol.names import LISTEN, LISTS, Kind
from gateway.runtime.chores import Chores
from gateway.runtime.sweep import Deadline
from gateway.supervisor.keeper import Keeper, State


class Peer(Protocol):
    @property
    def keeper(self) -> Keeper[Any] | None:
        """Where the door starts the app."""

    @property
    def ready(self) -> Handler | None:
        """Where calls go, while none has to wait or choose."""

    async def reach(self, call: Call) -> Handler:
        """Waits out a cold start, which no deadline of the call covers."""

    def part(self) -> None:
        """Begins to end its sessions."""

    async def close(self) -> None: ...


class _Misconfigured:
    keeper = ready = None

    def __init__(self, problem: str) -> None:
        self._problem = problem

    async def reach(self, call: Call) -> Handler:
        raise Outage(Reason.MISCONFIGURED, self._problem)

    def part(self) -> None:
        pass

    async def close(self) -> None:
        pass


class Link:
    def __init__(self, name: str, config: Config, door: Door) -> None:
        self.name = name
        self.hop = hop = Hop(name, config, door)
        self.prefix = hop.app.prefix
        self._chores = Chores()
        self._watch_placed: asyncio.Event | None = None
        self.peer: Peer
        if name in config.problems:
            self.peer = _Misconfigured(config.problems[name])
        elif hop.app.openapi:
            from gateway.links.rest import RestPeer  # most fleets have none

            self.peer = RestPeer(hop)
        elif hop.app.command and door.parent is not None:
            self.peer = ParentsProcess(name, door.parent, interactive=hop.app.interactive)
        else:
            self.peer = StdioPeer(hop) if hop.app.command else HttpPeer(hop)
        self.keeper = self.peer.keeper
        self._credentials = None
        if hop.app.oauth is not None:
            from gateway.oauth.credentials import AppCredentials

            self._credentials = AppCredentials(name, config, door.secret("oauth"))
        self.in_flight = 0
        self.failure: tuple[float, str, str] | None = None  # the latest: its time, reason and message
        self._listening = 0
        self._closed = False
        self._used = monotonic()

    def instructions_for(self, call: Call) -> str:
        hop = self.hop
        return hop.own_instructions.get((call.caller, hop.forwarded(call)), hop.common_instructions or "")

    def start(self) -> None:
        if self.hop.door.parent is not None:
            return
        if self.keeper is not None and self.hop.app.idle_timeout is not None:
            self._chores.start(self._rest_when_idle(self.keeper, self.hop.app.idle_timeout))
        if not self.hop.app.lazy:
            if self.keeper is not None:
                self.keeper.launch()
            self._chores.start(self._greet())
        if isinstance(self.peer, HttpPeer):
            self._chores.start(self._greet_after_a_caller())

    async def wake(self, call: Call) -> None:
        await self._reach(call)
        self._used = monotonic()

    async def _reach(self, call: Call) -> Handler:
        if self._closed:  # nothing would end the session or the connection that this request opened
            raise Outage(Reason.EXITED, "was stopped")
        return await self.peer.reach(call)

    @property
    def is_busy(self) -> bool:
        return bool(self.in_flight or self.hop.parked)

    @property
    def is_idle(self) -> bool:
        return not (self.is_busy or self._listening) and self._used + (self.hop.app.idle_timeout or 0) <= monotonic()

    async def _rest_when_idle(self, keeper: Keeper[Any], timeout: float) -> None:
        in_use_elsewhere = self.hop.door.in_use_elsewhere
        while True:
            await asyncio.sleep(min(timeout / 4, 5))
            if keeper.state in (State.IDLE, State.STARTING):
                self._used = monotonic()
            elif self.is_idle and not (in_use_elsewhere and await in_use_elsewhere(self.name)) and self.is_idle:
                self.hop.rested = keeper.state is State.UP
                await keeper.stop()

    async def _greet(self) -> None:
        call = Call(names.DISCOVER, NOBODY)
        if greeting := (await self.request(call)).fields:  # there is none if the link has just learnt it
            self.hop.learn(greeting, call)

    async def _greet_after_a_caller(self) -> None:
        """An app that was lazy or down is first met as a caller, whose instructions the others may not have."""
        await self.hop.greeted.wait()
        if self.hop.own_instructions and self.hop.common_instructions is None:
            await self._greet()

    async def request(self, call: Call) -> Outcome:
        app, kind = self.hop.app, LISTS.get(call.method)
        seconds = app.list_timeout if kind or call.method == names.DISCOVER else app.call_timeout
        self.in_flight += 1
        try:
            if "requestState" in call.params and self.hop.door.parent is None and self.hop.parked.holds(call):
                ask: Handler = self.hop.parked.resume
            else:
                ask = (not self._closed and self.peer.ready) or await self._reach(call)
            with self._subscription(call) if call.method == LISTEN else Deadline(seconds):
                try:
                    outcome = await (ask(call) if self._credentials is None else self.authorized(ask, call))
                except Fault as fault:
                    if (again := await self._another_way(fault, ask, call)) is None:
                        raise
                    outcome = await self.authorized(ask := again, call)
                if kind and "nextCursor" in outcome.fields:
                    return await pages.drain(partial(self.authorized, ask), call, kind, outcome)
                return outcome
        except TimeoutError:
            raise self.late(seconds, call) from None
        except Fault as fault:
            if kind and not fault.judged and self._has_none(kind, fault):
                return Outcome({kind.field: Raw(b"[]")})
            if kind or isinstance(fault, Outage):
                self.reported(fault, call)
            raise
        finally:
            self.in_flight -= 1
            if app.idle_timeout is not None and call.caller is not NOBODY:
                self._used = monotonic()

    async def _another_way(self, fault: Fault, asked: Handler, call: Call) -> Handler | None:
        """The app may have changed since it was met: its era, or what it offers."""
        if isinstance(self.peer, HttpPeer):
            if (again := self.peer.after(fault, asked)) is not None:
                return again
            if (kind := LISTS.get(call.method)) and self._belies_greeting(kind, fault):
                with suppress(Fault):
                    await self.authorized(self.peer.greet_again, call)
        return None

    def late(self, seconds: float, call: Call) -> Fault:
        return self.reported(
            Outage(Reason.TIMEOUT, f"did not answer within {seconds:g} s", delivered=call.delivered), call
        )

    def reported(self, fault: Fault, call: Call) -> Fault:
        fault.message, fault.judged = self.hop.redact(fault.message)[:500], True
        if call.caller is not NOBODY and call.method != LISTEN:
            self.failure = time(), (fault.reason if isinstance(fault, Outage) else Reason.ERROR).value, fault.message
        return fault

    @contextmanager
    def _subscription(self, call: Call) -> Iterator[None]:
        """It has no deadline, and is not counted among the calls in flight."""
        self.in_flight -= 1
        self._listening += call.caller is not NOBODY
        try:
            yield
        finally:
            self.in_flight += 1
            self._listening -= call.caller is not NOBODY

    async def authorized(self, ask: Handler, call: Call, retried: bool = False) -> Outcome:
        """Asks with the app's OAuth token, if it has one. After a 401 nothing ran, so a fresh token may be tried."""
        if self._credentials is None:
            return await ask(call)
        asked = replace(call, authorization=await self._credentials.authorization(call))
        try:
            return await ask(asked)
        except Fault as fault:
            fault.message = self.hop.redact(fault.message, asked)
            if fault.app_status != 401 or not self._credentials.rejected(asked) or retried or _delivered(fault):
                raise
        finally:
            call.delivered |= asked.delivered
        return await self.authorized(ask, call, retried=True)

    def _belies_greeting(self, kind: Kind, fault: Fault) -> bool:
        """Whether the app lacks a list that it declared, or fails at one that it did not."""
        if fault.judged or not (isinstance(fault, AppError) and self.hop.capabilities):
            return False
        return (fault.kind is Code.NO_METHOD) != self._has_none(kind, fault)

    def _has_none(self, kind: Kind, fault: Fault) -> bool:
        app = self.hop.app
        if fault.app_status == 404 and (
            app.wire == "zap" or (app.http_prefix and not (app.openapi or self.hop.capabilities))
        ):
            return True  # a zip app with no tools has no /mcp route, and nor has a plain web service
        if not isinstance(fault, AppError):
            return False
        declared = kind.capability in self.hop.capabilities
        if fault.kind is Code.NO_METHOD:
            return not declared or kind in (names.RESOURCES, names.TEMPLATES)  # many have only one of these two
        return not declared and bool(self.hop.capabilities)

    def watch(self) -> asyncio.Event:
        if self._watch_placed is None:
            self._watch_placed = asyncio.Event()
            self._chores.start(self._watch(self._watch_placed))
        return self._watch_placed

    async def _watch(self, placed: asyncio.Event) -> None:
        if self.hop.door.parent is None:
            await watch(self.hop, self.request, lambda: self.keeper is None or self.keeper.state is State.UP, placed)
        else:
            with suppress(Fault):
                await self.hop.door.parent(self.name, Call(WATCH, NOBODY))
            placed.set()

    async def close(self) -> None:
        self._closed = True
        if self.keeper is not None:
            self.keeper.closed = True
        await self._chores.close()
        self.peer.part()
        await asyncio.sleep(0)
        await self.hop.chores.settle(timeout=0.2)  # last words: cancellations, and the end of sessions
        if self.keeper is not None:
            await self.keeper.stop()
        await self.hop.chores.close()
        await self.peer.close()
        if self._credentials is not None:
            await self._credentials.close()


def _delivered(fault: Fault) -> bool:
    return not isinstance(fault, Outage) or fault.delivered
