"""The ASGI application: the checks that every HTTP request passes, in order, and then its route."""

import re
from collections.abc import Callable

from gateway.config.address import is_loopback, parse_address
from gateway.config.schema import Config
from gateway.doors.http import Endpoint
from gateway.doors.replies import Receive, Scope, Send, send_json
from gateway.doors.requests import Visitor
from gateway.protocol import jsonrpc
from gateway.protocol.calls import EVERYTHING, LOCAL_ADMIN
from gateway.protocol.faults import Code, Fault
from gateway.protocol.headers import VIA
from gateway.runtime.recent import Recent

MAX_DOORS_IN_A_ROW = 8
_DOOR_IDS = re.compile(rb"[0-9a-f]{1,32}(,[0-9a-f]{1,32})*")
_SINGLE = (b"host", b"origin", b"authorization", b"mcp-")


def _host_name(host: str) -> str:
    return re.sub(r":\d*$", "", host.lower()).strip("[]").removesuffix(".")


class Front:
    def __init__(self, config: Config, endpoint: Endpoint, door_id: str, is_ready: Callable[[], bool]) -> None:
        server = config.server
        self._endpoint = endpoint
        self._door_id = door_id
        self._is_ready = is_ready
        self._paths = {path + slash for path in (server.base_path, "/mcp") for slash in ("", "/")}
        self._hosts = {host.lower() for host in server.allowed_hosts}
        self._origins = {origin.lower().rstrip("/").encode() for origin in server.allowed_origins}
        address = parse_address(server.listen)
        # A browser cannot reach a Unix socket, so there is no DNS rebinding to stop there.
        self._any_host = not self._hosts and not (address.host and address.is_local)
        self._sound_hosts: Recent[bytes | None, bool] = Recent(64)

    async def serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = scope["path"]
        try:
            if path in ("/healthz", "/readyz"):
                return await self._report(path, send)
            headers = dict(scope["headers"])
            if len(headers) != len(scope["headers"]):
                _join_repeats(scope, headers)
            if headers.get(b"host") not in self._sound_hosts:
                self._check_host(headers.get(b"host"))
            if b"origin" in headers:
                self._check_origin(headers[b"origin"].lower(), headers.get(b"host", b"").lower())
            visitor = Visitor(LOCAL_ADMIN, EVERYTHING, headers)
            if VIA in headers:
                visitor.via = self._doors_passed(headers[VIA])
            if path not in self._paths:
                raise Fault(Code.NOT_FOUND, "there is nothing at this path; MCP is served at /mcp")
            await self._endpoint.serve(scope["method"], visitor, receive, send)
        except Fault as fault:
            await send_json(send, fault.status, jsonrpc.error_response(None, fault), fault.headers)

    async def _report(self, path: str, send: Send) -> None:
        if path == "/healthz":
            await send_json(send, 200, b'{"status":"alive"}')
        elif self._is_ready():
            await send_json(send, 200, b'{"status":"ready"}')
        else:
            await send_json(send, 503, b'{"status":"not ready"}')

    def _check_host(self, header: bytes | None) -> None:
        host = (header or b"").decode("latin-1").lower()
        name = _host_name(host)
        allowed = not self._hosts.isdisjoint((host, name)) if self._hosts else is_loopback(name)
        if not (self._any_host or allowed):
            raise Fault(Code.FORBIDDEN, "this Host is not allowed; see server.allowed_hosts")
        self._sound_hosts.put(header, True)

    def _check_origin(self, origin: bytes, host: bytes) -> None:
        # The door's own pages pass. Their origin proves nothing unless the Host was checked.
        own = not self._any_host and origin in (b"http://" + host, b"https://" + host)
        if not own and origin not in self._origins:
            raise Fault(Code.FORBIDDEN, "this Origin is not allowed; see server.allowed_origins")

    def _doors_passed(self, header: bytes) -> tuple[str, ...]:
        if not _DOOR_IDS.fullmatch(header):
            raise Fault(Code.INVALID_REQUEST, "the Fleetdoor-Via header is malformed")
        via = tuple(header.decode().split(","))
        if self._door_id in via or len(via) >= MAX_DOORS_IN_A_ROW:
            raise Fault(Code.LOOP, "the doors form a loop: this request has passed this door before")
        return via


def _join_repeats(scope: Scope, headers: dict[bytes, bytes]) -> None:
    values: dict[bytes, list[bytes]] = {}
    for name, value in scope["headers"]:
        values.setdefault(name, []).append(value)
    for name, repeats in values.items():
        if len(set(repeats)) > 1:
            if name.startswith(_SINGLE):  # a proxy in front may have acted on the other one
                raise Fault(Code.INVALID_REQUEST, f"the {name.decode('latin-1')} header is sent twice")
            headers[name] = b", ".join(repeats)
