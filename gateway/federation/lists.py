"""Lists, and the route tables that they leave behind."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from time import monotonic
from weakref import WeakValueDictionary

import msgspec
from msgspec import Raw
from msgspec.structs import asdict, replace

from gateway.federation.contested import Contested, Memory
from gateway.federation.listing import Answer
from gateway.federation.member import Member, ask_all
from gateway.federation.union import Part, Union, joined, unpacked
from gateway.protocol import names
from gateway.protocol.calls import COMPLETE_TYPE, Call, Caller, Outcome, Scope
from gateway.protocol.faults import Code, Fault, Outage
from gateway.protocol.jsonrpc import raw
from gateway.protocol.names import Kind
from gateway.protocol.reports import Absent, Withheld
from gateway.runtime.bus import Bus, Note
from gateway.runtime.chores import Chores
from gateway.runtime.log import log
from gateway.runtime.recent import Recent

MAX_TABLES = 100_000
_ASK_AGAIN_AFTER = 1.0
_TOPIC = "routes"
_PUBLIC, _PRIVATE = Raw(b'"public"'), Raw(b'"private"')


@dataclass(slots=True)
class Table:
    """What one caller knows of one kind of name."""

    union: Union | None = None
    unavailable: tuple[str, ...] = ()
    asking: "asyncio.Task[None] | None" = None
    asked: float = float("-inf")


class Lists:
    def __init__(
        self, fleet: Callable[[Scope], list[Member]], peers: Bus | None, memory: Memory, *, may_be_public: bool
    ) -> None:
        self._peers = peers
        if peers is not None:
            peers.serve(_TOPIC, self._adopt)
        self._fleet = fleet
        self._contested = Contested(memory)
        self._may_be_public = may_be_public
        self._tables: Recent[tuple[Caller, str, str], Table] = Recent(MAX_TABLES)
        self._unions: WeakValueDictionary[tuple[object, tuple[Part, ...]], Union] = WeakValueDictionary()
        self._logged: Recent[tuple[str, Withheld], bool] = Recent(10_000)
        self.chores = Chores()

    def table(self, call: Call, kind: Kind) -> Table:
        key = (call.caller, call.view, kind.method)
        return self._tables.use(key) or self._tables.put(key, Table())

    def forget(self) -> None:
        self._tables.clear()

    async def answer(self, call: Call) -> Outcome:
        kind = names.LISTS[call.method]
        params = {key: value for key, value in call.params.items() if key not in ("cursor", "requestState")}
        asked = replace(call, params=params, notify=None, wants_progress=False, log_level=None)
        union, answers, unavailable = await self._ask(asked, kind, shown=True)
        withheld = union.withheld + [entry for answer in answers for entry in answer.withheld]
        meta: dict[str, object] = {names.SERVER_INFO_KEY: names.DOOR_INFO, names.ANSWERED_KEY: union.answered}
        meta |= {names.UNAVAILABLE_KEY: unavailable} if unavailable else {}
        meta |= {names.WITHHELD_KEY: withheld} if withheld else {}
        whole = self._may_be_public and call.scope.whole and not unavailable and not withheld
        return Outcome(
            {
                kind.field: joined(union),
                "resultType": COMPLETE_TYPE,
                "ttlMs": raw(0 if unavailable else min([answer.ttl for answer in answers], default=0)),
                "cacheScope": _PUBLIC if whole and answers and all(a.public for a in answers) else _PRIVATE,
                "_meta": raw(meta),
            }
        )

    async def refresh(self, call: Call, kind: Kind) -> None:
        """One fresh ask for a name that the caller's table lacks: single-flight, and at most one a second."""
        table = self.table(call, kind)
        if table.asking is None or table.asking.done():
            if monotonic() - table.asked < _ASK_AGAIN_AFTER:
                return
            table.asked = monotonic()
            ask = replace(call, method=kind.method, params={}, name="", notify=None, route=None)
            ask.wants_progress, ask.log_level = False, None
            table.asking = self.chores.start(self._ask_unseen(ask, kind))
        asking = table.asking
        await asyncio.wait([asking])
        if asking.cancelled():
            raise Fault(Code.OUT_OF_SERVICE, "the door is stopping; the request did not run")
        asking.result()

    async def _ask_unseen(self, call: Call, kind: Kind) -> None:
        await self._ask(call, kind, shown=False)  # its result would otherwise live as long as the table

    async def _ask(self, call: Call, kind: Kind, *, shown: bool) -> tuple[Union, list[Answer], list[Absent]]:
        fleet, edition = self._fleet(call.scope), call.scope.edition
        replies = await ask_all(fleet, call)
        table = self.table(call, kind)
        before = table.union
        parts, answers, unavailable = [], [], []
        for member, reply in zip(fleet, replies, strict=True):
            app = member.name
            if call.scope.edition is not edition and not call.scope.uses(app):  # a reload has taken it away meanwhile
                continue
            if isinstance(reply, Outage):
                unavailable.append(reply.entry(app))
                if before is not None and app in before.heard:
                    parts.append(Part(app, None, before.owned.get(app, ())))
                else:
                    last = member.listers[kind.method].last
                    parts.append(
                        Part(app, None, (), last.listing.routes if last else self._contested.held_by(app, kind))
                    )
            else:
                answers.append(reply)
                unavailable += reply.unavailable
                # A name changes owner only in a list that the caller gets to see.
                kept = () if shown or before is None else before.owned.get(app, ())
                parts.append(Part(app, reply.listing, kept))
        table.union = union = self._union(call.scope, tuple(parts), kind)
        table.unavailable = tuple([entry.app for entry in unavailable])
        # The caller's next request may reach another node, which must route as this one would.
        if self._peers is not None and (before is None or before.packed != union.packed):
            await self._peers.everyone(
                _TOPIC, msgspec.msgpack.encode((call.caller, call.view, kind.method, union.packed))
            )
        return union, answers, unavailable

    async def _adopt(self, payload: bytes, note: Note) -> bytes:
        caller, view, method, packed = msgspec.msgpack.decode(payload, type=tuple[Caller, str, str, bytes])
        self.table(Call(method, caller, view=view), names.LISTS[method]).union = unpacked(packed)
        return b""

    def _union(self, scope: Scope, parts: tuple[Part, ...], kind: Kind) -> Union:
        union = self._unions.get((scope.edition, parts))
        if union is None:
            union = self._unions[scope.edition, parts] = Union(parts, scope)
            self._contested.learn(kind, parts, union)
            for entry in union.withheld:
                if not self._logged.use(key := (kind.noun, entry)):
                    self._logged.put(key, True)
                    log.warning(f"{kind.noun} withheld", **asdict(entry))
        return union
