"""A list in several pages, drained into one."""

from msgspec import Raw
from msgspec.structs import replace

from gateway.protocol.calls import NULL, Call, Handler, Outcome
from gateway.protocol.faults import Outage, Reason
from gateway.protocol.jsonrpc import MAX_MESSAGE, peek, raw
from gateway.protocol.names import Kind

MAX_PAGES = 1000
_PUBLIC = Raw(b'"public"')


async def drain(ask: Handler, call: Call, kind: Kind, first: Outcome) -> Outcome:
    pages, cursors, size = [first.fields], set(), 0
    # An empty string is a valid cursor; only null or absence ends the list.
    while (cursor := pages[-1].get("nextCursor", NULL)) != NULL:
        size += len(pages[-1].get(kind.field, b""))
        if bytes(cursor) in cursors:
            raise Outage(Reason.GARBAGE, "repeated a page's cursor")
        if len(pages) >= MAX_PAGES or size > MAX_MESSAGE:
            raise Outage(Reason.GARBAGE, f"listed over {MAX_PAGES} pages or {MAX_MESSAGE >> 20} MiB")
        cursors.add(bytes(cursor))
        pages.append((await ask(replace(call, params={**call.params, "cursor": cursor}))).fields)
    if len(pages) == 1:
        return first
    items = [peek(page.get(kind.field), list[Raw], None) for page in pages]
    if None in items:
        raise Outage(Reason.GARBAGE, f"sent a page with no list of {kind.field}")
    return Outcome(
        first.fields
        | {
            kind.field: raw([item for page in items for item in page or ()]),
            "nextCursor": NULL,
            "ttlMs": raw(min(peek(page.get("ttlMs"), float, 0) for page in pages)),
            "cacheScope": _PUBLIC if all(page.get("cacheScope") == _PUBLIC for page in pages) else raw("private"),
        }
    )
