"""Turns what was found into the spans to replace: in order, apart, and each safe to splice into the JSON."""

import re
from bisect import bisect_right
from collections.abc import Iterator

from gateway.pii import fields
from gateway.pii.escapes import backslashes_before
from gateway.pii.search import Span
from gateway.pii.syntax import BLANK, NUMBER, count_own_quotes, members, quote_depth

TEXT_LABEL = "TEXT"

_NUMBER = re.compile(NUMBER)
_NUMBER_IN_TEXT = re.compile(NUMBER + rb'(?=%b(?:}|,%b\\+"))' % (BLANK, BLANK))
_KEY_BACKWARDS = re.compile(rb' *: *"(?=\\)')
_BINARY = re.compile(rb'"(?:data|blob)"\s*:\s*"((?:[0-9A-Za-z+/=]++|\\[/nr])*+)"')
_FORM = b'"requestedSchema"'
_APP_DATA = (b'"structuredContent"', b'"_meta"')
_BLOCK_HOLDERS = (b'"content"', b'"contents"', b'"resource"')
_MOST_ENVELOPE_KEYS = 12


def place(text: bytes, found: list[Span]) -> list[Span]:
    found.sort(key=lambda span: (span.start, -span.end, span.label == fields.LABEL))
    return _spare_protocol(text, list(_fit(text, _merge(found))))


def _merge(ordered: list[Span]) -> list[Span]:
    merged = ordered[:1]
    for span in ordered[1:]:
        last = merged[-1]
        if span[:2] == last[:2] and span.bare_at is not None:
            merged[-1] = last._replace(bare_at=span.bare_at)
        elif span.start >= last.end and span[:2] != last[:2]:
            merged.append(span)
        elif span.end > last.end:
            merged[-1] = Span(last.start, span.end, last.label)
    return merged


def _fit(text: bytes, spans: list[Span]) -> Iterator[Span]:
    quotes = counted = floor = 0
    for start, end, label, bare_at in spans:
        if start < floor:
            continue
        run = backslashes_before(text, start, floor)
        start -= run % 2  # never split an escape
        run -= run % 2
        quotes += count_own_quotes(text[counted:start])
        counted = start
        if bare_at is None and quotes % 2 == 0:
            start, end = _whole_number(text, start)
            bare_at = 0
        elif bare_at is None:
            bare_at = _depth_as_member(text, start, end)
        if run:
            # A backslash before a token marks it as damaged, so one that belongs there is hidden too.
            yield Span(start - run, start, TEXT_LABEL)
            bare_at = None
        yield Span(start, end, label, bare_at)
        floor = end


def _whole_number(text: bytes, inside: int) -> tuple[int, int]:
    while inside and text[inside - 1] in b"0123456789+-.eE":
        inside -= 1
    number = _NUMBER.match(text, inside)
    if number is None:
        raise ValueError("not JSON")
    return number.span()


def _depth_as_member(text: bytes, start: int, end: int) -> int | None:
    """The depth of JSON in a text, if the span is a number that is the value of one of its keys."""
    key = _KEY_BACKWARDS.match(text[max(start - 16, 0) : start][::-1])
    number = _NUMBER_IN_TEXT.match(text, start) if key else None
    if key and number and number.end() == end:
        return quote_depth(text, start - key.end()) or None
    return None


def _spare_protocol(text: bytes, spans: list[Span]) -> list[Span]:
    """Leaves binary content alone, and a form's description of a field, which is not that field's value."""
    base64 = {found.span(1) for found in _BINARY.finditer(text)}
    suspects = sorted(base64)
    if _FORM not in text and not any(_within(suspects, span) for span in spans):
        return spans
    binary, form = _protocol_values(text, base64)
    return [
        span
        for span in spans
        if not _within(binary, span) and not ((span.label == fields.LABEL or span.bare_at == 0) and _within(form, span))
    ]


def _protocol_values(text: bytes, base64: set[tuple[int, int]]) -> tuple[list[tuple[int, int]], list[tuple[int, int]]]:
    form: list[tuple[int, int]] = []
    payloads: list[tuple[int, bytes, tuple[int, int]]] = []
    blocks: set[tuple[int, bytes]] = set()
    for path, containers, start, end in members(text):
        keys = [key for key in path[:_MOST_ENVELOPE_KEYS] if key]
        if not keys or any(key in _APP_DATA for key in keys):
            continue
        if _FORM in keys:
            if keys[-1] != b'"default"':
                form.append((start, end))
        elif len(keys) == 1 or keys[-2] in _BLOCK_HOLDERS:
            if (start + 1, end - 1) in base64:
                payloads.append((containers[-1], path[-1], (start, end)))
            elif path[-1] == b'"uri"':
                blocks.add((containers[-1], b'"blob"'))
            elif path[-1] == b'"type"' and text[start:end] in (b'"image"', b'"audio"'):
                blocks.add((containers[-1], b'"data"'))
    return [extent for block, key, extent in payloads if (block, key) in blocks], form


def _within(extents: list[tuple[int, int]], span: Span) -> bool:
    index = bisect_right(extents, span.start, key=lambda extent: extent[0])
    return index > 0 and span.end <= extents[index - 1][1]
