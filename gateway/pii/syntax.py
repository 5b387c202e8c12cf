"""Finds its way in JSON by position. A quote at depth d is written with 2**d - 1 backslashes."""

import re
from collections.abc import Iterator

from gateway.pii.escapes import HEX, backslashes_before

NUMBER = rb"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?"
BLANK = rb"(?:[ \t\r\n]|\\+[nrt])*"

_CLOSING_QUOTE = re.compile(rb'\\*+"')
_COLON = re.compile(BLANK + b":")
_STRING = rb'"[^"\\]*+(?:\\.[^"\\]*+)*+"'
_SCALAR = re.compile(b"%b|%b" % (_STRING, NUMBER))
_PART = re.compile(rb"(%b)(\s*:)?|[\[\]{}]|%b|true|false" % (_STRING, NUMBER))
_PART_AT_ANY_DEPTH = re.compile(
    rb'(?P<quote>\\*+")|(?P<open>[\[{])|(?P<close>[\]}])|(?P<bare>%b|true|false)|\\++(?:u%b{4}|[a-z])?' % (NUMBER, HEX)
)


def quote(depth: int) -> bytes:
    return b"\\" * ((1 << depth) - 1) + b'"'


def quote_depth(text: bytes, position: int) -> int:
    width = backslashes_before(text, position) + 1
    return (width & -width).bit_length() - 1


def is_key(text: bytes, after_quote: int) -> bool:
    return _COLON.match(text, after_quote) is not None


def filled_depth(text: bytes, start: int, end: int, floor: int, ceiling: int) -> int | None:
    """The depth of the quotes, between floor and ceiling, that hold exactly text[start:end], if any do."""
    closing = _CLOSING_QUOTE.match(text, end, ceiling)
    if closing is None or not text.endswith(closing[0], floor, start):
        return None
    depth = quote_depth(text, start - 1)
    return depth if closing[0] == quote(depth) else None


def count_own_quotes(stretch: bytes) -> int:
    """How many quotes of depth 0 are in a stretch that does not start inside an escape."""
    return stretch.count(b'"') - stretch.replace(b"\\\\", b"").count(b'\\"')


def scalars(text: bytes) -> Iterator[tuple[int, int]]:
    """Where the document's own keys, strings and numbers are, quotes included."""
    return (found.span() for found in _SCALAR.finditer(text))


def members(text: bytes) -> Iterator[tuple[list[bytes], list[int], int, int]]:
    """Each scalar value: the keys above it, where their containers start, and its own start and end.

    Keys keep their quotes, and an array's is empty. Both lists change as the walk goes on.
    """
    keys: list[bytes] = []
    containers: list[int] = []
    for part in _PART.finditer(text):
        if part[2]:
            keys[-1] = part[1]
        elif part[0] in (b"{", b"["):
            keys.append(b"")
            containers.append(part.start())
        elif part[0] in (b"}", b"]"):
            del keys[-1], containers[-1]
        else:
            yield keys, containers, part.start(), part.end()


def leaves(text: bytes, position: int, depth: int) -> tuple[list[tuple[int, int, bool]], int]:
    """The (start, end, is bare) of each string, number and boolean in the value at position, and where it ends.

    JSON in a text may be cut short or be no JSON at all, so the end of the string around it ends the value too.
    """
    found: list[tuple[int, int, bool]] = []
    nesting = 0
    part = _PART_AT_ANY_DEPTH.match(text, position)
    while part:
        position = part.end()
        if part.lastgroup == "quote":
            if quote_depth(text, position - 1) != depth:
                break
            start = position
            end, position, closed = _string_end(text, start, depth)
            if not (closed and nesting and is_key(text, position)):
                found.append((start, end, False))
            if not closed:
                break
        elif part.lastgroup == "bare":
            found.append((part.start(), position, True))
        elif part.lastgroup:
            nesting += 1 if part.lastgroup == "open" else -1
        part = _PART_AT_ANY_DEPTH.search(text, position) if nesting > 0 else None
    return found, position


def _string_end(text: bytes, position: int, depth: int) -> tuple[int, int, bool]:
    while True:
        position = text.index(b'"', position) + 1
        closer = quote_depth(text, position - 1)
        if closer <= depth:
            return position - 2**closer, position, closer == depth
