"""The audit log over HTTP, and what apps that act for their callers need."""

import asyncio
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Annotated, Literal, TypeVar

import msgspec
from fastapi import APIRouter, Query, Request, Response

from gateway.app import Gateway
from gateway.console.asking import STAFF_ONLY, TheGateway, TheVisitor, json_response
from gateway.doors.delegation import TOKEN_LIFE
from gateway.doors.requests import Visitor
from gateway.guards.pii import holder
from gateway.protocol.events import event
from gateway.protocol.faults import Code, Fault, Refusal
from gateway.protocol.jsonrpc import decode_text, encode
from gateway.store.audit import Entry
from gateway.store.database import StoreError
from gateway.store.journal import Journal
from gateway.store.state import State

T = TypeVar("T")
Word = Annotated[str, msgspec.Meta(pattern=r"^[\w./-]{1,64}\Z")]

router = APIRouter()


class _Report(msgspec.Struct):
    category: Literal["agent_lifecycle", "model_interaction", "package_lifecycle"]
    action: Word
    target: str = ""
    outcome: Word = "ok"
    duration_ms: Annotated[float, msgspec.Meta(ge=0, le=1e12)] = 0


class _Renewal(msgspec.Struct):
    grant: str


def concealed(gateway: Gateway, visitor: Visitor, entries: list[Entry]) -> list[Entry]:
    """A resource's URI may hold personal data, and an operator is not trusted with that."""
    if gateway.pii is not None and not visitor.caller.trusted:
        for entry in entries:
            if changed := gateway.pii.conceal(encode(entry.target), holder(visitor.caller), "audit"):
                entry.target = decode_text(changed[0])
    return entries


@contextmanager
def _refusals_recorded(request: Request, gateway: Gateway, visitor: Visitor) -> Iterator[None]:
    try:
        yield
    except Refusal:
        gateway.meter.tally(visitor.caller.id, "request", request.scope["path"], "denied")
        raise


async def _from_an_app(request: Request, visitor: Visitor, kind: type[T]) -> T:
    if not visitor.credential.depth:
        raise Refusal(Code.FORBIDDEN, "this is for apps that act for their callers")
    body = b""
    async for chunk in request.stream():
        if len(body := body + chunk) > 65536:
            raise Fault(Code.TOO_LARGE, "the body is larger than 64 KiB")
    try:
        return msgspec.json.decode(body, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise Fault(Code.MALFORMED, str(error)) from None


@router.get("/v1/audit", dependencies=[STAFF_ONLY])
async def search(
    gateway: TheGateway,
    visitor: TheVisitor,
    limit: Annotated[int, Query(ge=1, le=1000)] = 50,
    category: str | None = None,
    actor: str | None = None,
    since: str | None = None,
) -> Response:
    def read() -> list[Entry]:
        with closing(State(gateway.config)) as state:  # a connection of its own: a search must not hold up calls
            return state.audit.search(limit, category, actor, since)

    try:
        return json_response({"events": concealed(gateway, visitor, await asyncio.to_thread(read))})
    except ValueError as error:
        raise Fault(Code.MALFORMED, str(error)) from None
    except StoreError:
        raise Fault(Code.OUT_OF_SERVICE, "the audit log cannot be read") from None


@router.post("/v1/audit", status_code=204)
async def report(request: Request, gateway: TheGateway, visitor: TheVisitor) -> None:
    """Not rate-limited: an agent's records must not use up its caller's calls, or be lost with them."""
    with _refusals_recorded(request, gateway, visitor):
        told = await _from_an_app(request, visitor, _Report)
    if isinstance(gateway.journal, Journal):
        seconds = told.duration_ms / 1000
        await gateway.journal.write(
            event(visitor.caller.id, told.category, told.action, told.target, told.outcome, seconds)
        )


@router.post("/v1/delegation")
async def renew(request: Request, gateway: TheGateway, visitor: TheVisitor) -> Response:
    with _refusals_recorded(request, gateway, visitor):
        token = await gateway.delegation.renew(visitor.caller, (await _from_an_app(request, visitor, _Renewal)).grant)
    return json_response({"token": token, "expires_in": TOKEN_LIFE})
