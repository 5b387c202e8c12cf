"""`GET /v1/manifest`: the caller's live listing, by app."""

from fastapi import APIRouter, Request, Response

from gateway.console.asking import TheGateway, TheVisitor, call_by, json_response
from gateway.protocol.names import TOOLS
from gateway.views.catalog import read
from gateway.views.manifest import digest_of, manifest_of

router = APIRouter()


@router.api_route("/v1/manifest", methods=["GET", "HEAD"])
async def manifest(request: Request, gateway: TheGateway, visitor: TheVisitor) -> Response:
    call = call_by(visitor, TOOLS.method)
    listed, whole = read((await gateway.handler(call)).fields), call.scope.whole
    headers = {"etag": f'"{digest_of(listed, whole=whole)}"', "cache-control": "private, no-cache"}
    held = {tag.strip().removeprefix("W/") for tag in ",".join(request.headers.getlist("if-none-match")).split(",")}
    if held & {headers["etag"], "*"}:
        return Response(status_code=304, headers=headers)
    return json_response(manifest_of(listed, whole=whole), headers=headers)
