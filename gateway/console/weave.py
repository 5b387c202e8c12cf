"""`GET /v1/openapi.json`: the live documents of the apps whose prefixes this caller may use, as one."""

import asyncio

from fastapi import APIRouter, Response

from gateway.console.asking import ANYONE, TheGateway, TheVisitor, call_by, json_response
from gateway.federation.vigil import as_outage
from gateway.links.link import Link
from gateway.links.passthrough import admits
from gateway.links.web_side import strand_of
from gateway.openapi.weaving import Strand, weave
from gateway.protocol.faults import Fault, Outage
from gateway.protocol.names import ROUTE

router = APIRouter()


@router.get("/v1/openapi.json", dependencies=[ANYONE])
async def woven(gateway: TheGateway, visitor: TheVisitor) -> Response:
    call = call_by(visitor, ROUTE)
    call.scope = gateway.policy.grant(visitor.caller.roles)

    async def ask(link: Link) -> Strand | Outage:
        try:
            return await strand_of(link, call)
        except Fault as fault:
            return as_outage(fault)

    links = {name: link for name, link in gateway.links.items() if admits(link, call)}
    answers = dict(zip(links, await asyncio.gather(*map(ask, links.values())), strict=True))
    strands = {name: answer for name, answer in answers.items() if isinstance(answer, Strand)}
    absent = [answer.entry(name) for name, answer in answers.items() if isinstance(answer, Outage)]
    synopses = {name: link.hop.app.synopsis for name, link in links.items()}
    return json_response(weave(strands, synopses, absent, keyed=gateway.identity is not None))
