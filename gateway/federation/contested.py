"""The owners of names that several apps list, for when an owner has not answered since the door started."""

from typing import Protocol

from gateway.federation.union import Part, Union
from gateway.protocol.calls import Route
from gateway.protocol.names import TOOLS, Kind

MAX_NAMES = 10_000


class Memory(Protocol):
    def read(self) -> dict[str, dict[str, str]]: ...

    def write(self, owners: dict[str, dict[str, str]]) -> None: ...


class Contested:
    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        self._owners = memory.read()
        self._at_start: dict[tuple[str, str], list[Route]] = {}
        for method, owners in self._owners.items():
            for name, app in owners.items():
                self._at_start.setdefault((method, app), []).append(Route(app, name, name, method == TOOLS.method))

    def held_by(self, app: str, kind: Kind) -> tuple[Route, ...]:
        return tuple(self._at_start.get((kind.method, app), ()))

    def learn(self, kind: Kind, parts: tuple[Part, ...], union: Union) -> None:
        before = self._owners.get(kind.method, {})
        if not (before or union.contested):
            return
        listed = {part.app: {route.name for route in part.listing.routes} for part in parts if part.listing}
        owners = {name: app for name, app in before.items() if app not in listed or name in listed[app]}
        owners = dict(list((owners | union.contested).items())[-MAX_NAMES:])
        if owners != before:
            self._owners[kind.method] = owners
            self._memory.write(self._owners)
