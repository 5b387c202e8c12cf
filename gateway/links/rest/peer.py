"""Answers MCP requests for a REST service."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

from gateway.config.schema import App
from gateway.links.hop import Hop
from gateway.links.http import refusal
from gateway.links.rest.site import UNCOMPRESSED, Response, Site, read_whole
from gateway.links.rest.sources import FileSource, Live, UrlSource
from gateway.openapi import results
from gateway.openapi.catalog import Catalog
from gateway.openapi.reading import Document
from gateway.openapi.requests import Operation
from gateway.openapi.servers import Place, base_of, place_of
from gateway.openapi.styles import BadArgument
from gateway.protocol import names
from gateway.protocol.calls import COMPLETE_TYPE, Call, Fields, Handler, Outcome
from gateway.protocol.faults import AppError, Code
from gateway.protocol.jsonrpc import MAX_MESSAGE, fields_of, raw
from gateway.protocol.reports import Withheld
from gateway.runtime.recent import Recent
from gateway.wire.download import Download

T = TypeVar("T")

_GREETING = fields_of(supportedVersions=[names.MODERN], capabilities={"tools": {}})
_ACCEPT = b"Accept: application/json, */*;q=0.5\r\n" + UNCOMPRESSED
_NOT_THE_SERVICE = (502, 503, 504)  # how a proxy says that the service behind it is down
_IDENTITY = ("x-user-id", "x-user-roles", "x-org-id")
_MAX_ERROR = 20_000
_MAX_READ = 8 * _MAX_ERROR  # a secret that is cut in two would not be found


def supplied_headers(app: App) -> frozenset[str]:
    """Those that the door sets on a request to this app."""
    return frozenset((*app.headers, *(_IDENTITY if app.identity else ()), *(("authorization",) if app.oauth else ())))


class _Offer(NamedTuple):
    base: Place
    operations: dict[str, Operation]
    listing: Fields


class RestPeer:
    keeper = None

    def __init__(self, hop: Hop) -> None:
        self._hop = hop
        app = hop.app
        self.ready: Handler = self._request
        self._sites: Recent[str, Site] = Recent(4, lambda site: hop.chores.start(site.pool.close()))
        self._url = app.openapi if "://" in app.openapi else ""
        home, base = place_of(self._url), place_of(app.base_url)
        # Where reading the document is a request to the service itself, and so may carry its credentials.
        self._at_service = home is not None and (base is None or base.origin == home.origin)
        self._source: FileSource | UrlSource = FileSource(app.openapi)
        if home is not None:
            site = self._sites.put(home.origin, Site.at(home.origin, app.headers if self._at_service else {}))
            self._source = UrlSource(site, home)
        self._offers = self.live(self._offer)

    async def reach(self, call: Call) -> Handler:
        return self._request

    def live(self, make: Callable[[Document, Place], T]) -> Live[T]:
        def read(data: bytes) -> T:
            document = Document(data)
            return make(document, base_of(document, self._url, self._hop.app.base_url))

        return Live(self._source, read, self._hop, own=self._at_service)

    def site(self, base: Place) -> Site:
        return self._sites.get(base.origin) or self._sites.put(base.origin, Site.at(base.origin, self._hop.app.headers))

    async def base(self, call: Call) -> Place:
        return (await self._offers.last(call)).base

    async def confirm(self, base: Place, call: Call) -> None:
        """Raises unless the service answers. A document that was read elsewhere says nothing about that."""
        if not self._at_service:
            response = await self.site(base).fetch(b"HEAD", base.target, self._hop.headers(call), MAX_MESSAGE)
            if response.status in _NOT_THE_SERVICE:
                raise refusal(response.status, "")

    def _offer(self, document: Document, base: Place) -> _Offer:
        catalog = Catalog(document, base, supplied_headers(self._hop.app).union(self._hop.app.forward_headers))
        listing = {"tools": catalog.tools, "resultType": COMPLETE_TYPE} | fields_of(ttlMs=0, cacheScope="private")
        if catalog.withheld:
            entries = [Withheld("", name, f"unsupported: {why}") for name, why in catalog.withheld]
            listing["_meta"] = raw({names.WITHHELD_KEY: entries})
        return _Offer(base, catalog.operations, listing)

    async def _request(self, call: Call) -> Outcome:
        if call.method == names.CALL_TOOL:
            return Outcome(await self._call(call))
        if call.method not in (names.DISCOVER, names.TOOLS.method):
            raise AppError(Code.NO_METHOD.value[0], "Method not found")
        offer = await self._offers.read(call)
        await self.confirm(offer.base, call)
        if call.method == names.DISCOVER:
            self._hop.learn(_GREETING, call)
        return Outcome(dict(_GREETING if call.method == names.DISCOVER else offer.listing))

    async def _call(self, call: Call) -> Fields:
        offer = await self._offers.last(call)
        if call.name not in offer.operations:
            offer = await self._offers.read(call)
            if call.name not in offer.operations:
                raise AppError(Code.INVALID_PARAMS.value[0], f"Unknown tool: {call.name[:100]}")
        try:
            verb, target, headers, body = offer.operations[call.name].request(call.params.get("arguments"))
        except BadArgument as error:
            return results.failure(f"Invalid arguments: {error}. The call did not run.")
        download = Download()
        try:
            await self.site(offer.base).send(download, verb, target, self._hop.headers(call) + _ACCEPT + headers, body)
            call.delivered = True
            response = await read_whole(download, MAX_MESSAGE)
        finally:
            download.close()
        if results.is_success(response.status):
            return results.success(call.name, *response)
        return self._failure(call, response)

    def _failure(self, call: Call, response: Response) -> Fields:
        status, headers, body = response
        said = self._hop.redact(
            f"{results.summary(status, headers)}\n{results.as_text(headers, body[:_MAX_READ])}", call
        )
        if status == 401 or status in _NOT_THE_SERVICE:
            detail = " ".join(said.partition("\n")[2].split())[:300]
            raise refusal(status, detail and f": {detail}", delivered=status != 401)
        return results.failure(said[:_MAX_ERROR].strip())

    def part(self) -> None:
        pass

    async def close(self) -> None:
        for site in self._sites.values():
            await site.pool.close()
