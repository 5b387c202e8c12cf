"""Clients of revision 2026-07-28."""

from collections.abc import Mapping

from msgspec import Raw

from gateway.doors.requests import MAX_CAPABILITIES, Reply, Request, Visitor, call_of
from gateway.protocol import jsonrpc, names
from gateway.protocol.calls import COMPLETE_TYPE, INPUT_REQUIRED, Call, Fields, Handler, Notify
from gateway.protocol.faults import Code, Fault
from gateway.protocol.headers import mismatch, unwrap
from gateway.protocol.jsonrpc import Id, fields_of, members, peek, raw

_VERSION = raw(names.MODERN)
_BRACE = ord("{")
_VERSION_HEADER = names.MODERN.encode()
_LEGACY_ONLY = ("notifications/elicitation/complete", "notifications/tasks/status")
_UNCACHED = fields_of(ttlMs=0, cacheScope="private")
_RESOURCE_NOT_FOUND, _URL_ELICITATION_REQUIRED = -32002, -32042


def check_headers(call: Call, headers: Mapping[bytes, bytes], *, required: bool) -> None:
    method = headers.get(b"mcp-method")
    if method != call.method.encode() and (required or method is not None):
        raise mismatch("Mcp-Method", method)
    if call.method in names.NAMED_BY:
        name = headers.get(b"mcp-name")
        if required if name is None else unwrap(name) != call.name:
            raise mismatch("Mcp-Name", name)


def _check_version(version: Raw | None, header: bytes | None) -> None:
    requested = peek(version, str, None)
    if requested is None:
        raise Fault(Code.MALFORMED, f"params._meta needs {names.VERSION_KEY}, as a string")
    if header != requested.encode() and header != b"":
        raise mismatch("MCP-Protocol-Version", header)
    if requested != names.MODERN:
        raise unsupported(requested)


def unsupported(requested: str) -> Fault:
    data = {"supported": [names.MODERN, *names.LEGACY], "requested": requested[:100]}
    return Fault(Code.UNSUPPORTED_VERSION, "Unsupported protocol version", data)


def call_for(request: Request, visitor: Visitor, reply: Reply, *, over_http: bool) -> Call:
    meta = request.meta
    version = meta.pop(names.VERSION_KEY, None)
    header = visitor.headers.get(b"mcp-protocol-version") if over_http else b""
    if version != _VERSION or header != _VERSION_HEADER:
        _check_version(version, (header or None) if over_http else header)
    capabilities = meta.pop(names.CAPABILITIES_KEY, None)
    if capabilities is None or memoryview(capabilities)[0] != _BRACE:
        raise Fault(Code.MALFORMED, f"params._meta needs {names.CAPABILITIES_KEY}, as an object")
    if len(capabilities) > MAX_CAPABILITIES:
        raise Fault(Code.MALFORMED, f"the client's capabilities are larger than {MAX_CAPABILITIES >> 10} KiB")
    meta.pop(names.CLIENT_INFO_KEY, None)
    call = call_of(request, visitor)
    call.capabilities = capabilities
    if over_http:
        check_headers(call, visitor.headers, required=True)
        call.mirrored = True
    if call.method == "tasks/result" or "task" in call.params:
        _leave_out_legacy_tasks(call)
    if meta or call.method == names.LISTEN:
        _open_stream(call, request.id, reply)
    return call


async def answer(handler: Handler, call: Call, request_id: Id) -> Fields:
    try:
        fields = (await handler(call)).fields
    except Fault as fault:
        return _instead_of(fault, call)
    if "resultType" not in fields:
        fields = {**fields, "resultType": COMPLETE_TYPE}
    if call.method == names.READ_RESOURCE and fields["resultType"] == COMPLETE_TYPE:
        return _UNCACHED | fields
    if call.method == names.LISTEN:
        return fields | fields_of(_meta={names.SUBSCRIPTION_KEY: request_id})
    return fields


def _leave_out_legacy_tasks(call: Call) -> None:
    if call.method == "tasks/result":
        raise Fault(Code.NO_METHOD, "Method not found: tasks/result")
    del call.params["task"]


def _open_stream(call: Call, request_id: Id, reply: Reply) -> None:
    token, level = call.meta.pop(names.PROGRESS_KEY, None), call.meta.pop(names.LOG_LEVEL_KEY, None)
    if level is not None and peek(level, str, "") not in names.LOG_LEVELS:
        raise Fault(Code.MALFORMED, f"{names.LOG_LEVEL_KEY} must be one of {', '.join(names.LOG_LEVELS)}")
    if reply.streams:
        call.wants_progress = token is not None
        call.log_level = peek(level, str, None)
        call.notify = _notifier(reply, token, request_id if call.method == names.LISTEN else None)


def _notifier(reply: Reply, token: Raw | None, subscription: Id | None) -> Notify:
    def notify(method: str, params: Fields) -> None:
        if subscription is not None:
            params = params | fields_of(_meta=members(params.get("_meta")) | {names.SUBSCRIPTION_KEY: subscription})
        elif method == names.PROGRESS and token is not None:
            params = params | {names.PROGRESS_KEY: token}
        if method not in _LEGACY_ONLY:
            reply.push(jsonrpc.notification(method, params))

    return notify


def _instead_of(fault: Fault, call: Call) -> Fields:
    """Two legacy error codes may not reach a modern client."""
    if fault.code == _RESOURCE_NOT_FOUND:
        raise Fault(Code.NO_RESOURCE, fault.message, fault.data) from None
    if fault.code != _URL_ELICITATION_REQUIRED:
        raise fault
    if "url" not in members(members(call.capabilities).get("elicitation")):
        needed: dict[str, object] = {"requiredCapabilities": {"elicitation": {"url": {}}}}
        raise Fault(Code.MISSING_CAPABILITY, fault.message, needed) from None
    data = members(fault.data if isinstance(fault.data, Raw) else None)
    pages = peek(data.get("elicitations"), list[Raw], [])
    if not pages or "inputResponses" in call.params or call.method not in names.ASKING_METHODS:
        raise Fault(Code.INTERNAL, fault.message, fault.data) from None
    requests = {f"url-{index}": {"method": "elicitation/create", "params": page} for index, page in enumerate(pages)}
    return {"resultType": INPUT_REQUIRED, "inputRequests": raw(requests)}
