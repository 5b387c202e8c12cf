"""One app's answer to one list."""

from typing import NamedTuple, TypeVar

from msgspec import Raw
from msgspec.structs import replace

from gateway.protocol import items
from gateway.protocol.calls import Fields, Route
from gateway.protocol.faults import Outage, Reason
from gateway.protocol.jsonrpc import UNREADABLE, decode_text, members, peek, raw
from gateway.protocol.names import PROMPTS, TOOLS, UNAVAILABLE_KEY, WITHHELD_KEY, Kind
from gateway.protocol.reports import MALFORMED, Absent, Withheld

Entry = TypeVar("Entry", Absent, Withheld)

_MAX_NESTED = 10_000


class Item(NamedTuple):
    route: Route
    json: Raw


class Listing:
    """The parse of one list's bytes. It is shared by all who get the same bytes."""

    __slots__ = ("__weakref__", "items", "malformed", "routes", "sent")

    def __init__(self, app: str, prefix: str, kind: Kind, sent: Raw) -> None:
        self.sent = sent
        self.items: list[Item] = []
        self.malformed: list[tuple[Route, str]] = []
        entries = peek(sent, list[Raw], None)
        if entries is None:
            raise Outage(Reason.GARBAGE, f"sent a result with no list of {kind.field}")
        prefix = prefix if kind in (TOOLS, PROMPTS) else ""
        for entry in entries:
            try:
                self.items.append(_item(app, prefix, kind, entry))
            except (items.Malformed, *UNREADABLE) as error:
                name = peek(members(entry).get(kind.key), str, "")
                self.malformed.append(
                    (Route(app, items.prefixed(prefix, name), name, kind is TOOLS), MALFORMED + str(error))
                )
        self.routes = tuple(item.route for item in self.items)


def _item(app: str, prefix: str, kind: Kind, entry: Raw) -> Item:
    entry, fields = items.mend(kind, entry)
    own_name = decode_text(fields[kind.key])
    name = items.prefixed(prefix, own_name)
    if prefix:
        entry = raw(fields | {"name": name})
    if kind is not TOOLS:
        return Item(Route(app, name, own_name), entry)
    needs_task = members(fields.get("execution")).get("taskSupport") == Raw(b'"required"')
    meta = members(fields.get("_meta"))
    ui = peek(members(meta.get("ui")).get("resourceUri") or meta.get("ui/resourceUri"), str, "")
    return Item(Route(app, name, own_name, True, items.mirrors_of(fields["inputSchema"]), needs_task, ui), entry)


class Answer:
    """A listing, with what the app said around it."""

    __slots__ = ("fields", "listing", "public", "ttl", "unavailable", "withheld")

    def __init__(self, app: str, fields: Fields, listing: Listing) -> None:
        self.fields = fields
        self.listing = listing
        self.ttl = int(min(max(peek(fields.get("ttlMs"), float, 0), 0), 2**53 - 1))
        self.public = fields.get("cacheScope") == Raw(b'"public"')
        meta = members(fields.get("_meta"))  # the app may be a door too
        self.unavailable = _within(app, peek(meta.get(UNAVAILABLE_KEY), list[Absent], []))
        self.withheld = _within(app, peek(meta.get(WITHHELD_KEY), list[Withheld], []))


def _within(app: str, entries: list[Entry]) -> tuple[Entry, ...]:
    return tuple(replace(entry, app=f"{app}/{entry.app}".rstrip("/")) for entry in entries[:_MAX_NESTED])
