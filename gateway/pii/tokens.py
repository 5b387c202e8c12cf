"""A token is [PII_<label>_<body>]. The body is AES-SIV output in base 62: a 16-byte tag, then the ciphertext.

Letters and digits mean nothing to Markdown, JSON, URLs or shells, which base64's two extra signs do.
"""

import json
import re
import string
from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers.aead import AESSIV

LABEL = "[A-Z][A-Z0-9_]{0,31}"
TOKEN = re.compile(rb"\[PII_(%b)_([0-9A-Za-z]+)\]" % LABEL.encode())

_DIGITS = (string.digits + string.ascii_letters).encode()
_VALUES = bytes.maketrans(_DIGITS, bytes(range(62)))
# Blocks keep the conversion linear. 32 bytes fit 43 digits with almost nothing to spare.
_BLOCK = 32
_WIDTHS = [next(width for width in range(44) if 62**width >= 256**size) for size in range(_BLOCK + 1)]


class ForeignToken(ValueError):
    """A token that is damaged, or was made for another caller, scope or key."""


def lookalike(labels: Iterable[str]) -> bytes:
    """A regex for tokens and what is left of damaged ones. Names such as pii_scope or PII_ENABLED are neither."""
    bar = rb"(?:\\*_)"
    rest = rb"(?:%b?[0-9A-Za-z]+)?\]?" % bar
    word = rb"(?:[0-9A-Za-z]+%b)" % bar
    known = b"|".join(label.encode().replace(b"_", bar) for label in labels)
    return b"|".join(
        [
            rb"\[PII%b%b*%b" % (bar, word, rest),
            rb"\[(?i:pii%b(?:%b))%b%b" % (bar, known, bar, rest),
            rb"\[?(?i:pii%b(?:%b))%b[0-9A-Za-z]{16,}\]?" % (bar, known, bar),
        ]
    )


class Cipher:
    def __init__(self, key: bytes) -> None:
        if len(key) != 64:
            raise ValueError(f"the PII key must be 64 bytes, not {len(key)}")
        self._key = key

    def seal(self, plaintext: bytes, label: str, caller: str, scope: str) -> bytes:
        body = _to_base62(self._siv.encrypt(plaintext, _binding(label, caller, scope)))
        return b"[PII_%b_%b]" % (label.encode(), body)

    def open(self, token: re.Match[bytes], caller: str, scope: str) -> bytes:
        from cryptography.exceptions import InvalidTag

        label = token[1].decode()
        try:
            return self._siv.decrypt(_from_base62(token[2]), _binding(label, caller, scope))
        except (InvalidTag, ValueError, OverflowError):
            raise ForeignToken(
                f"a [PII_{label}_…] token cannot be restored here: it was changed, or is another caller's or app's"
            ) from None

    @cached_property
    def _siv(self) -> "AESSIV":
        from cryptography.hazmat.primitives.ciphers.aead import AESSIV

        return AESSIV(self._key)


def _binding(label: str, caller: str, scope: str) -> list[bytes]:
    return [json.dumps([label, caller, scope]).encode()]


def _to_base62(data: bytes) -> bytes:
    digits = bytearray()
    for start in range(0, len(data), _BLOCK):
        block = data[start : start + _BLOCK]
        number = int.from_bytes(block)
        for _ in range(_WIDTHS[len(block)]):
            number, digit = divmod(number, 62)
            digits.append(_DIGITS[digit])
    return bytes(digits)


def _from_base62(digits: bytes) -> bytes:
    data = bytearray()
    for start in range(0, len(digits), _WIDTHS[_BLOCK]):
        block = digits[start : start + _WIDTHS[_BLOCK]]
        number = 0
        for digit in reversed(block.translate(_VALUES)):
            number = number * 62 + digit
        data += number.to_bytes(_WIDTHS.index(len(block)))
    return bytes(data)
