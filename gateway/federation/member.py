"""An app's place in the fleet, and the fan-out."""

import asyncio
from collections.abc import Callable, Sequence
from functools import partial
from time import time
from weakref import WeakValueDictionary

from msgspec import Raw

from gateway.federation.changes import Changes
from gateway.federation.listing import Answer, Listing
from gateway.federation.vigil import Vigil, as_outage
from gateway.protocol.calls import NULL, App, Call, Caller, Change, Handler, Outcome
from gateway.protocol.faults import Fault, Outage
from gateway.protocol.names import LISTS, Kind
from gateway.runtime.chores import Chores

_WAVE = 32


class Lister:
    """Asks one app for one kind of list."""

    def __init__(self, member: "Member", kind: Kind, changes: Changes) -> None:
        self._app = member.app
        self._member = member
        self._kind = kind
        self._parsed: WeakValueDictionary[bytes, Listing] = WeakValueDictionary()
        self._vigil = Vigil(self._probe, partial(self._changed, changes.announce), changes.has_listeners, member.chores)
        self.last: Answer | None = None
        self.asked: tuple[float, Outage | None] | None = None  # when a caller last asked, and what went wrong

    async def ask(self, call: Call) -> Answer | Outage:
        vigil = self._vigil
        if vigil.troubled and not call.patient and (hang := vigil.hang_for(call)):
            return hang
        try:
            outcome = await self._member.handler(call)
            if self.last is None or self.last.fields != outcome.fields:
                self.last = self._parse(outcome)
        except Fault as fault:
            outage = as_outage(fault)
            self.asked = time(), outage
            vigil.failed(call, outage)
            return outage
        self.asked = time(), None
        if vigil.troubled:
            vigil.answered(call.caller)
        return self.last

    def _parse(self, outcome: Outcome) -> Answer:
        sent = outcome.fields.get(self._kind.field, NULL)
        key = bytes(sent)
        listing = self._parsed.get(key)
        if listing is None:
            listing = self._parsed[key] = Listing(self._app.name, self._app.prefix, self._kind, Raw(key))
        return Answer(self._app.name, outcome.fields | {self._kind.field: listing.sent}, listing)

    async def _probe(self, call: Call) -> Outcome:
        outcome = await self._member.handler(call)
        self._parse(outcome)
        return outcome

    def _changed(self, announce: Callable[[Change], None], caller: Caller | None) -> None:
        announce(Change(self._app.name, self._kind.changed, caller))


class Member:
    handler: Handler  # the app behind its guards

    def __init__(self, app: App, changes: Changes) -> None:
        self.name = app.name
        self.app = app
        self.chores = Chores()
        self.listers = {method: Lister(self, kind, changes) for method, kind in LISTS.items()}


async def ask_all(fleet: Sequence[Member], call: Call) -> list[Answer | Outage]:
    """Asks every member at once. Each link keeps its own deadline."""
    start, method = asyncio.get_running_loop().create_task, call.method
    tasks: list[asyncio.Task[Answer | Outage]] = []
    try:
        for at in range(0, len(fleet), _WAVE):
            if at:  # no answer is waited for, but those that are here are read while they are still in the CPU's cache
                await asyncio.sleep(0)
            tasks += [start(member.listers[method].ask(call)) for member in fleet[at : at + _WAVE]]
        return [await task for task in tasks]
    except BaseException:
        for task in tasks:
            task.cancel()
        raise
