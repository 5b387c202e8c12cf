"""One fresh `tools/list` result, taken apart by app."""

import hashlib
import re
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import replace

from gateway.protocol import names
from gateway.protocol.calls import Call, Fields, Handler
from gateway.protocol.jsonrpc import decode_fields, encode, peek
from gateway.protocol.reports import Report
from gateway.runtime.recent import Recent

MAX_CATALOGS = 8
_MAX_SUMMARY = 200
_END_OF_SENTENCE = re.compile(r"\n|(?<=[.!?]) ")


class Tool(NamedTuple):
    app: str
    name: str
    json: Raw

    @property
    def fields(self) -> Fields:
        return decode_fields(self.json)

    @property
    def summary(self) -> str:
        description = peek(self.fields.get("description"), str, "")
        return _END_OF_SENTENCE.split(description.strip()[:_MAX_SUMMARY], maxsplit=1)[0]


class _Named(Struct):
    name: str


_decode_named = msgspec.json.Decoder(_Named).decode


class Catalog:
    """A list's tools are in fleet order, so each app's count says which are its own."""

    def __init__(self, tools: Raw, counts: dict[str, int], digest: str) -> None:
        listed = iter(msgspec.json.decode(tools, type=list[Raw]))
        self.digest = digest
        self.apps = {
            app: [Tool(app, _decode_named(tool).name, tool) for tool in islice(listed, count)]
            for app, count in counts.items()
        }

    @cached_property
    def tools(self) -> dict[str, Tool]:
        return {tool.name: tool for tools in self.apps.values() for tool in tools}


class Listed(NamedTuple):
    fields: Fields  # the result as it came
    catalog: Catalog
    report: Report


_decode_report = msgspec.json.Decoder(Report).decode

# While nothing changes a union gives the very same object, which saves hashing it. Holding it keeps its id taken.
_by_identity: Recent[int, tuple[Raw, Catalog]] = Recent(MAX_CATALOGS)
_by_digest: Recent[str, Catalog] = Recent(MAX_CATALOGS)


def read(fields: Fields) -> Listed:
    tools, report = fields["tools"], _decode_report(fields["_meta"])
    known = _by_identity.use(id(tools)) or _by_identity.put(id(tools), (tools, _catalog(tools, report.answered)))
    return Listed(fields, known[1], report)


def _catalog(tools: Raw, counts: dict[str, int]) -> Catalog:
    hashed = hashlib.sha256(encode(counts))
    hashed.update(tools)
    digest = hashed.hexdigest()
    return _by_digest.use(digest) or _by_digest.put(digest, Catalog(tools, counts, digest))


async def list_for(inner: Handler, call: Call) -> Listed:
    """A fresh list for whoever makes this call."""
    return read((await inner(replace(call, method=names.TOOLS.method, params={}, name=""))).fields)
