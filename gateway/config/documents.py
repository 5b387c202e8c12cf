"""From a TOML or JSON file to tables. A fraction keeps its spelling, since `3.10` may be meant as text."""

import json
import os
import tomllib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path
from typing import Any

from gateway.config.schema import ConfigError

Table = dict[str, Any]

DEFAULT_PATH = Path("fleetdoor.toml")
_LONGEST_HANDWRITTEN = 1 << 18  # the JSON5 parser takes seconds for this much


class Repeated:
    """Stands for a JSON key that has two values, so that only a reader of that key fails."""


@contextmanager
def naming(place: object) -> Iterator[None]:
    """Puts the file or key in front of an error from within."""
    try:
        yield
    except ConfigError as error:
        raise ConfigError(f"{place}: {error}") from None


def at_home(path: str) -> str:
    return str(Path.home()) + path[1:] if path == "~" or path.startswith("~/") else path


def placed(path: str, directory: Path) -> Path:
    return Path(os.path.normpath(directory / os.path.expanduser(path)))  # noqa: PTH111 (it leaves an unknown ~user alone)


def text_of(file: Path) -> str:
    try:
        return file.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise ConfigError(f"cannot be read: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ConfigError("is not UTF-8; save it as UTF-8") from None
    except ValueError as error:
        raise ConfigError(f"cannot be read: {error}") from None


def read(file: Path) -> Table:
    text = text_of(file)
    is_json = file.suffix.lower().startswith(".json") or text.lstrip().startswith(("{", "/"))
    if is_json and not text.strip():
        raise ConfigError("is empty")
    try:
        document = _json(text) if is_json else tomllib.loads(text, parse_float=Decimal)
    except (ValueError, RecursionError) as error:
        problem = str(error).replace("<string>:", "line ")
        raise ConfigError(f"is not valid {'JSON' if is_json else 'TOML'}: {problem}") from None
    if not isinstance(document, dict):
        raise ConfigError('expected an object, such as {"mcpServers": {}}')
    return document


def _json(text: str) -> object:
    try:
        return json.loads(text, object_pairs_hook=_table, parse_float=Decimal)
    except json.JSONDecodeError:
        if len(text) > _LONGEST_HANDWRITTEN:
            raise
    import json5  # comments and trailing commas

    return json5.loads(text, object_pairs_hook=_table, parse_float=Decimal)


def _table(pairs: Iterable[tuple[str, Any]]) -> Table:
    table: Table = {}
    for key, value in pairs:
        table[key] = Repeated() if key in table and table[key] != value else value
    return table


def toml_value(value: str | int | list[str]) -> str:
    """TOML spells these as JSON does, if no character is written as a surrogate pair."""
    return json.dumps(value, ensure_ascii=False)
