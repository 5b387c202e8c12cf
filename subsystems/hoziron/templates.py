"""`{{ input.name }}` in arguments, messages and conditions. A value that is put in is never read as a template."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from subsystems.hoziron.failure import Failure

_PLACEHOLDER = re.compile(r"\{\{(.*?)\}\}", re.DOTALL)
_PATH = re.compile(r"[\w-]+(\.[\w-]+)*")
_ABSENT = object()


def references(template: Any) -> Iterator[list[str]]:
    """The keys of each path in a template. Raises `ValueError` for a malformed placeholder."""
    if isinstance(template, str):
        for expression in _PLACEHOLDER.findall(template):
            yield from (path.split(".") for path in _paths(expression))
        if "{{" in _PLACEHOLDER.sub("", template):
            raise ValueError(f"{template!r} opens a placeholder with {{{{ and does not close it")
    elif isinstance(template, dict | list):
        for part in template.values() if isinstance(template, dict) else template:
            yield from references(part)


def render(template: Any, scope: Mapping[str, Any]) -> Any:
    value = _render(template, scope)
    return None if value is _ABSENT else value


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _render(template: Any, scope: Mapping[str, Any]) -> Any:
    if isinstance(template, dict):
        return {key: value for key, part in template.items() if (value := _render(part, scope)) is not _ABSENT}
    if isinstance(template, list):
        return [value for part in template if (value := _render(part, scope)) is not _ABSENT]
    if not isinstance(template, str):
        return template
    if (whole := _PLACEHOLDER.match(template)) and whole.end() == len(template):
        return _evaluate(whole[1], scope)

    def text(placeholder: re.Match[str]) -> str:
        value = _evaluate(placeholder[1], scope)
        return "" if value is _ABSENT else as_text(value)

    return _PLACEHOLDER.sub(text, template)


def _paths(expression: str) -> list[str]:
    paths = [path.strip() for path in expression.strip().removesuffix("?").split("|")]
    if not all(map(_PATH.fullmatch, paths)):
        raise ValueError(f"{{{{{expression}}}}} is not a placeholder; write one such as {{{{ input.name }}}}")
    return paths


def _evaluate(expression: str, scope: Mapping[str, Any]) -> Any:
    paths = _paths(expression)
    for path in paths:
        if (value := _look_up(path, scope)) is not None:
            return value
    if expression.rstrip().endswith("?"):
        return _ABSENT
    raise Failure(f"there is no value for {' or '.join(paths)}")


def _look_up(path: str, value: Any) -> Any:
    for key in path.split("."):
        if isinstance(value, list) and key.isdecimal() and int(key) < len(value):
            value = value[int(key)]
        elif isinstance(value, Mapping):
            value = value.get(key)
        else:
            return None
    return value
