"""Requests under an app's `http_prefix`."""

from functools import partial
from urllib.parse import unquote, urlsplit

from gateway.links.http import outage_of, refusal
from gateway.links.link import Link
from gateway.links.rest.site import Site
from gateway.links.web_side import Side, ask_side
from gateway.openapi.paths import is_under
from gateway.openapi.servers import place_of
from gateway.protocol.calls import Call
from gateway.protocol.headers import TOKEN, line
from gateway.wire.download import Download
from gateway.wire.transport import Upload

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


class Passage:
    """One request under a prefix. `open` returns at the response's head; the body is then read from `download`."""

    def __init__(self, link: Link, verb: bytes, target: bytes) -> None:
        self._link = link
        self._verb = verb
        self._target = target
        self.download = Download()
        self.headers: list[tuple[bytes, bytes]] = []

    async def open(self, call: Call, body: bytes | Upload) -> None:
        await ask_side(self._link, call, self._link.hop.app.call_timeout, partial(self._send, body))

    async def _send(self, body: bytes | Upload, side: Side, call: Call) -> None:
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
