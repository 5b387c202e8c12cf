"""What both eras' requests have in common."""

import errno
from typing import Protocol

import msgspec

from gateway.protocol import names
from gateway.protocol.calls import NULL, TRUSTED_CHANNEL, Call, Caller, Credential, Fields
from gateway.protocol.faults import Code, Fault
from gateway.protocol.headers import id_for_logs
from gateway.protocol.jsonrpc import Id, decode_fields, decode_text, param
from gateway.runtime.log import log

MAX_NAME = 8192
MAX_CAPABILITIES = 16 << 10  # sessions keep them

_KNOWN = frozenset({"name", "arguments", "uri", "taskId", "ref", "cursor", "requestState", "inputResponses", "task"})
_FOLDED = frozenset(key.casefold() for key in _KNOWN | {"_meta"})


class Reply(Protocol):
    """Where one request's messages go, before its response."""

    @property
    def streams(self) -> bool: ...

    def push(self, message: bytes) -> None: ...

    def cancel(self) -> None:
        """Stops the request's work. It gets no response."""


class Lapsed(Protocol):
    def __call__(self, credential: Credential, *, expiry: bool) -> Fault | None:
        """Why a credential no longer holds. Without `expiry`, only revocation counts."""


class Visitor(msgspec.Struct, gc=False):
    """What the transport knows of whoever sent a message."""

    caller: Caller
    view: str = ""
    headers: dict[bytes, bytes] = {}
    via: tuple[str, ...] = ()
    credential: Credential = TRUSTED_CHANNEL
    lapsed: Lapsed | None = None

    def is_revoked(self) -> bool:
        return self.lapsed is not None and self.lapsed(self.credential, expiry=False) is not None


class Request(msgspec.Struct, gc=False):
    id: Id
    method: str
    params: Fields
    meta: Fields


def split_meta(request_id: Id, method: str, params: Fields | None) -> Request:
    if not params:
        return Request(request_id, method, {}, {})
    meta = params.pop("_meta", NULL)
    try:
        return Request(request_id, method, params, {} if meta == NULL else decode_fields(meta))
    except msgspec.ValidationError:
        raise Fault(Code.MALFORMED, "params._meta must be an object") from None


def call_of(request: Request, visitor: Visitor) -> Call:
    params, name = request.params, ""
    if not _KNOWN.issuperset(params):
        for key in params.keys() - _KNOWN:
            if key.casefold() in _FOLDED:  # Go reads "Name" as "name", and would run what no guard has checked
                raise Fault(Code.INVALID_PARAMS, f"params.{key} is written in the wrong case")
    if naming := names.NAMED_BY.get(request.method):
        try:
            name = decode_text(params[naming])
        except (KeyError, msgspec.ValidationError):
            name = param(params, naming, str)
        if len(name) > MAX_NAME:
            raise Fault(Code.INVALID_PARAMS, f"params.{naming} is longer than {MAX_NAME} characters")
    call = Call(
        request.method,
        visitor.caller,
        params,
        request.meta,
        name,
        visitor.view,
        visitor.headers,
        visitor.via,
        visitor.credential,
    )
    if names.GATE_KEY in request.meta:
        call.patient = True
    return call


def too_large(limit: int) -> Fault:
    return Fault(Code.TOO_LARGE, f"the request is larger than max_body_size, {limit} bytes")


def as_fault(error: Exception, visitor: Visitor) -> Fault:
    if isinstance(error, Fault):
        return error.caught()
    if isinstance(error, OSError) and error.errno in (errno.EMFILE, errno.ENFILE):
        return Fault(Code.OUT_OF_SERVICE, "the door is out of file descriptors")
    log.error("request failed", request_id=id_for_logs(visitor.headers), exc_info=error)
    return Fault(Code.INTERNAL, "the gateway failed on this request; its log has the cause")
