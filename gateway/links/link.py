"""One app as a `Handler`: its start, its deadlines, and the watch for its changes."""

import asyncio
from contextlib import suppress
from functools import partial
from time import monotonic
from typing import Any, Protocol

from msgspec import Raw
from msgspec.structs import replace

from gateway.config.schema import Config
from gateway.links import pages
from gateway.links.hop import Door, Hop
from gateway.links.http_peer import HttpPeer
from gateway.links.stdio_peer import StdioPeer
from gateway.protocol import names
from gateway.protocol.calls import NOBODY, Call, Fields, Handler, Outcome
from gateway.protocol.faults import AppError, Code, Fault, Outage, Reason
from gateway.protocol.jsonrpc import fields_of
from gateway.protocol.names import LISTEN, LISTS, Kind
from gateway.runtime.chores import Backoff, Chores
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
        self._peer: Peer
        if name in config.problems:
            self._peer = _Misconfigured(config.problems[name])
        elif hop.app.openapi:
            from gateway.links.rest import RestPeer  # most fleets have none

            self._peer = RestPeer(hop)
        else:
            self._peer = StdioPeer(hop) if hop.app.command else HttpPeer(hop)
        self.keeper = self._peer.keeper
        self._credentials = None
        if hop.app.oauth is not None:
            from gateway.oauth.credentials import AppCredentials

            self._credentials = AppCredentials(name, config, door.secret("oauth"))
        self.in_flight = 0
        self._listening = 0
        self._used = monotonic()

    @property
    def instructions(self) -> str:
        return self.hop.instructions

    def start(self) -> None:
        if self.keeper is not None and self.hop.app.idle_timeout is not None:
            self._chores.start(self._rest_when_idle(self.keeper, self.hop.app.idle_timeout))
        if not self.hop.app.lazy:
            if self.keeper is not None:
                self.keeper.launch()
            self._chores.start(self._greet())

    @property
    def is_busy(self) -> bool:
        return bool(self.in_flight or self.hop.parked)

    async def _rest_when_idle(self, keeper: Keeper[Any], timeout: float) -> None:
        while True:
            await asyncio.sleep(max(self._used + timeout - monotonic(), 0.05))
            if self.is_busy or self._listening or keeper.state in (State.IDLE, State.STARTING):
                self._used = monotonic()
            elif self._used + timeout <= monotonic():
                await keeper.stop()

    async def _greet(self) -> None:
        await self.request(Call(names.DISCOVER, NOBODY))

    async def request(self, call: Call) -> Outcome:
        app, kind = self.hop.app, LISTS.get(call.method)
        seconds = app.list_timeout if kind or call.method == names.DISCOVER else app.call_timeout
        self.in_flight += 1
        try:
            if "requestState" in call.params and self.hop.parked.holds(call):
                ask: Handler = self.hop.parked.resume
            else:
                ask = self._peer.ready or await self._peer.reach(call)
            if self._credentials is not None:
                ask = partial(self.authorized, ask)
            if call.method == LISTEN:
                return await self._subscribe(ask, call)
            with Deadline(seconds):
                outcome = await ask(call)
                if kind and "nextCursor" in outcome.fields:
                    return await pages.drain(ask, call, kind, outcome)
                return outcome
        except TimeoutError:
            raise Outage(Reason.TIMEOUT, f"did not answer within {seconds:g} s", delivered=call.delivered) from None
        except Fault as fault:
            if kind and self._has_none(kind, fault):
                return Outcome({kind.field: Raw(b"[]")})
            if kind or isinstance(fault, Outage):
                fault.message = self.hop.redact(fault.message)[:500]
            raise
        finally:
            self.in_flight -= 1
            if app.idle_timeout is not None and call.caller is not NOBODY:
                self._used = monotonic()

    async def _subscribe(self, ask: Handler, call: Call) -> Outcome:
        """It has no deadline, and is not counted among the calls in flight."""
        self.in_flight -= 1
        self._listening += call.caller is not NOBODY
        try:
            return await ask(call)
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
            if token := asked.authorization.decode().strip().rpartition(" ")[2]:
                fault.message = fault.message.replace(token, "[redacted]")
            if fault.app_status != 401 or not self._credentials.rejected(asked) or retried or _delivered(fault):
                raise
        finally:
            call.delivered |= asked.delivered
        return await self.authorized(ask, call, retried=True)

    def _has_none(self, kind: Kind, fault: Fault) -> bool:
        if self.hop.app.wire == "zap" and fault.app_status == 404:
            return True  # a zip app with no tools has no /mcp route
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
        hop, backoff, was_up = self.hop, Backoff(0.1, 5), None

        def acknowledged(method: str, params: Fields) -> None:
            if method == names.ACKNOWLEDGED:
                if placed.is_set():  # changes may have been missed meanwhile
                    hop.announce()
                placed.set()

        while True:
            began, watchable, is_up = monotonic(), False, False
            if self.keeper is None or self.keeper.state is State.UP:
                watchable = True
                with suppress(Fault):
                    await self._greet()
                    is_up = True
                if was_up not in (None, is_up):
                    hop.announce()
                was_up = is_up
            if is_up:
                watchable = await self._listen(acknowledged)
            placed.set()
            if not watchable:
                hop.greeted.clear()
                await hop.greeted.wait()  # until the app is met anew
            elif monotonic() - began > 5:
                backoff.reset()
            await backoff.pause()

    async def _listen(self, notify: Any) -> bool:
        """Returns when the app's stream of changes ends. False if it has none."""
        kinds = {kind.capability for kind in LISTS.values() if self.hop.offers(kind.capability, "listChanged")}
        if not kinds:
            return False
        wanted = fields_of(notifications={f"{kind}ListChanged": True for kind in sorted(kinds)})
        try:
            await self.request(Call(LISTEN, NOBODY, wanted, notify=notify))
        except Fault as fault:
            return isinstance(fault, Outage) and not 200 <= fault.app_status < 500
        return True

    async def close(self) -> None:
        await self._chores.close()
        self._peer.part()
        await asyncio.sleep(0)
        await self.hop.chores.settle(timeout=0.2)  # last words: cancellations, and the end of sessions
        if self.keeper is not None:
            await self.keeper.stop()
        await self.hop.chores.close()
        await self._peer.close()
        if self._credentials is not None:
            await self._credentials.close()


def _delivered(fault: Fault) -> bool:
    return not isinstance(fault, Outage) or fault.delivered
