"""An app's plain HTTP side: requests under its `http_prefix`, and the document that describes them."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TypeVar
from urllib.parse import unquote, urlsplit
from weakref import WeakKeyDictionary

from gateway.links.hop import Hop
from gateway.links.http import outage_of, refusal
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
from gateway.protocol.headers import TOKEN, line
from gateway.runtime.sweep import Deadline
from gateway.wire.download import Download
from gateway.wire.transport import Upload

T = TypeVar("T")

# Beside hop-by-hop headers: what would act on the door's whole origin, or on a proxy in front of it.
_KEPT_BACK = frozenset(
    {b"connection", b"keep-alive", b"te", b"trailer", b"transfer-encoding", b"upgrade", b"content-length"}
    | {b"set-cookie", b"set-cookie2", b"www-authenticate", b"authorization", b"clear-site-data", b"alt-svc"}
    | {b"strict-transport-security", b"service-worker-allowed", b"nel", b"report-to", b"reporting-endpoints"}
    | {b"x-content-type-options", b"x-accel-redirect", b"x-sendfile", b"x-fleetdoor-token", b"x-fleetdoor-grant"}
)
_KEPT_BACK_KINDS = (b"access-control-", b"proxy-")
# A sandboxed page runs no script and has an origin of its own, so it cannot reach the console's key.
_INERT = [(b"content-security-policy", b"sandbox"), (b"x-content-type-options", b"nosniff")]
_CONTROLS = bytes([*range(9), *range(10, 32), 127])
_ANYWHERE = "http://app"


def admits(link: Link, call: Call) -> bool:
    """Tool policy and PII tokens do not apply under a prefix, so it is for trusted roles unless it names others."""
    app, caller = link.hop.app, call.caller
    named = caller.trusted or not set(app.http_roles).isdisjoint(caller.roles)
    return bool(app.http_prefix) and named and call.scope.uses(link.name)


def is_mcp_endpoint(link: Link, path: str) -> bool:
    """A `url` may lie under its app's prefix, where calls would get past tool policy. `path` is decoded."""
    url = link.hop.app.url
    return bool(url) and _segments(path) == _segments(unquote(urlsplit(url).path))


def _segments(path: str) -> list[str]:
    """As the most lenient of routers compares them."""
    parts = (part.partition(";")[0].strip() for part in path.lower().replace("\\", "/").split("/"))
    return list(filter(None, parts))


class _Side:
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
            host = urlsplit(app.url).netloc.encode("idna").decode() or "localhost:80"
            self._site = Site(peer.transport, host, app.headers)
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


_sides: WeakKeyDictionary[Link, _Side] = WeakKeyDictionary()


@contextmanager
def in_use(link: Link) -> Iterator[None]:
    """Neither `idle_timeout` nor a reload stops the app meanwhile."""
    link.in_flight += 1
    try:
        yield
    finally:
        link.in_flight -= 1


async def _ask(link: Link, call: Call, seconds: float, ask: Callable[[_Side, Call], Awaitable[T]]) -> T:
    """Wakes the app, then asks with its token and under its deadline."""
    answers: list[T] = []

    async def handler(authorized: Call) -> Outcome:
        answers.append(await ask(side, authorized))
        return Outcome({})

    try:
        await link.wake(call)
        side = _sides.get(link) or _sides.setdefault(link, _Side(link.hop, link.peer))
        with Deadline(seconds):
            await link.authorized(handler, call)
    except TimeoutError:
        raise Outage(Reason.TIMEOUT, f"did not answer within {seconds:g} s", delivered=call.delivered) from None
    except Outage as outage:
        outage.message = link.hop.redact(outage.message)[:500]
        raise
    return answers[0]


async def strand_of(link: Link, call: Call) -> Strand:
    """The app's share in the weave, asked for now."""
    with in_use(link):
        return await _ask(link, call, link.hop.app.list_timeout, _Side.strand)


class Passage:
    """One request under a prefix. `open` returns at the response's head; the body is then read from `download`."""

    def __init__(self, link: Link, verb: bytes, target: bytes) -> None:
        self._link = link
        self._verb = verb
        self._target = target
        self.download = Download()
        self.headers: list[tuple[bytes, bytes]] = []

    async def open(self, call: Call, body: bytes | Upload) -> None:
        await _ask(self._link, call, self._link.hop.app.call_timeout, partial(self._send, body))

    async def _send(self, body: bytes | Upload, side: _Side, call: Call) -> None:
        hop, site, download = self._link.hop, await side.site(call), self.download
        local = _named_by_connection(call.headers)
        lines = [line(name, call.headers[name]) for name in side.passing if name in call.headers and name not in local]
        await site.send(download, self._verb, self._target, hop.headers(call) + b"".join(lines), body)
        call.delivered = True
        try:
            await download.head()
        except Exception as error:
            raise outage_of(error) from None
        if download.status == 401 and hop.app.oauth:  # it is the door's token that was refused, not the caller's
            download.close()
            self.download = Download()
            raise refusal(401, "", delivered=not isinstance(body, bytes))
        self.headers = self._response_headers(site, side.prefix)

    def _response_headers(self, site: Site, prefix: str) -> list[tuple[bytes, bytes]]:
        sent = self.download.headers
        local = _named_by_connection(sent)
        headers = {
            name: value.strip()
            for name, value in sent.items()
            if name not in _KEPT_BACK and name not in local and not name.startswith(_KEPT_BACK_KINDS)
            if TOKEN.fullmatch(name.decode("latin-1")) and value.translate(None, _CONTROLS) == value  # ZAP allows any
        }
        for name in headers.keys() & {b"location", b"content-location"}:
            place = place_of(headers[name].decode("latin-1"))
            home = place and place_of(f"{place.origin.partition(':')[0]}://{site.host}")
            if place and home and place.origin == home.origin and is_under(prefix, place.path):
                headers[name] = place.target  # the app's own address is of no use to the caller
        # ZAP's frames, not this header, say where its body ends.
        framed = self._link.hop.app.wire != "zap" and b"transfer-encoding" not in sent
        if sent.get(b"content-length", b"").isdigit() and (framed or self._verb == b"HEAD"):
            headers[b"content-length"] = sent[b"content-length"]
        if self.download.status in (204, 304):
            headers.pop(b"content-length", None)
        return [*headers.items(), *_INERT]


def _named_by_connection(headers: dict[bytes, bytes]) -> list[bytes]:
    return [name.strip() for name in headers.get(b"connection", b"").lower().split(b",")]
