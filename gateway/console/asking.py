"""What a route is given: the gateway, and whoever is asking."""

from typing import Annotated

from fastapi import Depends, Request, Response

from gateway.app import Gateway
from gateway.config.roles import STAFF
from gateway.doors.front import VISITOR
from gateway.doors.requests import Visitor
from gateway.protocol.calls import Call, Outcome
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


async def admit(call: Call) -> Outcome:
    return Outcome({})


async def _refuse(call: Call) -> Outcome:
    raise Refusal(Code.FORBIDDEN, "this is for the roles admin and operator")


async def refuse_non_staff(request: Request, gateway: Gateway, visitor: Visitor) -> None:
    """Through the guards, so that the refusal is counted and recorded."""
    await gateway.guarded(_refuse)(call_by(visitor, ROUTE, request.scope["path"]))


async def _anyone(request: Request, gateway: TheGateway, visitor: TheVisitor) -> None:
    await gateway.guarded(admit)(call_by(visitor, ROUTE, request.scope["path"]))


async def _staff_only(request: Request, gateway: TheGateway, visitor: TheVisitor) -> None:
    """An app that acts for an admin passes: that is how `hoziron_audit` reads the log."""
    await (refuse_non_staff if STAFF.isdisjoint(visitor.caller.roles) else _anyone)(request, gateway, visitor)


# A route that does not go through `gateway.handler` depends on one of these, for the limits and the audit of refusals.
ANYONE = Depends(_anyone)
STAFF_ONLY = Depends(_staff_only)


def json_response(value: object, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(encode(value), status, {"cache-control": "no-store"} | (headers or {}), "application/json")
