"""The YAML that OpenAPI allows: version 1.2, with JSON's types and strings for keys.

PyYAML's own loader reads 1.1, where `no` is false, `200:` is a number and `2024-01-01` is a date. It also recurses
without limit, and cannot say how large a document is once its aliases are written out. So only its parser is used.
"""

import re
from collections.abc import Iterator
from typing import Any

import yaml
from msgspec import Raw

_MAX_DEPTH = 128
_MAX_REPEATED = 4 << 20  # what aliases may add, roughly in bytes of JSON
_NODE_SIZE = 8
_WORDS = {
    spelling: value
    for word, value in {"": None, "~": None, "null": None, "true": True, "false": False}.items()
    for spelling in (word, word.title(), word.upper())
}
_INTEGER = re.compile(r"[-+]?[0-9]+|(0x[0-9a-fA-F]{1,1000}|0o[0-7]{1,1000})")
_FRACTION = re.compile(r"([-+]?)(?=\.?[0-9])([0-9]*)(?:\.([0-9]*))?([eE][-+]?[0-9]+)?")


def load(data: bytes) -> object:
    """Raises `ValueError`."""
    try:
        events = yaml.parse(data, Loader=yaml.CSafeLoader)
        first = next((event for event in events if isinstance(event, yaml.NodeEvent)), None)
        return first and _Builder(events).node(first, 0)
    except yaml.MarkedYAMLError as error:
        line = f" on line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise ValueError(f"it is neither JSON nor YAML: {error.problem}{line}") from None
    except yaml.YAMLError:
        raise ValueError("it is not text") from None


class _Builder:
    def __init__(self, events: Iterator[yaml.Event]) -> None:
        self._events = events
        self._anchors: dict[str | None, tuple[object, int]] = {}
        self._size = self._repeated = 0

    def node(self, event: Any, depth: int, *, is_key: bool = False) -> object:
        if isinstance(event, yaml.AliasEvent):
            return self._repeat(event.anchor)
        if depth > _MAX_DEPTH:
            raise ValueError(f"it nests deeper than {_MAX_DEPTH} levels")
        before = self._size
        self._size += _NODE_SIZE
        value: object
        if isinstance(event, yaml.ScalarEvent):
            self._size += len(event.value)
            quoted = is_key or event.style or event.tag in ("!", "tag:yaml.org,2002:str")
            value = event.value if quoted else _plain(event.value)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self.node(child, depth + 1) for child in self._children()]
        else:
            value = self._mapping(depth + 1)
        if event.anchor:
            self._anchors[event.anchor] = value, self._size - before
        return value

    def _children(self) -> Iterator[yaml.Event]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event

    def _mapping(self, depth: int) -> dict[str, object]:
        mapping: dict[str, object] = {}
        for event in self._children():
            key, value = self.node(event, depth, is_key=True), self.node(next(self._events), depth)
            if not isinstance(key, str):
                raise ValueError("it has a key that is not a string")
            mapping[key] = value
        merged = mapping.pop("<<", [])
        for source in merged if isinstance(merged, list) else [merged]:
            if not isinstance(source, dict):
                raise ValueError("it merges something that is not a mapping")
            for key, value in source.items():
                mapping.setdefault(key, value)
        return mapping

    def _repeat(self, anchor: str | None) -> object:
        if anchor not in self._anchors:
            raise ValueError("it has a YAML alias to an anchor that is missing, or that contains the alias")
        value, size = self._anchors[anchor]
        self._size += size
        self._repeated += size
        if self._repeated > _MAX_REPEATED:
            raise ValueError(f"its YAML aliases repeat more than {_MAX_REPEATED >> 20} MiB")
        return value


def _plain(text: str) -> object:
    if text in _WORDS:
        return _WORDS[text]
    if integer := _INTEGER.fullmatch(text):
        return int(text, 0 if integer[1] else 10)
    if fraction := _FRACTION.fullmatch(text):
        sign, whole, part, exponent = fraction.groups("")
        return Raw(f"{sign.strip('+')}{whole.lstrip('0') or 0}.{part or 0}{exponent}".encode())
    return text
