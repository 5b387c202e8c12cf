"""Turns parsed tables into sections, with errors that name the key and the likely fix."""

import difflib
import re
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Any, TypeVar

import msgspec
from msgspec import inspect

from gateway.config.documents import Repeated, Table
from gateway.config.schema import ConfigError, Section

S = TypeVar("S", bound=Section)

_PLAIN_WORDS = {"`str`": "text in quotes", "`int`": "a whole number", "`float`": "a number", "`bool`": "true or false"}
_PLAIN_WORDS |= {"`array`": "a list in [ ]", "`object`": "a table"}


def suggest(word: str, choices: Iterable[str]) -> str:
    choices = sorted(choices)
    close = difflib.get_close_matches(word.lower().replace("-", "_"), choices, n=1)
    return f"did you mean {close[0]!r}?" if close else f"the choices are {', '.join(choices) or 'none'}"


def section(table: object, kind: type[S], where: str = "") -> S:
    if not isinstance(table, dict):
        raise ConfigError(f"{where}: expected a table, such as [{where}]")
    annotations = {field.name: field for field in msgspec.structs.fields(kind)}
    values = {}
    for key, value in table.items():
        place = f"{where}.{key}".lstrip(".")
        if key not in annotations:
            raise ConfigError(f"{place}: unknown key; {suggest(key, annotations)}")
        values[key] = value_of(value, annotations[key].type, place)
    for name, field in annotations.items():
        if field.required and name not in values:
            raise ConfigError(f"{where}.{name}: missing; add it")
    return kind(**values)


def at(table: Table, keys: Sequence[str], annotation: object, default: Any) -> Any:
    """The value under nested keys, of which any may be absent or null."""
    *path, last = keys
    value = (at(table, path, Table, {}) if path else table).get(last)
    return default if value is None else value_of(value, annotation, ".".join(keys))


def value_of(value: object, annotation: Any, place: str) -> Any:
    info = inspect.type_info(annotation)
    if isinstance(info, inspect.UnionType) and isinstance(info.types[-1], inspect.NoneType):
        info = info.types[0]
    if isinstance(info, inspect.StructType):
        return section(value, info.cls, place)  # type: ignore[type-var]
    if isinstance(info, inspect.DictType) and isinstance(info.value_type, inspect.StructType):
        if not isinstance(value, dict):
            raise ConfigError(f"{place}: expected tables, such as [{place}.NAME]")
        kind: Any = info.value_type.cls
        return {name: section(table, kind, f"{place}.{name}") for name, table in value.items()}
    if isinstance(info, inspect.LiteralType) and value not in info.values:
        raise ConfigError(f"{place}: {value!r} is not allowed; {suggest(str(value), map(str, info.values))}")
    if isinstance(info, inspect.DictType) and isinstance(value, dict):
        if isinstance(info.value_type, inspect.AnyType):
            return value
        value = {key: _as_meant(item, info.value_type, f"{place}.{key}") for key, item in value.items()}
    elif isinstance(info, inspect.ListType) and isinstance(value, list):
        value = [_as_meant(item, info.item_type, place) for item in value]
    else:
        value = _as_meant(value, info, place)
    try:
        return msgspec.convert(value, annotation, strict=False)  # not strict: "${PORT}" expands to text
    except msgspec.ValidationError as error:
        problem = re.sub(r"`([\w |]+)`", _in_plain_words, str(error))
        raise ConfigError(f"{place}: {problem[0].lower()}{problem[1:]}") from None


def _as_meant(value: object, info: inspect.Type, place: str) -> object:
    """A number where text is expected is that text: args = ["--port", 80]."""
    if isinstance(value, Repeated):
        raise ConfigError(f"{place}: is given twice; keep one")
    if isinstance(value, str) and "\0" in value:
        raise ConfigError(f"{place}: has a NUL character; remove it")
    if isinstance(info, inspect.StrType) and info.pattern and str(value).endswith("\n"):  # "$" lets one pass
        raise ConfigError(f"{place}: ends in a line break; remove it")
    choices = info.types if isinstance(info, inspect.UnionType) else (info,)
    takes_text = any(isinstance(choice, inspect.StrType | inspect.AnyType) for choice in choices)
    if isinstance(value, Decimal):
        return str(value) if takes_text else float(value)
    return str(value) if type(value) is int and isinstance(info, inspect.StrType) else value


def _in_plain_words(types: re.Match[str]) -> str:
    return " or ".join(_PLAIN_WORDS.get(f"`{name}`", name) for name in types[1].removesuffix(" | null").split(" | "))
