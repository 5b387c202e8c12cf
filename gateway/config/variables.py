"""`${VAR}` and `${VAR:-default}` in config strings. `$${` writes a literal `${`."""

import re
from collections.abc import Mapping
from typing import Any

_REFERENCE = re.compile(r"\$(\$)?\{([A-Za-z_]\w*)(?::-([^}]*))?\}")


def not_set(variable: str) -> str:
    return f"the variable {variable} is not set; set it"


class Expansion:
    def __init__(self, environment: Mapping[str, str]) -> None:
        self._environment = environment
        self.values: set[str] = set()
        self.unset: dict[tuple[str, ...], str] = {}  # the path of a key, and the variable that it lacks

    def of(self, node: Any, path: tuple[str, ...] = ()) -> Any:
        if isinstance(node, dict):
            return {key: self.of(value, (*path, key)) for key, value in node.items()}
        if isinstance(node, list):
            return [self.of(item, path) for item in node]
        if isinstance(node, str):
            return _REFERENCE.sub(lambda reference: self._value(reference, path), node)
        return node

    def _value(self, reference: re.Match[str], path: tuple[str, ...]) -> str:
        escaped, name, default = reference.groups()
        if escaped:
            return reference[0][1:]
        value = self._environment.get(name)
        if default is not None and not value:
            return default
        if value is None:
            self.unset.setdefault(path, name)
            return reference[0]
        self.values.add(value)
        return value
