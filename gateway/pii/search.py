"""Linear-time search, and the span that every finder reports."""

import re
from collections.abc import Callable
from functools import partial
from os.path import commonprefix
from typing import NamedTuple

from msgspec import Raw

# Takes the text, a start and an end. The first pair of the answer is the match, or (-1, -1).
Search = Callable[[bytes | Raw, int, int], list[tuple[int, int]]]


class Span(NamedTuple):
    start: int
    end: int
    label: str
    bare_at: int | None = None  # for a number or boolean, the depth of the quotes that its token needs


def compile_search(pattern: bytes, *, utf8: bool = False) -> Search:
    """Raises ValueError for a pattern that RE2 refuses."""
    import re2  # type: ignore[import-untyped]

    options = re2.Options()
    options.encoding = options.Encoding.UTF8 if utf8 else options.Encoding.LATIN1
    options.never_capture = True
    options.log_errors = False
    options.max_mem = 32 << 20  # a ceiling for the lazily built automaton; RE2 is far slower once it is full
    # The binding itself: re2.compile() adds a generator and a match object, which cost more than a short search.
    compiled = re2._re2.RE2(pattern, options)
    if not compiled.ok():
        raise ValueError(compiled.error().decode(errors="replace"))
    return partial(compiled.Match, re2._re2.RE2.Anchor.UNANCHORED)


def literal_start(regex: str) -> bytes:
    """What every match of a valid regex starts with, as far as JSON writes it without escapes. May be empty."""
    import re2

    if r"\Q" in regex:
        return b""
    # RE2 works the range out for the start of a text, where a word boundary could rule some matches out.
    unbounded = re.sub(r"\\.", lambda found: "(?:)" if found[0] in (r"\b", r"\B") else found[0], regex)
    known, lowest, highest = re2._re2.RE2(f"(?m:{unbounded})".encode(), re2.Options()).PossibleMatchRange(16)
    shared: bytes = commonprefix([lowest, highest]) if known else b""  # noqa: RUF071 (not paths)
    return re.split(rb"[^\w #:.-]", shared)[0]
