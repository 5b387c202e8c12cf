"""Values of named fields, in the document and in JSON inside its strings.

Arrays and objects keep their shape, and each scalar in them gets a token. So compact and pretty-printed
copies of a value get the same tokens, and both restore exactly.
"""

import json
import re

from gateway.pii.escapes import escape
from gateway.pii.search import Span
from gateway.pii.syntax import BLANK, leaves, quote_depth

LABEL = "FIELD"

# No client could read a result in which these were tokens.
_STRUCTURAL = frozenset(
    {"_meta", "content", "contents", "structuredContent", "resource", "messages", "inputRequests", "params"}
    | {"type", "role", "method", "mimeType", "isError", "resultType", "requestState"}
)


def key_pattern(names: list[str]) -> bytes:
    """A regex from a key's opening quote to its value. Its group is the closing quote."""
    for name in names:
        if name in _STRUCTURAL:
            raise ValueError(f"PII field {name!r} is part of MCP's own structure; name the fields inside it")
        if not re.search(r"\w", name):
            raise ValueError(f"PII field {name!r} has no letter or digit")
    spellings = b"|".join(b"".join(map(_any_spelling, name)) for name in names)
    return rb'"(?:%b)(\\*")%b:%b' % (spellings, BLANK, BLANK)


def value_spans(text: bytes, key: re.Match[bytes]) -> tuple[list[Span], int]:
    """The spans in the value after a key, and where that value ends."""
    depth = quote_depth(text, key.start())
    if len(key[1]) != 2**depth:
        return [], key.start()
    found, end = leaves(text, key.end(), depth)
    return [Span(start, stop, LABEL, depth if bare else None) for start, stop, bare in found], end


def _any_spelling(character: str) -> bytes:
    raw = b"".join(rb"\x%02x" % byte for byte in character.encode())
    if character.isascii() and character.isalnum():
        return raw
    units = character.encode("utf-16-be").hex(" ", 2).split()
    spellings = [raw, b"".join(rb"\\+u(?i:%b)" % unit.encode() for unit in units)]
    if character == "/" or escape(character.encode()) != character.encode():
        spellings.append(rb"\\+\x%02x" % ord(json.dumps(character)[-2]))
    return b"(?:%b)" % b"|".join(spellings)
