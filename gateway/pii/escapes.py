"""JSON string escapes, on bytes, so that lone surrogates and broken UTF-8 pass through unharmed."""

import json
import re
from bisect import bisect_right
from collections.abc import Callable
from functools import cached_property, lru_cache
from itertools import accumulate

BACKSLASH = ord("\\")
HEX = rb"[0-9a-fA-F]"

# Printable ASCII written as an escape, as .NET does for + and ". Go's & < > are left out: they only ever border PII.
_ASCII_CODE = rb"u00(?:2[0-57-9a-fA-F]|3[0-9abdfABDF]|[4-7]%b)" % HEX
DISGUISED = rb"\\" + _ASCII_CODE

_BACKSLASH = re.compile(rb"(\\(?:\\|u005[cC]))")
_DISGUISED_RUN = re.compile(rb"(\\(?<!\\\\)\\*+%b)" % _ASCII_CODE)
_ESCAPE = re.compile(rb'(\\(?:["\\/bfnrt]|u[dD][89abAB]%b{2}\\u[dD][c-fC-F]%b{2}|u%b{4}))' % (HEX, HEX, HEX))
_NEEDS_ESCAPE = re.compile(rb'["\\\x00-\x1f]|\xed[\xa0-\xbf][\x80-\xbf]')
_KEPT_QUOTE = b"\xfe"  # never part of UTF-8
_QUOTES_TO_LINES = bytes.maketrans(b'"' + _KEPT_QUOTE, b'\n"')


def escape(text: bytes, times: int = 1) -> bytes:
    for _ in range(times):
        text = _NEEDS_ESCAPE.sub(lambda found: _escape_of(found[0]), text)
    return text


def unescape(text: bytes, times: int = 1) -> bytes:
    for _ in range(times):
        text = _ESCAPE.sub(lambda found: _character_of(found[0]), text)
    return text


def backslashes_before(text: bytes, position: int, floor: int = 0) -> int:
    start = position
    while start > floor and text[start - 1] == BACKSLASH:
        start -= 1
    return position - start


class View:
    """A text with some escapes resolved, and the way back to positions in the original."""

    def __init__(self, text: bytes, step: "tuple[View, list[bytes], list[bytes]] | None" = None) -> None:
        self.text = text
        self._step = step  # the view that this was made from, and the pieces of its text before and after

    def source(self, position: int) -> int:
        if self._step is None:
            return position
        before, after = self._starts
        piece = bisect_right(after, position) - 1
        return self._step[0].source(before[piece] + position - after[piece])

    def resolving(self, escapes: re.Pattern[bytes], meaning: Callable[[bytes], bytes]) -> "View":
        before = escapes.split(self.text)
        after = before.copy()
        meanings = {written: meaning(written) for written in set(before[1::2])}
        after[1::2] = map(meanings.__getitem__, before[1::2])
        return View(b"".join(after), (self, before, after))

    @cached_property
    def _starts(self) -> list[list[int]]:
        assert self._step
        return [list(accumulate(map(len, pieces), initial=0)) for pieces in self._step[1:]]


def undisguised(data: bytes) -> View:
    """The same JSON with printable ASCII written plainly, at every depth."""
    # Backslashes come first, as they may start the escapes of a deeper level.
    return View(data).resolving(_BACKSLASH, lambda _: b"\\\\").resolving(_DISGUISED_RUN, _plainly)


def as_lines(view: View) -> View:
    """The text with one level of escapes resolved, and each of its strings on a line of its own."""
    lines = view.resolving(_ESCAPE, _line_character_of) if BACKSLASH in view.text else View(view.text, (view, [], []))
    lines.text = lines.text.translate(_QUOTES_TO_LINES)
    return lines


def _plainly(written: bytes) -> bytes:
    run = len(written) - len(b"u0000")
    own = run & -run  # each depth doubles an escape's backslash; the rest of the run is text before it
    character = bytes([int(written[-2:], 16)])
    if character in b'"\\' and own > 1:
        return written
    return written[: run - own] + escape(character)


def _line_character_of(written: bytes) -> bytes:
    return _character_of(written).replace(b'"', _KEPT_QUOTE)


@lru_cache(maxsize=4096)
def _character_of(written: bytes) -> bytes:
    character: str = json.loads(b'"%b"' % written)
    return character.encode(errors="surrogatepass")


@lru_cache(maxsize=4096)
def _escape_of(character: bytes) -> bytes:
    return json.dumps(character.decode(errors="surrogatepass"))[1:-1].encode()
