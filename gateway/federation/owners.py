"""Finding the app that a name or URI belongs to, for this caller."""

import asyncio
import re

import msgspec
from msgspec import Raw, Struct

from gateway.federation.lists import Lists, Table
from gateway.protocol.calls import Call, Caller, Fields, Route
from gateway.protocol.faults import Code, Fault, Refusal, Unknown
from gateway.protocol.jsonrpc import members, peek
from gateway.protocol.names import RESOURCES, TEMPLATES, TOOLS, Kind
from gateway.runtime.bus import Bus, Note
from gateway.runtime.recent import Recent

MAX_HANDED = 4096  # URIs that are remembered for each caller
MAX_URI = 8192
_TOPIC = "handed"
_MENTIONS_URI = re.compile(rb'ri"').search  # "uri" or "resourceUri"


class _Resource(Struct):
    uri: str = ""


class _Block(Struct):
    uri: str = ""
    resource: _Resource | None = None
    content: "_Block | None" = None  # a prompt's message


class _Ui(Struct, rename="camel"):
    resource_uri: str = ""


class _Meta(Struct):
    ui: _Ui | None = None


class Owners:
    def __init__(self, lists: Lists, peers: Bus | None) -> None:
        self._peers = peers
        if peers is not None:
            peers.serve(_TOPIC, self._adopt)
        self._lists = lists
        self._handed: Recent[Caller, Recent[str, str]] = Recent(10_000)

    def known(self, call: Call, kind: Kind, name: str) -> Route | None:
        union = self._lists.table(call, kind).union
        route = None if union is None else union.routes.get(name)
        return route if route is not None and call.scope.allows(route) and call.app in ("", route.app) else None

    async def find(self, call: Call, kind: Kind, name: str) -> Route:
        await self._lists.refresh(call, kind)
        route = self.known(call, kind, name)
        if route is None:
            raise unknown(kind, name, self._lists.table(call, kind))
        return route

    async def of_uri(self, call: Call, uri: str) -> Route:
        """By listing, then by template, then by who handed the URI to this caller. A read is never broadcast."""
        tables = {kind: self._lists.table(call, kind) for kind in (RESOURCES, TEMPLATES, TOOLS)}
        kinds = [RESOURCES, TEMPLATES, TOOLS] if uri.startswith("ui://") else [RESOURCES, TEMPLATES]
        app = tables[RESOURCES].union and self._app_of(call, uri, tables)
        if not app:
            await asyncio.gather(*(self._lists.refresh(call, kind) for kind in kinds))
            app = self._app_of(call, uri, tables)
        route = Route(app or "", uri, uri)
        if not app or not call.scope.allows(route):
            raise unknown(RESOURCES, uri, tables[RESOURCES], hidden_in=route.app)
        return route

    def _app_of(self, call: Call, uri: str, tables: dict[Kind, Table]) -> str | None:
        listed, templates, tools = (tables[kind].union for kind in (RESOURCES, TEMPLATES, TOOLS))
        if listed and (route := listed.routes.get(uri)):
            return route.app
        if templates is None:
            return None
        if route := templates.routes.get(uri):  # a completion names the template itself
            return route.app
        fitting = next((app for template, app in templates.templates if template.matches(uri)), None)
        handed = self._handed.get(call.caller)
        return fitting or (handed and handed.get(uri)) or (tools and tools.ui_owners.get(uri)) or None

    async def note(self, caller: Caller, app: str, uris: list[str]) -> None:
        self._remember(caller, app, uris)
        if self._peers is not None:
            await self._peers.everyone(_TOPIC, msgspec.msgpack.encode((caller, app, uris)))

    async def _adopt(self, payload: bytes, note: Note) -> bytes:
        self._remember(*msgspec.msgpack.decode(payload, type=tuple[Caller, str, list[str]]))
        return b""

    def _remember(self, caller: Caller, app: str, uris: list[str]) -> None:
        handed = self._handed.use(caller) or self._handed.put(caller, Recent(MAX_HANDED))
        for uri in uris:
            handed.put(uri, app)


def linked_uris(result: Fields) -> list[str]:
    if "result" in result:  # of a task
        result = members(result["result"])
    blocks: Raw | None = result.get("content") or result.get("messages") or result.get("contents")
    uris = []
    if blocks is not None and _MENTIONS_URI(blocks):
        for block in peek(blocks, list[Raw], []):
            outer = peek(block, _Block, _Block())
            inner = outer.content or outer
            uris.append(inner.uri or (inner.resource.uri if inner.resource else ""))
    if "_meta" in result and _MENTIONS_URI(result["_meta"]) and (ui := peek(result["_meta"], _Meta, _Meta()).ui):
        uris.append(ui.resource_uri)
    return uris and [uri for uri in uris if 0 < len(uri) <= MAX_URI][-MAX_HANDED:]


def unknown(kind: Kind, name: str, table: Table, hidden_in: str = "") -> Fault:
    message = f"Unknown {kind.noun}: {name[:200]}"
    data: dict[str, object] = {"uri": name} if kind is RESOURCES else {}
    if table.unavailable:
        message += f". These apps did not answer: {', '.join(table.unavailable)}"
        data["unavailable"] = table.unavailable
    code = Code.NO_RESOURCE if kind is RESOURCES else Code.INVALID_PARAMS
    app = hidden_in or (table.union and table.union.hider_of(name))
    return Refusal(code, message, data, app) if app else Unknown(code, message, data)
