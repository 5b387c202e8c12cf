"""State that clients carry for us: unreadable to them, and void if changed or shown by someone else."""

import base64
from typing import TypeVar

import msgspec
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESSIV

T = TypeVar("T")


class Seal:
    def __init__(self, key: bytes) -> None:
        self._cipher = AESSIV(key)

    def close(self, value: object, bound_to: object) -> str:
        return _spell(self._cipher.encrypt(msgspec.json.encode(value), [msgspec.json.encode(bound_to)]))

    def open(self, text: str, kind: type[T], bound_to: object) -> T | None:
        try:
            sealed = base64.urlsafe_b64decode(text + "==")
            if _spell(sealed) != text:  # the decoder skips stray characters
                return None
            return msgspec.json.decode(self._cipher.decrypt(sealed, [msgspec.json.encode(bound_to)]), type=kind)
        except (InvalidTag, ValueError):
            return None


def _spell(sealed: bytes) -> str:
    return base64.urlsafe_b64encode(sealed).rstrip(b"=").decode()
