"""A document from its JSON or YAML, and the references within it.

Fractions stay `Raw`, as they were written, so that no number changes on its way through.
"""

import re
from typing import Any

import msgspec
from msgspec import Raw

from gateway.protocol import pointers
from gateway.protocol.jsonrpc import UNREADABLE

MAX_DOCUMENT = 16 << 20
VERBS = ("get", "put", "post", "delete", "options", "head", "patch", "trace", "query")

_MAX_HOPS = 32
_JSON = re.compile(rb"\s*\{")
_decode = msgspec.json.Decoder(float_hook=lambda text: Raw(text.encode())).decode

Json = dict[str, Any]


class Unfit(ValueError):
    """A document, or one operation in it, cannot be used. The message says why."""


class Document:
    def __init__(self, data: bytes) -> None:
        """Raises `Unfit`."""
        root = _parse(data.removeprefix(b"\xef\xbb\xbf"))
        if isinstance(root, dict) and "swagger" in root:
            raise Unfit("it is Swagger 2.0; convert it to OpenAPI 3")
        if not isinstance(root, dict) or not text(root.get("openapi")).startswith("3."):
            raise Unfit("it is not OpenAPI 3: it has no `openapi: 3.x` at its top")
        if not isinstance(root.get("paths") or {}, dict):
            raise Unfit("its `paths` is not an object")
        self.root: Json = root
        self.paths: Json = {path: item for path, item in table(root.get("paths")).items() if path[:2] != "x-"}

    def at(self, reference: str) -> Any:
        try:
            return pointers.follow(self.root, _fragment(reference))
        except LookupError:
            raise Unfit(f"the reference {reference[:200]!r} leads nowhere") from None

    def resolved(self, node: object, what: str) -> Json:
        """The object, or the one that it refers to, without its null members."""
        beside: Json = {}
        for _ in range(_MAX_HOPS):
            if not isinstance(node, dict):
                raise Unfit(f"{what} is not an object")
            beside = {key: value for key, value in node.items() if value is not None} | beside
            if "$ref" not in beside:
                return beside
            node = self.at(text(beside.pop("$ref")))
        raise Unfit(f"{what} refers to itself")


def steps(reference: str) -> list[str]:
    return pointers.steps(_fragment(reference))


def _fragment(reference: str) -> str:
    if not reference.startswith("#/"):
        raise Unfit(f"the reference {reference[:200]!r} is not a path within the document, and no other is followed")
    return reference[1:]


def text(value: object) -> str:
    """A member that should be a string. YAML makes a number of `version: 1.0` and `summary: 404`."""
    if isinstance(value, Raw):
        return bytes(value).decode()
    return str(value) if type(value) in (str, int) else ""


def table(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def array(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def _parse(data: bytes) -> object:
    if len(data) > MAX_DOCUMENT:
        raise Unfit(f"it is over the limit of {MAX_DOCUMENT >> 20} MiB")
    if _JSON.match(data):
        try:
            return _decode(data)
        except UNREADABLE as error:
            raise Unfit(f"it is not valid JSON: {error}") from None
    from gateway.openapi import yaml_subset  # most documents are JSON

    try:
        return yaml_subset.load(data)
    except ValueError as error:
        raise Unfit(str(error)) from None
