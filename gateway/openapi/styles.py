"""A JSON value in each of OpenAPI's parameter styles. Numbers keep the digits that the caller wrote."""

from collections.abc import Callable, Iterator
from urllib.parse import quote

from msgspec import Raw

from gateway.protocol.calls import NULL
from gateway.protocol.jsonrpc import decode_text, members, peek

_DELIMITERS = {"form": ",", "spaceDelimited": "%20", "pipeDelimited": "%7C"}
_MAX_DEPTH = 16


class BadArgument(ValueError):
    pass


def escaped(text: str) -> str:
    return text if text.isalnum() and text.isascii() else quote(text, safe="")


def word(value: Raw) -> str:
    """A string's text, or any other value's JSON."""
    json = bytes(value)
    return decode_text(json) if json[:1] == b'"' else json.decode()


def elements(value: Raw) -> list[Raw]:
    """An array's elements, or else the value alone."""
    return [each for each in peek(value, list[Raw], []) if each != NULL] if _starts(value) == b"[" else [value]


def _starts(value: Raw) -> bytes:
    return bytes(memoryview(value)[:1])


def _entries(value: Raw) -> list[tuple[str, Raw]]:
    return [(key, each) for key, each in members(value).items() if each != NULL]


def _words(value: Raw, explode: bool, escape: Callable[[str], str]) -> list[str]:
    if _starts(value) != b"{":
        return [escape(word(each)) for each in elements(value)]
    entries = [(escape(key), escape(word(each))) for key, each in _entries(value)]
    return ["=".join(entry) for entry in entries] if explode else [part for entry in entries for part in entry]


def in_header(value: Raw, style: str, explode: bool) -> str:
    return bytes(value).decode() if style == "json" else ",".join(_words(value, explode, str))


def in_path(name: str, value: Raw, style: str, explode: bool) -> str:
    if style == "json":
        return escaped(bytes(value).decode())
    words = _words(value, explode, escaped)
    if style == "label":
        return "." + ("." if explode else ",").join(words)
    if style == "matrix":
        start = ";" if explode and _starts(value) == b"{" else f";{escaped(name)}="
        return start + (start if explode else ",").join(words)
    return ",".join(words)


def in_query(name: str, value: Raw, style: str, explode: bool) -> list[tuple[str, str]]:
    """Pairs of a plain name and an escaped value."""
    if style == "json":
        return [(name, escaped(bytes(value).decode()))]
    if _starts(value) not in b"[{":
        return [(name, escaped(word(value)))]
    if style == "deepObject":
        return list(_deep(name, value, 0))
    if not explode:
        return [(name, _DELIMITERS[style].join(_words(value, False, escaped)))]
    entries = _entries(value) if _starts(value) == b"{" else [(name, value)]
    return [(key, escaped(word(each))) for key, several in entries for each in elements(several)]


def _deep(name: str, value: Raw, depth: int) -> Iterator[tuple[str, str]]:
    if depth > _MAX_DEPTH:
        raise BadArgument(f"an argument nests deeper than {_MAX_DEPTH} levels")
    if _starts(value) not in b"[{":
        yield name, escaped(word(value))
        return
    for key, each in _entries(value) if _starts(value) == b"{" else enumerate(elements(value)):
        yield from _deep(f"{name}[{key}]", each, depth + 1)


def query_string(pairs: list[tuple[str, str]]) -> str:
    return "&".join([f"{escaped(name)}={value}" for name, value in pairs])
