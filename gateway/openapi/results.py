"""An HTTP response as a tool's result."""

import base64
import re
from collections.abc import Mapping
from http.client import responses

import msgspec
from msgspec import Raw

from gateway.openapi.bodies import is_json
from gateway.protocol.calls import COMPLETE_TYPE, TRUE, Fields
from gateway.protocol.jsonrpc import UNREADABLE, raw

_FALSE = Raw(b"false")
_CHARSET = re.compile(r'charset="?([\w-]+)')
_NEXT_STEPS = (b"location", b"link", b"retry-after")
_checked = msgspec.json.Decoder(Raw).decode


def failure(message: str) -> Fields:
    return {"content": raw([_text(message)]), "isError": TRUE, "resultType": COMPLETE_TYPE}


def is_success(status: int) -> bool:
    return status < 300 or status in (303, 304)


def summary(status: int, headers: Mapping[bytes, bytes]) -> str:
    """The status, and the headers that tell a caller what to do next."""
    lines = [f"{name.decode().title()}: {headers[name].decode('latin-1')}" for name in _NEXT_STEPS if name in headers]
    return "\n".join([f"HTTP {status} {responses.get(status, '')}".strip(), *lines])


def as_text(headers: Mapping[bytes, bytes], body: bytes) -> str:
    charset = _CHARSET.search(_content_type(headers))
    try:
        return body.decode(charset[1] if charset else "utf-8", "replace").encode(errors="replace").decode()
    except (LookupError, ValueError):
        return body.decode(errors="replace")


def success(tool: str, status: int, headers: Mapping[bytes, bytes], body: bytes) -> Fields:
    fields = {"isError": _FALSE, "resultType": COMPLETE_TYPE}
    content = [_content(tool, headers, body, fields)] if body else []
    if not body or not headers.keys().isdisjoint(_NEXT_STEPS):
        content.append(_text(summary(status, headers)))
    return {"content": raw(content)} | fields


def _content(tool: str, headers: Mapping[bytes, bytes], body: bytes, fields: Fields) -> dict[str, object]:
    content_type = _content_type(headers)
    media = content_type.partition(";")[0].strip() or "application/octet-stream"
    kind = media.partition("/")[0]
    if kind in ("image", "audio") and not media.endswith("+xml"):
        return {"type": kind, "data": base64.b64encode(body).decode(), "mimeType": media}
    try:
        if is_json(media):
            text, json = body.decode(), _checked(body)
            if text.lstrip()[0] == "{":
                fields["structuredContent"] = json
            return _text(text)
    except UNREADABLE:
        return _text(as_text(headers, body))
    # Text must not travel as base64, where neither a model nor the search for PII can read it.
    if kind == "text" or "charset=" in content_type or _is_utf8_text(body):
        return _text(as_text(headers, body))
    resource = {"uri": f"response:{tool}", "mimeType": media, "blob": base64.b64encode(body).decode()}
    return {"type": "resource", "resource": resource}


def _is_utf8_text(body: bytes) -> bool:
    try:
        return "\0" not in body.decode()
    except UnicodeDecodeError:
        return False


def _content_type(headers: Mapping[bytes, bytes]) -> str:
    return headers.get(b"content-type", b"").decode("latin-1").lower()


def _text(text: str) -> dict[str, object]:
    return {"type": "text", "text": text}
