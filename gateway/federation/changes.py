"""List changes, from the apps to whoever listens. A burst becomes one notice."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

import msgspec

from gateway.protocol.calls import Call, Change, Fields, Notify
from gateway.protocol.jsonrpc import fields_of
from gateway.protocol.names import VIA_KEY
from gateway.runtime.bus import Bus, Note

_COALESCE = 0.05
_TOPIC = "changes"


class _Listener:
    __slots__ = ("call", "notify", "wanted")

    def __init__(self, call: Call, notify: Notify, wanted: frozenset[str]) -> None:
        self.call = call
        self.notify = notify
        self.wanted = wanted


class Changes:
    def __init__(self, door_id: str, peers: Bus | None, family: Bus | None) -> None:
        self._door_id = door_id
        self._buses = {bus for bus in (peers, family) if bus is not None}  # the family's works while Redis is down
        self._unshared: set[Change] = set()
        for bus in self._buses:
            bus.serve(_TOPIC, self._take)
        self._listeners: set[_Listener] = set()
        self._pending: dict[str, set[Change]] = {}

    def has_listeners(self) -> bool:
        return bool(self._listeners)

    @contextmanager
    def listening(self, call: Call, notify: Notify, wanted: frozenset[str]) -> Iterator[None]:
        listener = _Listener(call, notify, wanted)
        if wanted:
            self._listeners.add(listener)
        try:
            yield
        finally:
            self._listeners.discard(listener)

    def announce(self, change: Change) -> None:
        self.pass_on(change)
        if self._buses:
            if not self._unshared:
                asyncio.get_running_loop().call_later(_COALESCE / 5, self._share)
            self._unshared.add(change)

    def _share(self) -> None:
        changes, self._unshared = msgspec.msgpack.encode(self._unshared), set()
        for bus in self._buses:
            bus.tell(_TOPIC, changes)

    async def _take(self, payload: bytes, note: Note) -> bytes:
        for change in msgspec.msgpack.decode(payload, type=list[Change]):
            self.pass_on(change)
        return b""

    def pass_on(self, change: Change) -> None:
        """To this process's own listeners."""
        if self._listeners:
            if not self._pending:
                asyncio.get_running_loop().call_later(_COALESCE, self._deliver)
            self._pending.setdefault(change.notification, set()).add(change)

    def _deliver(self) -> None:
        pending, self._pending = self._pending, {}
        for listener in list(self._listeners):
            call = listener.call
            for notification in listener.wanted.intersection(pending):
                relevant = (
                    change
                    for change in pending[notification]
                    if change.caller in (None, call.caller) and (not change.app or call.scope.uses(change.app))
                )
                if change := next(relevant, None):
                    listener.notify(notification, self._trail(change) if call.via else {})

    def _trail(self, change: Change) -> Fields:
        """For a listener that is a door too, so that it can tell its own news when it comes round."""
        return fields_of(_meta={VIA_KEY: [*change.via, self._door_id]})
