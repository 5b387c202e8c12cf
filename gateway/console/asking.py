"""What a route is given: the gateway, and whoever is asking."""

from collections.abc import Awaitable, Callable
from typing import Annotated

from fastapi import Depends, Request, Response

from gateway.app import Gateway
from gateway.config.roles import STAFF
from gateway.doors.front import VISITOR
from gateway.doors.requests import Visitor
from gateway.protocol.calls import Call, Handler, Outcome
from gateway.protocol.faults import Code, Refusal
from gateway.protocol.jsonrpc import encode
from gateway.protocol.names import ROUTE


async def _gateway(request: Request) -> Gateway:
    gateway: Gateway = request.app.state.gateway
    return gateway


async def _visitor(request: Request) -> Visitor:
    visitor: Visitor = request.scope[VISITOR]
    return visitor


TheGateway = Annotated[Gateway, Depends(_gateway)]
TheVisitor = Annotated[Visitor, Depends(_visitor)]


def call_by(visitor: Visitor, method: str, name: str = "") -> Call:
    call = Call(method, visitor.caller, name=name, headers=visitor.headers, via=visitor.via)
    call.credential = visitor.credential
    return call


def _admission(*, staff: bool) -> Callable[..., Awaitable[None]]:
    async def check(call: Call) -> Outcome:
        if staff and STAFF.isdisjoint(call.caller.roles):
            raise Refusal(Code.FORBIDDEN, "this is for the roles admin and operator")
        return Outcome({})

    async def admit(request: Request, gateway: TheGateway, visitor: TheVisitor) -> None:
        guarded: Handler = gateway.guarded(check)
        await guarded(call_by(visitor, ROUTE, request.scope["path"]))

    return admit


# A route that does not go through `gateway.handler` depends on one of these, for the limits and the audit of refusals.
ANYONE = Depends(_admission(staff=False))
STAFF_ONLY = Depends(_admission(staff=True))


def json_response(value: object, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(encode(value), status, {"cache-control": "no-store"} | (headers or {}), "application/json")
