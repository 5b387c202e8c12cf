"""The links of a running door: which apps it has, how they change, and how workers reach the parent's."""

import asyncio
from collections.abc import Iterator

import msgspec

from gateway.cluster.place import Place
from gateway.cluster.relay import Relay
from gateway.config.schema import KINDS, Config
from gateway.links.hop import Door
from gateway.links.link import Link
from gateway.links.parent import WAKE, WATCH
from gateway.protocol.calls import NOBODY, Call, Outcome
from gateway.protocol.faults import Code, Fault, Outage, Reason
from gateway.runtime.bus import Note
from gateway.runtime.chores import Chores
from gateway.telemetry.overview import AppState, Listed

_RESTART = "restart"


def entry_of(config: Config, name: str) -> tuple[object, object]:
    return config.apps.get(name), config.problems.get(name)


class Roster:
    def __init__(self, door: Door, place: Place) -> None:
        self._door = door
        self._place = place
        self._retiring: set[Link] = set()
        self._chores = Chores()
        self._closing = Chores()  # never cancelled: a link that is half closed would start its app again
        self._started = False
        self.settled = False  # whether the first starts are over; an app that wakes later does not undo that
        self.links: dict[str, Link] = {}
        self._relay: Relay | None = None
        if (family := place.family) is not None:
            relay = self._relay = Relay(family, "link", None if place.parent else self._serve_worker)
            if place.parent:
                door.parent = lambda app, call: relay.call(place.parent, app, call)
                family.serve("app state", self._forget_state)
                family.serve("app in use", self._report_use)
            else:
                door.state_changed = lambda app: family.tell("app state", app.encode())
                door.in_use_elsewhere = self._in_use_by_a_worker

    def compose(self, config: Config) -> set[str]:
        """Apps whose settings are the same keep their links, and so their processes. Returns their names."""
        if self._relay is not None:
            self._relay.longest_parking = config.server.question_timeout + 1
        old = self.links
        same = {name for name, link in old.items() if entry_of(link.hop.config, name) == entry_of(config, name)}
        self.links = {name: old[name] if name in same else Link(name, config, self._door) for name in config.apps}
        for name in same:
            old[name].hop.config = config  # or each reload would keep a whole config alive
        for name in old.keys() - same:
            self._retiring.add(old[name])
            self._chores.start(self._retire(old[name]))
        for name in self.links.keys() - same if self._started else ():
            self.links[name].start()
        return same

    async def _retire(self, link: Link) -> None:
        await asyncio.sleep(0.05)  # for requests that were routed to it and have yet to arrive
        while link.is_busy or await self._in_use_by_a_worker(link.name, retired=True):  # each call has a deadline
            await asyncio.sleep(0.05)
        self._retiring.remove(link)
        self._closing.start(link.close())

    def start(self) -> None:
        self._started = True
        for link in self.links.values():
            link.start()
        self._chores.start(self._settle())

    async def _settle(self) -> None:
        for link in list(self.links.values()):
            if link.keeper is not None and not link.keeper.settled:
                await link.keeper.wake()
        self.settled = True

    async def restart(self, name: str) -> None:
        """Stops the app's process and starts it again. Calls in flight there fail, and say that they may have run."""
        link = self.links.get(name)
        if link is None or link.keeper is None:
            raise Fault(Code.NOT_FOUND, "the door starts no app of this name")
        if self._door.parent is not None:
            await self._door.parent(name, Call(_RESTART, NOBODY))
        else:
            await link.keeper.stop()
            link.keeper.launch()

    def states(self) -> Iterator[AppState]:
        for name, link in self.links.items():
            hop, keeper = link.hop, link.keeper
            state = AppState(name, next((kind for kind in KINDS if getattr(hop.app, kind)), ""))
            state.output = list(hop.output.recent)
            state.detail = hop.config.problems.get(name, "")
            if link.failure is not None:
                state.last_failure = Listed(*link.failure)
            if keeper is not None and self._door.parent is None:
                state.process, state.detail, state.restarts = (
                    keeper.state.value,
                    hop.redact(keeper.detail),
                    keeper.restarts,
                )
            yield state

    async def _serve_worker(self, name: str, call: Call) -> Outcome:
        link = self.links.get(name)
        if link is None:
            raise Outage(Reason.EXITED, "has left the fleet")
        if call.method == WAKE:
            await link.wake(call)
        elif call.method == WATCH:
            await link.watch().wait()
        elif call.method == _RESTART:
            await self.restart(name)
        else:
            return await link.request(call)
        return Outcome({})

    async def _forget_state(self, payload: bytes, note: Note) -> bytes:
        link = self.links.get(payload.decode())
        if link is not None and link.keeper is not None:
            await link.keeper.stop()
        return b""

    async def _in_use_by_a_worker(self, name: str, *, retired: bool = False) -> bool:
        family = None if self._place.parent else self._place.family
        return bool(family and await family.everyone("app in use", msgspec.msgpack.encode((name, retired))))

    async def _report_use(self, payload: bytes, note: Note) -> bytes:
        name, retired = msgspec.msgpack.decode(payload, type=tuple[str, bool])
        if retired:
            in_use = any(link.name == name and link.is_busy for link in self._retiring)
        else:
            in_use = name in self.links and not self.links[name].is_idle
        return b"\1" if in_use else b""

    async def close(self) -> None:
        for bus in (self._place.family, self._place.peers):
            if bus is not None:
                bus.give_up()
        await self._chores.close()
        for link in (*self._retiring, *self.links.values()):
            self._closing.start(link.close())
        await self._closing.settle()
