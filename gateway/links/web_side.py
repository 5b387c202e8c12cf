"""An app's plain HTTP side: where it is, and the document that describes it."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TypeVar
from weakref import WeakKeyDictionary

from gateway.links.hop import Hop
from gateway.links.http_peer import HttpPeer
from gateway.links.link import Link, Peer
from gateway.links.rest.peer import RestPeer, supplied_headers
from gateway.links.rest.site import Site
from gateway.links.rest.sources import Live, UrlSource
from gateway.openapi.paths import is_under
from gateway.openapi.reading import Document
from gateway.openapi.servers import Place, place_of, server_urls
from gateway.openapi.trust import ABOUT_CONTENT
from gateway.openapi.weaving import Mount, Strand
from gateway.protocol.calls import Call, Outcome
from gateway.protocol.faults import Outage, Reason
from gateway.runtime.sweep import Deadline

T = TypeVar("T")

_ANYWHERE = "http://app"


class Side:
    """What is kept of an app between requests."""

    def __init__(self, hop: Hop, peer: Peer) -> None:
        app, self._peer = hop.app, peer
        self.prefix = app.http_prefix.removesuffix("/")
        self._mount = Mount(hop.name, self.prefix, frozenset(app.forward_headers), supplied_headers(app))
        set_already = {name.lower() for name in (*app.headers, *app.forward_headers)}
        self.passing = [name.encode() for name in sorted(ABOUT_CONTENT - set_already)]
        self._documents: list[Live[tuple[Strand, Place]]]
        if isinstance(peer, RestPeer):
            self._documents = [peer.live(lambda document, base: (Strand(document, base.path, self._mount), base))]
        else:
            assert isinstance(peer, HttpPeer)
            self._site = Site(peer.pool, peer.host, app.headers)
            origin = place_of(app.url or "http://localhost")
            assert origin is not None
            # FastAPI serves its document at the root, and a mounted application at its mount.
            places = [Place(origin.origin, f"{path}/openapi.json", "") for path in ("", self.prefix)]
            self._documents = [Live(UrlSource(self._site, at), partial(self._read, at), hop, own=True) for at in places]

    def _read(self, place: Place, data: bytes) -> tuple[Strand, Place]:
        document = Document(data)
        servers = [place_of(url, _ANYWHERE + place.path) for url in server_urls(document.root.get("servers"))]
        bases = [server.path.rstrip("/") for server in servers if server]
        fitting = (base for base in bases if any(is_under(self.prefix, base + path) for path in document.paths))
        return Strand(document, next(fitting, ""), self._mount), place

    async def site(self, call: Call) -> Site:
        return self._peer.site(await self._peer.base(call)) if isinstance(self._peer, RestPeer) else self._site

    async def strand(self, call: Call) -> Strand:
        """From the first document that has a path under the prefix."""
        empty: list[Strand] = []
        missing: list[Outage] = []
        for document in self._documents:
            try:
                strand, base = await document.read(call)
            except Outage as outage:
                if not (empty or missing or outage.app_status in (404, 405) or outage.reason is Reason.GARBAGE):
                    raise
                missing.append(outage.caught())
                continue
            if isinstance(self._peer, RestPeer):
                await self._peer.confirm(base, call)
            if strand.paths:
                return strand
            empty.append(strand)
        if not empty:
            raise missing[0]
        return empty[0]


_sides: WeakKeyDictionary[Link, Side] = WeakKeyDictionary()


@contextmanager
def in_use(link: Link) -> Iterator[None]:
    """Neither `idle_timeout` nor a reload stops the app meanwhile."""
    link.in_flight += 1
    try:
        yield
    finally:
        link.in_flight -= 1


async def ask_side(link: Link, call: Call, seconds: float, ask: Callable[[Side, Call], Awaitable[T]]) -> T:
    """Wakes the app, then asks with its token and under its deadline."""
    answers: list[T] = []

    async def handler(authorized: Call) -> Outcome:
        answers.append(await ask(side, authorized))
        return Outcome({})

    try:
        await link.wake(call)
        side = _sides.get(link) or _sides.setdefault(link, Side(link.hop, link.peer))
        with Deadline(seconds):
            await link.authorized(handler, call)
    except TimeoutError:
        raise link.late(seconds, call) from None
    except Outage as outage:
        link.reported(outage, call)
        raise
    return answers[0]


async def strand_of(link: Link, call: Call) -> Strand:
    """The app's share in the weave, asked for now."""
    with in_use(link):
        return await ask_side(link, call, link.hop.app.list_timeout, Side.strand)
