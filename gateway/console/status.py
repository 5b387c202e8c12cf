"""`/v1/status` and `/metrics`: the state of the apps that the caller may use. Reading it asks no app."""

import asyncio
from time import time
from typing import Annotated

from fastapi import APIRouter, Depends, Request, Response
from msgspec.structs import replace
from prometheus_client.exposition import choose_encoder

from gateway import __version__
from gateway.config.schema import Limits
from gateway.console import records
from gateway.console.asking import ANYONE, TheGateway, TheVisitor, admit, json_response, refuse_non_staff
from gateway.console.sight import Sight
from gateway.guards.limit import Limiter
from gateway.protocol.calls import Call
from gateway.protocol.events import Category, event
from gateway.protocol.faults import Code, Fault
from gateway.protocol.names import ROUTE
from gateway.store.journal import Journal
from gateway.telemetry.exposition import Exposition
from gateway.telemetry.status import Status, summarise

_WATCHING = Limits(rate_limit_rpm=600)

router = APIRouter()


async def _sight(gateway: TheGateway, visitor: TheVisitor) -> Sight:
    return Sight(gateway, visitor)


TheSight = Annotated[Sight, Depends(_sight)]


async def _own_allowance(gateway: TheGateway, visitor: TheVisitor) -> None:
    """An open console asks again and again, which must not use up its caller's calls."""
    watcher = replace(visitor.caller, id=f"{visitor.caller.id}\nwatching")
    await Limiter(_WATCHING, gateway.place.ledger, None).guard(admit)(Call(ROUTE, watcher))


async def _staff_only(request: Request, gateway: TheGateway, visitor: TheVisitor, sight: TheSight) -> None:
    if not sight.is_staff:
        await refuse_non_staff(request, gateway, visitor)


_WATCHERS = [Depends(_own_allowance)]
_STAFF = [Depends(_staff_only), *_WATCHERS]

router.add_api_route("/v1/status/audit", records.search, dependencies=_STAFF)


@router.get("/v1/status", dependencies=_WATCHERS)
async def status(gateway: TheGateway, visitor: TheVisitor, sight: TheSight) -> Response:
    overview, config = await sight.overview(), gateway.config
    return json_response(
        Status(
            version=__version__,
            now=time(),
            endpoint=config.server.base_path,
            caller=visitor.caller.id,
            roles=visitor.caller.roles,
            staff=sight.is_staff,
            metrics=config.telemetry.metrics,
            apps=await asyncio.to_thread(lambda: [summarise(app, sight.reveal) for app in overview.apps]),
            refusals=overview.refusals,
        )
    )


@router.get("/v1/status/apps/{name}/output", dependencies=_STAFF)
async def output(name: str, sight: TheSight) -> Response:
    app = await sight.app(name)
    # As one text, since the value of a named field may stand on the line after its name.
    text = await asyncio.to_thread(sight.reveal, "\n".join(app.output))
    return json_response({"lines": text.split("\n") if text else []})


@router.post("/v1/status/apps/{name}/restart", status_code=204, dependencies=_STAFF)
async def restart(name: str, gateway: TheGateway, visitor: TheVisitor, sight: TheSight) -> None:
    if not (await sight.app(name)).process:
        raise Fault(Code.MALFORMED, "the door does not start this app, so it cannot restart it")
    if isinstance(gateway.journal, Journal):
        unrecorded = Fault(Code.OUT_OF_SERVICE, "the audit log cannot be written, so the app was not restarted")
        if gateway.journal.broken:
            raise unrecorded
        try:
            await gateway.journal.write(event(visitor.caller.id, Category.SYSTEM_EVENT, "app_restart", name))
        except Fault:
            raise unrecorded from None
    await gateway.roster.restart(name)


@router.get("/metrics", dependencies=[ANYONE])
async def metrics(request: Request, gateway: TheGateway, sight: TheSight) -> Response:
    if not gateway.config.telemetry.metrics:
        raise Fault(Code.NOT_FOUND, "metrics are off; see telemetry.metrics")
    encode, media_type = choose_encoder(request.headers.get("accept", ""))
    body = await asyncio.to_thread(encode, Exposition(await sight.overview(), with_refusals=sight.sees_refusals))
    return Response(body, headers={"cache-control": "no-store"}, media_type=media_type)
