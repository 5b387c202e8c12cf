"""Where a request may come from: addresses, hosts and origins."""

import re
from collections.abc import Mapping
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from urllib.parse import urlsplit

from gateway.config.address import is_loopback, parse_address
from gateway.config.schema import Server
from gateway.doors.responses import Headers, Scope
from gateway.protocol.faults import Code, Refusal
from gateway.runtime.recent import Recent

_HOST = re.compile(r"(\[[0-9a-f:.]+\]|[\w.-]+?)\.?(:\d*)?")
_EXPOSED = b"Mcp-Session-Id, WWW-Authenticate, Retry-After, ETag"


class Network:
    def __init__(self, server: Server) -> None:
        self._allowed = [ip_network(block, strict=False) for block in server.allowed_ips]
        self._proxies = [ip_network(block, strict=False) for block in server.trusted_proxies]
        self._origins = {origin.lower().rstrip("/").encode() for origin in server.allowed_origins}
        self._hosts = {host.lower() for host in server.allowed_hosts}
        self._public = server.public_url.rstrip("/")
        address = parse_address(server.listen)
        # A browser cannot reach a Unix socket, so there is no DNS rebinding to stop there.
        self._any_host = not self._hosts and not (address.host and address.is_local)
        self._sound: Recent[object, bool] = Recent(10_000)

    def check(self, scope: Scope, headers: Mapping[bytes, bytes]) -> None:
        host = headers.get(b"host")
        source = (host, _peer(scope), headers.get(b"x-forwarded-for")) if self._allowed else host
        if source not in self._sound:
            address = self.address(scope, headers) if self._allowed else None
            if self._allowed and not (address and any(address in block for block in self._allowed)):
                raise Refusal(Code.FORBIDDEN, "this address is not allowed; see server.allowed_ips")
            self._check_host((host or b"").decode("latin-1").lower())
            if len(repr(source)) < 500:
                self._sound.put(source, True)

    def address(self, scope: Scope, headers: Mapping[bytes, bytes]) -> IPv4Address | IPv6Address | None:
        """The last hop that is not one of our proxies. What lies before it is that party's own claim."""
        address = _parsed(_peer(scope))
        claims = [claim for claim in headers.get(b"x-forwarded-for", b"").decode("latin-1").split(",") if claim]
        while claims and address and any(address in block for block in self._proxies):
            address = _parsed(claims.pop())
        return address

    def _check_host(self, host: str) -> None:
        parts = _HOST.fullmatch(host)
        name = parts[1].strip("[]") if parts else ""
        if host == urlsplit(self._public).netloc.lower() != "" or (self._any_host and (parts or not host)):
            return
        if self._hosts.isdisjoint((host, name)) if self._hosts else not is_loopback(name):
            raise Refusal(Code.FORBIDDEN, "this Host is not allowed; see server.allowed_hosts")

    def origin_of_door(self, scope: Scope, headers: Mapping[bytes, bytes]) -> str:
        """As the client sees it. The Host has been checked."""
        peer = _parsed(_peer(scope))
        proxied = peer is not None and any(peer in block for block in self._proxies)
        secure = scope["scheme"] == "https" or (proxied and headers.get(b"x-forwarded-proto") == b"https")
        return self._public or f"{'https' if secure else 'http'}://{headers.get(b'host', b'').decode('latin-1')}"

    def cross_origin(self, headers: Mapping[bytes, bytes]) -> Headers:
        """The CORS headers for a request with an Origin. The door's own pages need none."""
        origin, host = headers[b"origin"].lower(), headers.get(b"host", b"").lower()
        if origin in self._origins:
            allowed = (b"access-control-allow-origin", headers[b"origin"])
            return [allowed, (b"access-control-expose-headers", _EXPOSED), (b"vary", b"Origin")]
        if origin not in (b"http://" + host, b"https://" + host, self._public.lower().encode() or None):
            raise Refusal(Code.FORBIDDEN, "this Origin is not allowed; see server.allowed_origins")
        return ()


def preflight(headers: Mapping[bytes, bytes]) -> Headers:
    return [
        (b"access-control-allow-methods", b"GET, POST, PUT, PATCH, DELETE"),
        (b"access-control-allow-headers", headers.get(b"access-control-request-headers", b"")),
        (b"access-control-max-age", b"600"),
    ]


def _peer(scope: Scope) -> str:
    """A client on a Unix socket counts as loopback."""
    return scope["client"][0] if scope.get("client") else "127.0.0.1"


def _parsed(text: str) -> IPv4Address | IPv6Address | None:
    text = text.strip()
    with_port = re.fullmatch(r"\[(.+)\](?::\d+)?|([\d.]+):\d+", text)  # as some load balancers write it
    try:
        address = ip_address(with_port[1] or with_port[2] if with_port else text)
    except ValueError:
        return None
    return (isinstance(address, IPv6Address) and address.ipv4_mapped) or address
