"""The operator's regexes. They are written for text, so they run on strings with the escapes resolved."""

import re
from collections.abc import Iterator

from gateway.pii.escapes import BACKSLASH, View, as_lines
from gateway.pii.search import Search, Span, compile_search, literal_start
from gateway.pii.syntax import scalars
from gateway.pii.tokens import LABEL

_MOST_DEPTHS = 3


class Patterns:
    def __init__(self, patterns: dict[str, str]) -> None:
        self._each = [(label.upper(), _compile(label, regex)) for label, regex in patterns.items()]
        self._any = compile_search("|".join(f"(?m:{regex})" for regex in patterns.values()).encode(), utf8=True)
        self._anchored = any(re.search(r"(?<!\[)\^|\$", regex) for regex in patterns.values())
        # Where each pattern starts with a literal, a search of the raw JSON for those saves decoding it.
        starts = [literal_start(regex) for regex in patterns.values()]
        self.hints = [re.escape(start) for start in starts] if all(len(start) > 1 for start in starts) else []

    def may_match(self, data: bytes) -> bool:
        """One search of the whole document, where a match may still run from one string into the next."""
        return any(self._any(view.text, 0, len(view.text))[0][0] >= 0 for view in self._decodings(data))

    def spans(self, text: bytes) -> Iterator[Span]:
        for start, end in scalars(text):
            if text.startswith(b'"', start):
                for view in self._decodings(text[start + 1 : end - 1]):
                    for first, last, label in self._matches(view.text, 0, len(view.text)):
                        yield Span(start + 1 + view.source(first), start + 1 + view.source(last), label)
            else:
                yield from (Span(start, end, label) for _, _, label in self._matches(text, start, end))

    def _decodings(self, text: bytes) -> Iterator[View]:
        """The text decoded once, then again for as long as it may hold JSON."""
        view = View(text)
        for _ in range(_MOST_DEPTHS):
            view = as_lines(view)
            yield view
            if BACKSLASH not in view.text and not (self._anchored and b'"' in view.text):
                return

    def _matches(self, text: bytes, floor: int, ceiling: int) -> Iterator[tuple[int, int, str]]:
        if self._any(text, floor, ceiling)[0][0] < 0:
            return
        for label, search in self._each:
            position = floor
            while position < ceiling:
                start, end = search(text, position, ceiling)[0]
                if start < 0:
                    break
                if start < end:
                    yield start, end, label
                position = max(end, start + 1)


def _compile(label: str, regex: str) -> Search:
    try:
        if not re.fullmatch(LABEL, label.upper()):
            raise ValueError("a label is a letter and up to 31 more letters, digits or underscores")
        if {r"\A", r"\z", r"\C"} & set(re.findall(r"\\.", regex)):
            raise ValueError(r"\A, \z and \C are not supported; use ^, $ and .")
        compile_search(regex.encode(), utf8=True)  # alone first, so that an error quotes only the operator's text
        search = compile_search(f"(?m:{regex})".encode(), utf8=True)
        if search(b"", 0, 0)[0][0] == 0:
            raise ValueError("it matches the empty string")
    except ValueError as error:
        raise ValueError(f"PII pattern {label!r}: {error}") from None
    return search
