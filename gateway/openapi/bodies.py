"""The `body` argument in the media type that its operation takes."""

import secrets
from urllib.parse import quote

from msgspec import Raw, Struct

from gateway.openapi.styles import BadArgument, elements, in_query, query_string, word
from gateway.protocol.calls import NULL
from gateway.protocol.jsonrpc import decode_fields

FORM = "application/x-www-form-urlencoded"
MULTIPART = "multipart/form-data"


def is_json(media: str) -> bool:
    return media.endswith(("/json", "+json"))


class Body(Struct):
    media: str
    required: bool
    styles: dict[str, tuple[str, bool]] = {}  # of a form's fields
    files: frozenset[str] = frozenset()

    def encoded(self, value: Raw) -> tuple[str, bytes]:
        """The Content-Type and the bytes. Raises `BadArgument`."""
        if is_json(self.media):
            return self.media, bytes(value)
        if self.media not in (FORM, MULTIPART):
            return f"{self.media}; charset=utf-8", word(value).encode()
        if bytes(value)[:1] != b"{":
            raise BadArgument("body must be an object")
        fields = {name: field for name, field in decode_fields(value).items() if field != NULL}
        if self.media == FORM:
            pairs = [pair for name, field in fields.items() for pair in self._pairs(name, field)]
            return FORM, query_string(pairs).encode()
        boundary = secrets.token_hex(16)
        parts = [self._part(name, each) for name, field in fields.items() for each in elements(field)]
        text = "".join(f"--{boundary}\r\n{part}\r\n" for part in parts) + f"--{boundary}--\r\n"
        return f"{MULTIPART}; boundary={boundary}", text.encode()

    def _pairs(self, name: str, field: Raw) -> list[tuple[str, str]]:
        unstyled = ("json", False) if bytes(field)[:1] == b"{" else ("form", True)
        return in_query(name, field, *self.styles.get(name, unstyled))

    def _part(self, name: str, value: Raw) -> str:
        label = "".join(quote(letter) if letter in '"\\\r\n' else letter for letter in name)
        head = f'Content-Disposition: form-data; name="{label}"'
        if name in self.files:
            head += f'; filename="{label}"\r\nContent-Type: application/octet-stream'
        elif bytes(value)[:1] == b"{":
            head += "\r\nContent-Type: application/json"
        return f"{head}\r\n\r\n{word(value)}"
