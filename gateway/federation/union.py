"""Who serves which name, given what each app listed."""

from functools import cached_property, lru_cache
from typing import NamedTuple

import msgspec
from msgspec import Raw

from gateway.federation.listing import Listing
from gateway.federation.templates import Template
from gateway.protocol.calls import EVERYTHING, Route, Scope
from gateway.protocol.jsonrpc import raw
from gateway.protocol.reports import Withheld


class Part(NamedTuple):
    """An app's share in a union."""

    app: str
    listing: Listing | None  # None: it did not answer
    kept: tuple[Route, ...] = ()  # names that stay its own, whoever lists them now
    presumed: tuple[Route, ...] | None = None  # for an absent app that this caller never heard: what it told another


class Union:
    def __init__(self, parts: tuple[Part, ...], scope: Scope) -> None:
        self.routes = {route.name: route for part in parts for route in part.kept}
        self.items: list[Raw] = []
        self.answered: dict[str, int] = {}
        self.withheld: list[Withheld] = []
        self.contested: dict[str, str] = {}  # names that several apps list, and who serves each
        self._forbidden: dict[str, str] = {}
        self.heard = {part.app for part in parts if part.listing is not None or part.presumed is None}
        self._parts = parts  # they keep the listings alive
        owners = {name: route.app for name, route in self.routes.items()}
        for app, listing, _, presumed in parts:
            if listing is not None:
                self._add(app, listing, owners, scope)
            elif presumed is not None:
                for route in presumed:
                    if scope.shows(route):
                        owners.setdefault(route.name, app)

    def _add(self, app: str, listing: Listing, owners: dict[str, str], scope: Scope) -> None:
        served: set[str] = set()
        for route, json in listing.items:
            name = route.name
            if not scope.shows(route):
                self._forbidden.setdefault(name, app)
            elif name in served:
                self._withhold(app, name, "duplicate: the app lists this name twice")
            elif (owner := owners.setdefault(name, app)) != app:
                self.contested[name] = owner
                self._withhold(app, name, f"collision: {owner} serves this name")
            else:
                served.add(name)
                self.routes[name] = route
                self.items.append(json)
        for route, reason in listing.malformed:
            if scope.shows(route):
                self._withhold(app, route.name, reason)
        self.answered[app] = len(served)

    def _withhold(self, app: str, name: str, reason: str) -> None:
        self.withheld.append(Withheld(app, name, reason))

    def hider_of(self, name: str) -> str | None:
        """The app that listed a name which the caller may not use. For the audit log alone."""
        return self.routes[name].app if name in self.routes else self._forbidden.get(name)

    @cached_property
    def owned(self) -> dict[str, tuple[Route, ...]]:
        by_app: dict[str, list[Route]] = {}
        for route in self.routes.values():
            by_app.setdefault(route.app, []).append(route)
        return {app: tuple(routes) for app, routes in by_app.items()}

    @cached_property
    def packed(self) -> bytes:
        """The routes, for another node."""
        return msgspec.msgpack.encode([(app, self.owned.get(app, ())) for app in sorted(self.heard)])

    @cached_property
    def ui_owners(self) -> dict[str, str]:
        return {route.ui: route.app for route in reversed(self.routes.values()) if route.ui}

    @cached_property
    def templates(self) -> list[tuple[Template, str]]:
        """The most specific first, and then in the fleet's order."""
        parsed = [(Template(name), route.app) for name, route in self.routes.items()]
        return sorted(parsed, key=lambda pair: -pair[0].specificity)


@lru_cache(maxsize=64)
def unpacked(packed: bytes) -> Union:
    owned = msgspec.msgpack.decode(packed, type=list[tuple[str, tuple[Route, ...]]])
    return Union(tuple(Part(app, None, routes) for app, routes in owned), EVERYTHING)


@lru_cache(maxsize=8)
def joined(union: Union) -> Raw:
    """Kept for few unions: each caller may have its own, and this is the large part."""
    return raw(union.items)
