"""The ASGI application: the checks that every HTTP request passes, in order, and then its route."""

import re
from collections.abc import Awaitable, Callable, Container, Mapping
from dataclasses import dataclass

from gateway.config.schema import Config
from gateway.doors import network
from gateway.doors.entrances import Entrance
from gateway.doors.http import Endpoint
from gateway.doors.identity import Holder
from gateway.doors.network import Network
from gateway.doors.requests import Visitor, as_fault
from gateway.doors.responses import Asgi, Receive, Scope, Send, add_headers, send_json
from gateway.protocol import jsonrpc
from gateway.protocol.calls import NOBODY
from gateway.protocol.events import STRANGER, Recorder
from gateway.protocol.faults import Code, Fault, Refusal
from gateway.protocol.headers import VIA

MAX_DOORS_IN_A_ROW = 8
WELL_KNOWN = "/.well-known/oauth-protected-resource"
VISITOR = "fleetdoor.visitor"  # its key in the ASGI scope of other routes

_DOOR_IDS = re.compile(rb"[0-9a-f]{1,32}(,[0-9a-f]{1,32})*")
_SINGLE = (b"host", b"origin", b"authorization", b"mcp-")


@dataclass
class Behind:
    """What lies behind every socket of a door."""

    config: Config
    door_id: str
    endpoint: Endpoint
    views: Mapping[str, str]  # each path at which MCP is served, and its view
    other_routes: Asgi
    open_pages: Container[str]
    recorder: Recorder
    is_ready: Callable[[], bool]


class Front:
    def __init__(self, behind: Behind, network: Network, entrance: Entrance) -> None:
        self._behind = behind
        self._network = network
        self._entrance = entrance
        self._lapsed = entrance.lapsed

    def serve(self, scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        """Not a coroutine itself: each one that a call passes through costs it a hundredth."""
        behind, path, headers = self._behind, scope["path"], dict(scope["headers"])
        view = behind.views.get(path)
        try:
            if view is None and path in ("/healthz", "/readyz"):
                return self._report(path, send)
            if len(headers) != len(scope["headers"]):
                _join_repeats(scope, headers)
            self._network.check(scope, headers)
            if b"origin" in headers and (cors := self._network.cross_origin(headers)):
                add_headers(send, cors)
                if scope["method"] == "OPTIONS" and b"access-control-request-method" in headers:
                    return send_json(send, 204, b"", network.preflight(headers))
            if view is None and scope["method"] in ("GET", "HEAD"):
                if path == WELL_KNOWN or path.removeprefix(WELL_KNOWN) in behind.views:
                    return send_json(send, 200, self._resource_metadata(scope, headers))
                if path in behind.open_pages:
                    return self._other_route(scope, headers, receive, send)
            if holder := self._entrance.known(headers):
                return self._admit(holder, view, scope, headers, receive, send)
            return self._check_and_admit(view, scope, headers, receive, send)
        except Fault as fault:
            return self._refuse(fault.caught(), scope, headers, send)

    async def _check_and_admit(
        self, view: str | None, scope: Scope, headers: dict[bytes, bytes], receive: Receive, send: Send
    ) -> None:
        try:
            await self._admit(await self._entrance.check(headers), view, scope, headers, receive, send)
        except Fault as fault:
            await self._refuse(fault, scope, headers, send)

    def _admit(
        self, holder: Holder, view: str | None, scope: Scope, headers: dict[bytes, bytes], receive: Receive, send: Send
    ) -> Awaitable[None]:
        visitor = Visitor(holder[0], view or "", headers, (), holder[1], self._lapsed)
        if VIA in headers:
            visitor.via = self._doors_passed(headers[VIA])
        if view is None:
            scope[VISITOR] = visitor
            return self._other_route(scope, headers, receive, send)
        return self._behind.endpoint.serve(scope, visitor, receive, send, self._refuse)

    async def _other_route(self, scope: Scope, headers: dict[bytes, bytes], receive: Receive, send: Send) -> None:
        try:
            await self._behind.other_routes(scope, receive, send)
        except (Fault, OSError) as error:  # the routes may fail to be imported
            await self._refuse(as_fault(error, Visitor(NOBODY, headers=headers)), scope, headers, send)

    async def _refuse(self, fault: Fault, scope: Scope, headers: Mapping[bytes, bytes], send: Send) -> None:
        extra = list(fault.headers)
        if fault.kind is Code.UNAUTHENTICATED:
            path = scope["path"] if scope["path"] in self._behind.views else ""
            challenge = f'Bearer resource_metadata="{self._network.origin_of_door(scope, headers)}{WELL_KNOWN}{path}"'
            if (oidc := self._behind.config.auth.oidc) and oidc.scopes:
                challenge += f', scope="{" ".join(oidc.scopes)}"'
            challenge += ', error="invalid_token"' if b"authorization" in headers else ""
            extra.append((b"www-authenticate", challenge.encode()))
        if VISITOR not in scope and (fault.kind is Code.UNAUTHENTICATED or isinstance(fault, Refusal)):
            source = str(self._network.address(scope, headers) or "")
            self._behind.recorder.tally(STRANGER, "request", source, fault.kind.name.lower())
        await send_json(send, fault.status, jsonrpc.error_response(None, fault), extra)

    async def _report(self, path: str, send: Send) -> None:
        if path == "/healthz":
            await send_json(send, 200, b'{"status":"alive"}')
        elif self._behind.is_ready():
            await send_json(send, 200, b'{"status":"ready"}')
        else:
            await send_json(send, 503, b'{"status":"not ready"}')

    def _resource_metadata(self, scope: Scope, headers: Mapping[bytes, bytes]) -> bytes:
        """RFC 9728."""
        config = self._behind.config
        path = scope["path"].removeprefix(WELL_KNOWN) or config.server.base_path
        document = {"resource": self._network.origin_of_door(scope, headers) + path, "resource_name": "fleetdoor"}
        issuers = {"authorization_servers": [config.auth.oidc.issuer]} if config.auth.oidc else {}
        if config.auth.oidc and config.auth.oidc.scopes:
            issuers["scopes_supported"] = config.auth.oidc.scopes
        return jsonrpc.encode(document | {"bearer_methods_supported": ["header"]} | issuers)

    def _doors_passed(self, header: bytes) -> tuple[str, ...]:
        if not _DOOR_IDS.fullmatch(header):
            raise Fault(Code.INVALID_REQUEST, "the Fleetdoor-Via header is malformed")
        via = tuple(header.decode().split(","))
        if self._behind.door_id in via or len(via) >= MAX_DOORS_IN_A_ROW:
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
