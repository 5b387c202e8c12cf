"""The JSON-RPC envelope. Only the envelope is parsed; what it carries is spliced as it came."""

import re
from itertools import accumulate
from typing import Any, Literal, TypeVar

import msgspec
from msgspec import UNSET, Raw, Struct, UnsetType

from gateway.protocol.calls import Fields
from gateway.protocol.faults import Code, Fault

T = TypeVar("T")
Id = int | str
Parts = list[bytes | memoryview]

MAX_DEPTH = 256
MAX_BATCH = 100
MAX_MESSAGE = 64 << 20
UNREADABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)


class ErrorObject(Struct, gc=False):
    code: int
    message: str = ""
    data: Raw = Raw()


class Message(Struct, gc=False):
    jsonrpc: Literal["2.0"]
    id: Id | UnsetType | None = UNSET
    method: str | None = None
    params: Fields | None = None
    result: Fields | None = None
    error: ErrorObject | None = None


class _Request(Struct, gc=False, tag="2.0", tag_field="jsonrpc"):
    id: Id
    method: str
    params: object


class _Response(Struct, gc=False, tag="2.0", tag_field="jsonrpc"):
    id: Id
    result: object


encode = msgspec.json.Encoder().encode
decode_fields = msgspec.json.Decoder(Fields).decode
decode_text = msgspec.json.Decoder(str).decode
_decode_message = msgspec.json.Decoder(Message).decode


def raw(value: object) -> Raw:
    return Raw(encode(value))


def fields_of(**members: object) -> Fields:
    return {name: raw(value) for name, value in members.items()}


def peek(value: Raw | None, kind: type[T], default: T) -> T:
    """Reads an optional member that is of no use unless it has the right type."""
    if value is None:
        return default
    try:
        return msgspec.json.decode(value, type=kind)
    except UNREADABLE:
        return default


def members(value: Raw | None) -> Fields:
    return peek(value, Fields, {})


def param(params: Fields, name: str, kind: type[T]) -> T:
    """Reads a parameter that the request must have."""
    if name not in params:
        raise Fault(Code.INVALID_PARAMS, f"params.{name} is missing")
    try:
        return msgspec.json.decode(params[name], type=kind)
    except msgspec.DecodeError as error:
        raise Fault(Code.INVALID_PARAMS, f"params.{name}: {error}") from None


def decode(data: bytes | bytearray) -> Message:
    """Raises one of `UNREADABLE`."""
    if not data.isascii():
        data.decode()  # msgspec does not check the UTF-8 of what it leaves raw
    return _decode_message(data)


_SURROGATES = re.compile(rb"(\\\\|\\ud[89ab]..\\ud[c-f]..)|\\ud[89a-f]..", re.IGNORECASE)


def decode_from_app(data: bytes | bytearray) -> Message:
    """JavaScript writes half a surrogate pair where it cut a text inside an emoji, and strict parsers refuse that."""
    try:
        return decode(data)
    except msgspec.DecodeError:
        return decode(_SURROGATES.sub(lambda found: found[1] or b"\\ufffd", data))


class BadEnvelope(Fault):
    def __init__(self, kind: Code, message: str, request_id: Id | None = None) -> None:
        super().__init__(kind, message)
        self.request_id = request_id


def read_from_client(data: bytes) -> Message | list[bytes]:
    """One message, or the unread messages of a batch."""
    if len(data) > MAX_DEPTH * 2 and nests_deeper(data, MAX_DEPTH):
        raise BadEnvelope(Code.INVALID_REQUEST, f"the JSON nests deeper than {MAX_DEPTH} levels")
    try:
        message = decode(data)
    except msgspec.ValidationError as error:
        return _batch_or_refusal(data, error)
    except UNREADABLE as error:
        raise BadEnvelope(Code.PARSE, f"the message is not UTF-8 JSON: {error}") from None
    if message.method is None and message.result is None and message.error is None:
        raise BadEnvelope(Code.INVALID_REQUEST, "the message has no method", message.id or None)
    if message.id is None and message.method is not None:
        raise BadEnvelope(Code.INVALID_REQUEST, "a request's id must be a string or an integer, not null")
    return message


def _batch_or_refusal(data: bytes, error: msgspec.ValidationError) -> list[bytes]:
    try:
        document = msgspec.json.decode(data, type=Raw)
    except UNREADABLE as syntax:
        raise BadEnvelope(Code.PARSE, f"the message is not UTF-8 JSON: {syntax}") from None
    if batch := peek(document, list[Raw], []):
        if len(batch) > MAX_BATCH:
            raise BadEnvelope(Code.INVALID_REQUEST, f"a batch holds at most {MAX_BATCH} messages")
        return [bytes(item) for item in batch]
    request_id = read_id(members(document).get("id"))
    raise BadEnvelope(Code.INVALID_REQUEST, f"not a JSON-RPC 2.0 message: {error}", request_id)


def read_id(value: Raw | None) -> Id | None:
    number = peek(value, int, None)
    return peek(value, str, None) if number is None else number


_ID = rb'"id"\s*:\s*(-?\d+|"[^"\\]*")\s*'
_ID_FIRST = re.compile(rb'\s*\{\s*(?:"(?:jsonrpc|method)"\s*:\s*"[^"]*"\s*,\s*)*' + _ID + b",")
_ID_LAST = re.compile(_ID + rb'(?:,\s*"jsonrpc"\s*:\s*"2.0"\s*)?\}\s*$')


def id_at_either_end(start: bytes, end: bytes) -> Id | None:
    """The id of a message that cannot be parsed. Python SDKs write it first, TypeScript SDKs last."""
    found = _ID_FIRST.match(start) or (start.lstrip()[:1] == b"{" and _ID_LAST.search(end))
    return read_id(Raw(found[1])) if found else None


_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"'))
_STRING = re.compile(rb'"[^"]*"?')


def nests_deeper(data: bytes, levels: int) -> bool:
    if data.count(b"[") + data.count(b"{") <= levels:
        return False
    unescaped = data.replace(b"\\\\", b"").replace(b'\\"', b"")
    structure = unescaped.translate(_STEPS, _NOT_STRUCTURE).replace(b'""', b"")
    steps = memoryview(_STRING.sub(b"", structure)).cast("b")
    return any(map(levels.__lt__, accumulate(steps)))


def request(request_id: Id, method: str, params: object) -> bytes:
    return encode(_Request(request_id, method, params))


def notification(method: str, params: object) -> bytes:
    return encode({"jsonrpc": "2.0", "method": method, "params": params})


def response(request_id: Id, result: object) -> bytes:
    return encode(_Response(request_id, result))


def response_parts(request_id: Id, result: Fields, large: str) -> Parts:
    """The response in pieces, of which the member named `large` is not copied."""
    rest = response(request_id, {name: value for name, value in result.items() if name != large} | {large: 0})
    return [rest[:-3], memoryview(result[large]), b"}}"]


def error_response(request_id: Id | None, fault: Fault) -> bytes:
    error: dict[str, Any] = {"code": fault.code, "message": fault.message}
    if fault.data:
        error["data"] = fault.data
    if request_id is None:
        return encode({"jsonrpc": "2.0", "error": error})
    return encode({"jsonrpc": "2.0", "id": request_id, "error": error})


def one_line(message: bytes) -> bytes:
    """JSON has no bare line break inside a string, so each one is white space."""
    return message.replace(b"\n", b" ").replace(b"\r", b" ")
