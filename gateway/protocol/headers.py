"""HTTP headers: the `Mcp-*` mirrors of the body, and the caller's identity.

Toward apps, headers travel as one block of `Name: value\\r\\n` lines, which every framing can take apart.
"""

import base64
import re
import secrets
from collections.abc import Iterator, Mapping
from decimal import Decimal
from functools import lru_cache
from urllib.parse import quote

from msgspec import Raw

from gateway.protocol.calls import Caller, Fields, Mirror
from gateway.protocol.faults import Code, Fault
from gateway.protocol.jsonrpc import decode_text, members

TOKEN = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
VIA = b"fleetdoor-via"
REQUEST_ID = b"x-request-id"

IDENTITY_HEADERS = frozenset(
    {"x-org-id", "x-project-id", "x-acted-by", "x-user-id", "x-user-roles", "x-user-name", "x-user-email"}
    | {"x-user-owner", "x-user-isadmin", "x-user-isorgadmin", "x-user-trusted"}
    | {"x-fleetdoor-token", "x-fleetdoor-grant", "x-fleetdoor-depth"}
)
CREDENTIAL_HEADERS = frozenset({"authorization", "proxy-authorization", "cookie", "x-api-key"})
HOP_HEADERS = frozenset(
    {"accept", "accept-encoding", "connection", "content-length", "content-type", "content-encoding", "expect"}
    | {"keep-alive", "te", "trailer", "transfer-encoding", "upgrade", "last-event-id", VIA.decode()}
)

_SOUND_ID = re.compile(rb"[\w.:/+=-]{1,100}")
_NUMBER = re.compile(r"-?[0-9]{1,400}(\.[0-9]{1,400})?([eE][+-]?[0-9]{1,3})?")
_MAX_DIGITS = 325  # any double fits, and however it is then spelled, it still matches `_NUMBER`
_PLAIN = re.compile(r"(?:[!-~](?:[ -~]*[!-~])?)?")
_WRAPPED = re.compile(rb"=\?base64\?(.*)\?=")
_PRINTABLE = "".join(chr(code) for code in range(0x21, 0x7F) if chr(code) not in "%,")


def line(name: bytes, value: bytes) -> bytes:
    return b"%b: %b\r\n" % (name, value)


def pairs(block: bytes) -> Iterator[tuple[bytes, bytes]]:
    for header in block.split(b"\r\n")[:-1]:
        name, _, value = header.partition(b": ")
        yield name, value


def wrap(text: str) -> bytes:
    """A value as an `Mcp-Name` or `Mcp-Param-*` header carries it."""
    data = text.encode()
    if _PLAIN.fullmatch(text) and not _WRAPPED.fullmatch(data):
        return data
    return b"=?base64?%b?=" % base64.b64encode(data)


def unwrap(value: bytes) -> str | None:
    """None when the header is malformed."""
    try:
        if value[:2] == b"=?" and (wrapped := _WRAPPED.fullmatch(value)):
            return base64.b64decode(wrapped[1], validate=True).decode()
        return value.decode("ascii")
    except ValueError:
        return None


def mismatch(header: str, value: bytes | None) -> Fault:
    problem = "is missing" if value is None else "does not match the body"
    return Fault(Code.HEADER_MISMATCH, f"the {header} header {problem}")


def _argument(params: Fields, mirror: Mirror) -> str | Decimal | None:
    value: Raw | None = params.get("arguments")
    for step in mirror.path:
        value = members(value).get(step)
    text = bytes(value or b"null")
    if text[:1] == b'"':
        return decode_text(text)
    if text in (b"true", b"false"):
        return text.decode()
    return None if text[:1] in b"n[{" else _number(text.decode())


def _number(text: str | None) -> Decimal | None:
    if not _NUMBER.fullmatch(text or ""):
        return None
    number = Decimal(text or "")
    if abs(number.adjusted()) >= _MAX_DIGITS or len(number.as_tuple().digits) > _MAX_DIGITS:
        return None
    return Decimal(int(number)) if number == number.to_integral_value() else number  # 42.0 and 1e2 are integers


def check_mirrors(mirrors: tuple[Mirror, ...], params: Fields, headers: Mapping[bytes, bytes]) -> None:
    for mirror in mirrors:
        argument, value = _argument(params, mirror), headers.get(mirror.header.lower())
        sent = None if value is None else unwrap(value)
        agrees = _number(sent) == argument if isinstance(argument, Decimal) else sent == argument
        if not agrees or (argument is None and value is not None):
            raise mismatch(mirror.header.decode(), value)


def mirror_lines(mirrors: tuple[Mirror, ...], params: Fields) -> bytes:
    arguments = ((mirror, _argument(params, mirror)) for mirror in mirrors)
    return b"".join(line(mirror.header, wrap(str(value))) for mirror, value in arguments if value is not None)


@lru_cache(maxsize=16384)
def identity_lines(caller: Caller) -> bytes:
    values = {b"X-User-Id": [caller.id], b"X-User-Roles": caller.roles, b"X-Org-Id": [caller.org]}
    return b"".join(
        line(name, ",".join(quote(part, safe=_PRINTABLE) for part in parts).encode())
        for name, parts in values.items()
        if any(parts)
    )


def id_for_logs(headers: dict[bytes, bytes]) -> str:
    """The client's own, or a new one. The response carries it once it is in the request's headers."""
    if not _SOUND_ID.fullmatch(headers.get(REQUEST_ID, b"")):
        headers[REQUEST_ID] = secrets.token_hex(8).encode()
    return headers[REQUEST_ID].decode()
