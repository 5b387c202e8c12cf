"""Conceals and restores one JSON value at a time."""

import re
from collections.abc import Iterator
from functools import cached_property

from msgspec import Raw

from gateway.pii import spelling
from gateway.pii.detectors import DETECTORS, Detector
from gateway.pii.escapes import DISGUISED, View, undisguised
from gateway.pii.fields import LABEL as FIELD_LABEL
from gateway.pii.fields import key_pattern, value_spans
from gateway.pii.patterns import Patterns
from gateway.pii.placement import TEXT_LABEL, place
from gateway.pii.search import Span, compile_search
from gateway.pii.syntax import filled_depth, is_key, quote
from gateway.pii.tokens import TOKEN, Cipher, ForeignToken, lookalike

Edit = tuple[int, int, bytes]

_DISGUISED = re.compile(DISGUISED)


class Engine:
    """Takes valid JSON. Raises ValueError for a bad key, pattern or field name."""

    def __init__(self, key: bytes, patterns: dict[str, str], fields: list[str]) -> None:
        self._cipher = Cipher(key)
        self._patterns = Patterns(patterns) if patterns else None
        self._key = re.compile(key_pattern(fields)) if fields else None
        labels = {FIELD_LABEL, TEXT_LABEL, *(each.label for each in DETECTORS), *map(str.upper, patterns)}
        token_like = lookalike(sorted(labels))
        self._detectors = [*DETECTORS, Detector(TEXT_LABEL, b"(%b)" % token_like, lambda _, start, end: (start, end))]
        suspects = [each.pattern for each in self._detectors] + ([self._key.pattern] if self._key else [])
        suspects += self._patterns.hints if self._patterns else []
        self._next_suspect = compile_search(b"|".join([DISGUISED, *suspects]))
        self._next_token = compile_search(token_like)
        self._may_hold_token = compile_search(b"%b|%b" % (DISGUISED, token_like))

    def conceal(self, data: bytes | Raw, caller: str, scope: str) -> tuple[bytes, int] | None:
        """The JSON with tokens in place of PII, and how many. None if it holds none."""
        first = self._next_suspect(data, 0, len(data))[0][0]
        patterns = self._patterns
        if first < 0 and (patterns is None or patterns.hints or not patterns.may_match(bytes(data))):
            return None
        data = bytes(data)
        view = View(data)
        found, disguised = self._find(data, first)
        if disguised:
            view = undisguised(data)
            found, _ = self._find(view.text, self._next_suspect(view.text, 0, len(view.text))[0][0], plain=True)
        if patterns and (first < 0 or patterns.may_match(view.text)):
            found += patterns.spans(view.text)
        if not found:
            return None
        return _splice(data, view, self._sealed(data, view, place(view.text, found), caller, scope))

    def restore(self, data: bytes | Raw, caller: str, scope: str, *, lenient: bool = False) -> tuple[bytes, int] | None:
        """The JSON with values in place of tokens, and how many. None if it holds none.

        What cannot be restored raises ForeignToken, or with `lenient` is left as it is.
        """
        if self._may_hold_token(data, 0, len(data))[0][0] < 0:
            return None
        data = bytes(data)
        view = undisguised(data)
        return _splice(data, view, self._opened(view.text, caller, scope, lenient))

    def _find(self, text: bytes, hit: int, *, plain: bool = False) -> tuple[list[Span], bool]:
        """The spans from the first hit on. Unless the text is plain, gives up at an escape that could hide one."""
        found: list[Span] = []
        field_end = 0
        while hit >= 0:
            if not plain and _DISGUISED.match(text, hit):
                return [], True
            for detector, regex in self._compiled:
                if (candidate := regex.match(text, hit)) and (extent := detector.locate(text, *candidate.span(1))):
                    found.append(Span(*extent, detector.label))
            if self._key and hit >= field_end and (key := self._key.match(text, hit)):
                spans, field_end = value_spans(text, key)
                found += spans
            hit = self._next_suspect(text, hit + 1, len(text))[0][0]
        return found, False

    @cached_property
    def _compiled(self) -> list[tuple[Detector, re.Pattern[bytes]]]:
        return [(detector, re.compile(detector.pattern)) for detector in self._detectors]

    def _sealed(self, data: bytes, view: View, spans: list[Span], caller: str, scope: str) -> Iterator[Edit]:
        floor = 0
        for index, (start, end, label, bare_at) in enumerate(spans, 1):
            if bare_at is None:
                ceiling = spans[index].start if index < len(spans) else len(view.text)
                depth = filled_depth(view.text, start, end, floor, ceiling)
                plaintext, around = spelling.of_text(data[view.source(start) : view.source(end)], depth), b""
            elif (written := data[view.source(start) : view.source(end)]) == view.text[start:end]:
                plaintext, around = spelling.of_bare(written), quote(bare_at)
            else:
                plaintext, around = spelling.of_text(written, None), b""
            yield start, end, around + self._cipher.seal(plaintext, label, caller, scope) + around
            floor = end

    def _opened(self, text: bytes, caller: str, scope: str, lenient: bool) -> Iterator[Edit]:
        floor = 0
        while (start := self._next_token(text, floor, len(text))[0][0]) >= 0:
            token = TOKEN.match(text, start)
            try:
                if token is None or text.endswith(b"\\", 0, start):
                    raise ForeignToken("a PII token is damaged: copy it whole, with both brackets and nothing escaped")
                plaintext, end = self._cipher.open(token, caller, scope), token.end()
            except ForeignToken:
                if not lenient:
                    raise
                floor = start + 1
                continue
            depth = filled_depth(text, start, end, floor, len(text))
            if depth is not None and spelling.is_bare(plaintext) and (depth or not is_key(text, end + 1)):
                start, end = start - 2**depth, end + 2**depth
            yield start, end, spelling.write(plaintext, depth)
            floor = end


def _splice(data: bytes, view: View, edits: Iterator[Edit]) -> tuple[bytes, int] | None:
    pieces: list[bytes] = []
    kept = 0
    for start, end, replacement in edits:
        pieces += data[kept : view.source(start)], replacement
        kept = view.source(end)
    return (b"".join([*pieces, data[kept:]]), len(pieces) // 2) if pieces else None
