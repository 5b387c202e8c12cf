"""The FastAPI application. Errors have the same body as on the MCP endpoint."""

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from gateway.app import Gateway
from gateway.console import manifest, page, prefixes, records, status, weave
from gateway.doors.responses import Asgi, Receive, Scope, Send
from gateway.protocol.faults import Code, Fault
from gateway.protocol.jsonrpc import error_response

ROUTERS = (manifest.router, page.router, records.router, status.router, weave.router)


def as_fault(error: Exception) -> Fault:
    if isinstance(error, RequestValidationError):
        return Fault(Code.MALFORMED, "; ".join(f"{each['loc'][-1]}: {each['msg']}" for each in error.errors()))
    if isinstance(error, HTTPException) and error.status_code == 405:
        return Fault(Code.WRONG_VERB, "this path does not take this method")
    if isinstance(error, HTTPException):
        return Fault(Code.NOT_FOUND, "there is nothing at this path; MCP is served at /mcp")
    return error if isinstance(error, Fault) else Fault(Code.INTERNAL, "the gateway failed on this request")


async def _respond(request: Request, error: Exception) -> Response:
    fault = as_fault(error)
    headers = {name.decode(): value.decode() for name, value in fault.headers}
    status = 502 if fault.status == 200 else fault.status  # 200 is for an MCP client, which reads the body
    return Response(error_response(None, fault), status, headers, "application/json")


def build(gateway: Gateway) -> Asgi:
    app = FastAPI(openapi_url=None, redirect_slashes=False)
    for kind in (Fault, HTTPException, RequestValidationError):
        app.add_exception_handler(kind, _respond)
    app.state.gateway = gateway
    for router in ROUTERS:
        app.include_router(router)

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        if not await prefixes.serve(gateway, scope, receive, send):
            await app(scope, receive, send)

    return serve
