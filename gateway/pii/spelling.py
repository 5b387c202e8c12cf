"""What a token holds, and how it is written back.

A token must restore exactly where it was found, and give the plain value wherever else an agent puts it.
For most values those are the same bytes. For the others, the plaintext starts with a byte that UTF-8 never uses.
"""

import re

from gateway.pii.escapes import escape, unescape

_TEXT = b"\xfb"  # the default, said aloud when the text is empty or starts like a mark
_STRING = b"\xfc"  # a whole string with characters that need escapes: as many as the quotes around the token ask
_RESPELLED = b"\xfd"  # a whole string of JSON in a text, with optional escapes; then its depth and its spelling
_ESCAPED = b"\xfe"  # part of a text, with \u escapes
_BARE = b"\xff"  # a number or boolean

_CODE = re.compile(rb"\\(?<!\\\\)\\*+(?=u[0-9a-fA-F]{4})")


def of_bare(literal: bytes) -> bytes:
    return _BARE + literal


def of_text(written: bytes, depth: int | None) -> bytes:
    """The plaintext for part of a string, as the document writes it. Depth is that of the quotes it fills, if any."""
    text = unescape(written)
    if escape(text) == text:
        return _plain(text)
    if depth is None:
        return _ESCAPED + text if _CODE.search(text) else _plain(text)
    value = unescape(text, depth)
    return _STRING + value if escape(value, depth) == text else _RESPELLED + bytes([depth]) + text


def is_bare(plaintext: bytes) -> bool:
    return plaintext.startswith(_BARE)


def write(plaintext: bytes, depth: int | None) -> bytes:
    """The bytes that replace a token. Depth is that of the quotes it fills, if any."""
    mark, text = (plaintext[:1], plaintext[1:]) if plaintext >= _TEXT else (_TEXT, plaintext)
    if mark == _RESPELLED:
        found_at, text = text[0], text[1:]
        if depth != found_at:
            mark, text = _STRING, unescape(text, found_at)
    if mark == _STRING:
        text = escape(text, depth or 0)
    elif mark == _ESCAPED and depth == 0:
        text = unescape(_CODE.sub(rb"\\", text))
    return escape(text)


def _plain(text: bytes) -> bytes:
    return text if b"" < text < _TEXT else _TEXT + text
